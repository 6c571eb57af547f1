// Package api holds what ethpush's server and its clients agree on: the types
// and codes on the wire. It imports nothing of the server.
package api
