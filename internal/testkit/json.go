package testkit

import (
	"encoding/json"
	"errors"
	"io"

	"github.com/go-faster/jx"
)

// What the server sends is read with jx. Under the race detector, encoding/json
// takes longer over it than the node and the server take to make it.

// decodeAll calls read on a document, which must have nothing after its value.
func decodeAll(raw []byte, read func(*jx.Decoder) error) error {
	d := jx.DecodeBytes(raw)
	if err := read(d); err != nil {
		return err
	}
	if !errors.Is(d.Skip(), io.EOF) {
		return errors.New("text after the JSON value")
	}
	return nil
}

// decodeObject decodes as encoding/json does with UseNumber.
func decodeObject(raw []byte) (fields map[string]any, err error) {
	err = decodeAll(raw, func(d *jx.Decoder) error {
		fields, err = readObject(d)
		return err
	})
	return fields, err
}

// splitArray returns an array's elements. Any other value, also null, is an error.
func splitArray(raw []byte) (elements []json.RawMessage, err error) {
	err = decodeAll(raw, func(d *jx.Decoder) error {
		return d.Arr(func(d *jx.Decoder) error {
			element, err := readRaw(d)
			elements = append(elements, element)
			return err
		})
	})
	return elements, err
}

func readRaw(d *jx.Decoder) (json.RawMessage, error) {
	d.Next() // passes over white space
	raw, err := d.Raw()
	return json.RawMessage(raw), err
}

func readObject(d *jx.Decoder) (map[string]any, error) {
	fields := map[string]any{}
	return fields, d.Obj(func(d *jx.Decoder, key string) (err error) {
		fields[key], err = readValue(d)
		return err
	})
}

func readValue(d *jx.Decoder) (any, error) {
	switch d.Next() {
	case jx.Object:
		return readObject(d)
	case jx.Array:
		list := []any{}
		err := d.Arr(func(d *jx.Decoder) error {
			element, err := readValue(d)
			list = append(list, element)
			return err
		})
		return list, err
	case jx.String:
		return d.Str()
	case jx.Number:
		raw, err := readRaw(d)
		return json.Number(raw), err
	case jx.Bool:
		return d.Bool()
	}
	return nil, d.Null()
}
