package rpc

import (
	"bytes"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/go-faster/jx"

	"github.com/ethpush/ethpush/api"
	"github.com/ethpush/ethpush/internal/serve/quota"
)

// request is one JSON-RPC request. Its slices point into the message.
type request struct {
	// id is nil in a notification, which gets no reply.
	id     []byte
	method string
	// params is a JSON array or object, or nil.
	params []byte
	// invalid, if set, is the answer.
	invalid *api.Error
	// room is the memory for its reply.
	room *quota.Room
}

// parseMessage splits a message into its requests.
func parseMessage(message []byte, c *quota.Client) (requests []request, batch bool, refusal *api.Error) {
	if deeperThan(message, c.Max(quota.JSONDepth)) {
		return nil, false, c.Refuse(quota.JSONDepth)
	}
	if !utf8.Valid(message) {
		return nil, false, api.Errorf(api.CodeParse, "parse error: the text is not UTF-8")
	}
	if !jx.Valid(message) {
		return nil, false, explainSyntax(message)
	}
	d := jx.DecodeBytes(message)
	if d.Next() != jx.Array {
		return []request{parseRequest(d)}, false, nil
	}
	errTooLong := errors.New("too long")
	err := d.Arr(func(d *jx.Decoder) error {
		if len(requests) == c.Max(quota.BatchLength) {
			return errTooLong
		}
		requests = append(requests, parseRequest(jx.DecodeBytes(rawValue(d))))
		return nil
	})
	switch {
	case err != nil:
		return nil, false, c.Refuse(quota.BatchLength)
	case len(requests) == 0:
		return nil, false, denied("invalid request: the batch is empty")
	}
	return requests, true, nil
}

// explainSyntax borrows the standard library's wording, which says what was expected.
func explainSyntax(message []byte) *api.Error {
	if syntax, ok := errors.AsType[*json.SyntaxError](json.Unmarshal(message, &struct{}{})); ok {
		return api.Errorf(api.CodeParse, "parse error at byte %d: %v", syntax.Offset, syntax)
	}
	return api.Errorf(api.CodeParse, "parse error")
}

func deeperThan(text []byte, most int) bool {
	depth, quoted := 0, false
	for i := 0; i < len(text) && depth <= most; i++ {
		switch c := text[i]; {
		case c == '"':
			quoted = !quoted
		case quoted && c == '\\':
			i++
		case quoted:
		case c == '[' || c == '{':
			depth++
		case c == ']' || c == '}':
			depth--
		}
	}
	return depth > most
}

// rawValue returns the next value of a message that is known to be well-formed.
func rawValue(d *jx.Decoder) []byte {
	raw, _ := d.Raw()
	return bytes.TrimLeft(raw, " \t\r\n")
}

var requestKeys = [...]string{"jsonrpc", "id", "method", "params"}

func parseRequest(d *jx.Decoder) request {
	var (
		fields   [len(requestKeys)]jx.Raw
		repeated string
	)
	// Other keys are wallets' private additions, and go no further.
	err := d.Obj(func(d *jx.Decoder, key string) error {
		value := rawValue(d)
		if i := slices.IndexFunc(requestKeys[:], func(c string) bool { return strings.EqualFold(c, key) }); i >= 0 {
			if fields[i] != nil {
				repeated = requestKeys[i]
			}
			fields[i] = value
		}
		return nil
	})
	version, id, method, params := fields[0], fields[1], fields[2], fields[3]
	r := request{id: id, method: stringValue(method), params: params}
	var fault string
	switch {
	case err != nil:
		fault = "want an object"
	case id != nil && id.Type() != jx.String && id.Type() != jx.Number && id.Type() != jx.Null:
		r.id, fault = nil, "id must be a string, a number or null"
	case repeated != "":
		fault = repeated + " is given twice"
	case stringValue(version) != "2.0":
		fault = `jsonrpc must be "2.0"`
	case r.method == "":
		fault = "method must be a string that isn't empty"
	case params == nil || params.Type() == jx.Null:
		r.params = nil
	case params.Type() != jx.Array && params.Type() != jx.Object:
		fault = "params must be a list"
	}
	if fault != "" {
		r.invalid = denied("invalid request: %s", fault)
	}
	return r
}

// stringValue returns the string in raw, or "" if it holds none.
func stringValue(raw []byte) string {
	s, _ := jx.DecodeBytes(raw).Str()
	return s
}

func isNull(raw []byte) bool { return string(raw) == "null" }

// args returns the parameters, without any nulls at the end.
func (r *request) args(most int) ([][]byte, error) {
	if r.params == nil {
		return nil, nil
	}
	if r.params[0] != '[' {
		return nil, api.Errorf(api.CodeInvalidParams, "params: want a list, got an object")
	}
	var args [][]byte
	err := jx.DecodeBytes(r.params).Arr(func(d *jx.Decoder) error {
		switch arg := rawValue(d); {
		case len(args) < most:
			args = append(args, arg)
		case !isNull(arg):
			return errors.New("too many")
		}
		return nil
	})
	if err != nil {
		return nil, api.Errorf(api.CodeInvalidParams, "params: too many: %s takes at most %d", r.method, most)
	}
	for len(args) > 0 && isNull(args[len(args)-1]) {
		args = args[:len(args)-1]
	}
	return args, nil
}

// stringArg returns the parameter at i, which errors call name.
func stringArg(args [][]byte, i int, name string) (string, error) {
	if i >= len(args) {
		return "", api.Errorf(api.CodeInvalidParams, "%s: missing", name)
	}
	s, err := jx.DecodeBytes(args[i]).Str()
	if err != nil {
		return "", api.Errorf(api.CodeInvalidParams, "%s: want a string", name)
	}
	return s, nil
}

// onlyString returns the one parameter of a method that takes a string, which errors call name.
func (r *request) onlyString(name string) (string, error) {
	args, err := r.args(1)
	if err != nil {
		return "", err
	}
	return stringArg(args, 0, name)
}

// optional returns a decoder of the parameter at i, which is null if that was left out.
func optional(args [][]byte, i int) *jx.Decoder {
	if i >= len(args) {
		return jx.DecodeStr("null")
	}
	return jx.DecodeBytes(args[i])
}
