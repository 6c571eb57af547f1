package api

import (
	"bytes"
	"encoding/json"
	"fmt"

	"github.com/go-faster/jx"
)

// eachField visits those of an object's fields that aren't null. A block has thousands of
// updates and transfers, and json.Unmarshal would take half as long again over them.
func eachField(object []byte, visit func(key, value []byte) error) error {
	d := jx.DecodeBytes(object)
	fields, err := d.ObjIter()
	if err != nil {
		return err
	}
	for fields.Next() {
		value, err := d.Raw()
		if value = bytes.TrimSpace(value); err == nil && string(value) != "null" {
			err = visit(fields.Key(), value)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", fields.Key(), err)
		}
	}
	return fields.Err()
}

// decodeFields decodes each of an object's fields into what target returns for its key, unless that is nil.
func decodeFields(object []byte, target func(key []byte) any) error {
	return eachField(object, func(key, value []byte) (err error) {
		switch into := target(key).(type) {
		case nil:
		case *string:
			*into, err = jx.DecodeBytes(value).Str()
		case json.Unmarshaler:
			err = into.UnmarshalJSON(value)
		default:
			err = json.Unmarshal(value, into)
		}
		return err
	})
}

// allocate points an optional field at a new value, and returns that.
func allocate[T any](field **T) *T {
	*field = new(T)
	return *field
}
