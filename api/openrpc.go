package api

import _ "embed" // for openrpc.json

//go:embed openrpc.json
var openRPC string

// OpenRPC returns the document that rpc.discover serves: ethpush's own methods
// and notifications, with a JSON Schema for each parameter and result.
func OpenRPC() []byte { return []byte(openRPC) }
