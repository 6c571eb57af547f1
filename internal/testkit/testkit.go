// Package testkit is the kit for testing ethpush through the wire: a client, a
// chain to drive, the real binary, and an oracle that asks geth what a stream
// should hold. So that a mistake can't be on both sides of a check, it imports
// none of the server but package retry.
package testkit

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/ethpush/ethpush/internal/retry"
)

// Timeout bounds each wait. It is generous, because only a failing test uses it up.
const Timeout = 90 * time.Second

// Context returns a context for one wait.
func Context(t testing.TB) context.Context {
	ctx, cancel := context.WithTimeout(context.Background(), Timeout)
	t.Cleanup(cancel)
	return ctx
}

// pollPauses returns the pauses between looks at something that will soon change.
func pollPauses() *retry.Backoff { return retry.NewBackoff(5*time.Millisecond, 100*time.Millisecond) }

// Await waits until check returns nil, and fails with its last error if it never does.
func Await(t testing.TB, check func() error) {
	t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), Timeout)
	defer cancel()
	if err := pollPauses().Until(ctx, check); err != nil {
		t.Fatalf("after %s: %v", Timeout, err)
	}
}

// AwaitText waits until what output returns has text in it.
func AwaitText(t testing.TB, output func() string, text string) {
	t.Helper()
	Await(t, func() error {
		if !strings.Contains(output(), text) {
			return fmt.Errorf("no %q in the output", text)
		}
		return nil
	})
}
