// Package testkit is the kit for testing ethpush through the wire: a client, a
// chain to drive, the real binary, and an oracle that asks geth what a stream
// should hold. It shares no code with the server, so it imports none of it.
package testkit

import (
	"context"
	"testing"
	"time"
)

// Patience bounds each wait. It is generous, because only a failing test uses it up.
const Patience = 90 * time.Second

// Context returns a context for one wait.
func Context(t testing.TB) context.Context {
	ctx, cancel := context.WithTimeout(context.Background(), Patience)
	t.Cleanup(cancel)
	return ctx
}

// Await waits until check returns nil, and fails with its last error if it never does.
func Await(t testing.TB, check func() error) {
	t.Helper()
	deadline := time.Now().Add(Patience)
	for pause := time.Millisecond; ; pause = min(2*pause, 50*time.Millisecond) {
		err := check()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("after %s: %v", Patience, err)
		}
		time.Sleep(pause)
	}
}

func ok(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
