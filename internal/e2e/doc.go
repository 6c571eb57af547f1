// Package e2e holds the tests that see ethpush only as a client does: through
// the wire, in front of a real node, with that node as the oracle.
package e2e
