package testkit

import (
	"errors"
	"testing"
)

// Eventually is Await for a condition that has no error of its own.
func Eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	Await(t, func() error {
		if !holds() {
			return errors.New("gave up waiting until " + what)
		}
		return nil
	})
}
