package retry

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"
)

func TestPausesDoubleUpToTheLongestAndStartAgain(t *testing.T) {
	b := NewBackoff(time.Second, 5*time.Second)
	seen := map[time.Duration]bool{}
	for range 2 {
		for i, seconds := range []time.Duration{1, 2, 4, 5, 5} {
			got, about := b.Next(), seconds*time.Second
			if got < about*3/4 || got > about*5/4 || b.Pauses() != i+1 {
				t.Errorf("pause %d is %s and is counted as number %d, want about %s", i+1, got, b.Pauses(), about)
			}
			seen[got] = true
		}
		b.Reset()
	}
	if len(seen) <= 4 {
		t.Errorf("the pauses have no jitter: %v", seen)
	}
}

func TestUntilEndsWithASuccessOrWithItsContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		down, tries := errors.New("down"), 0
		err := NewBackoff(time.Second, time.Minute).Until(t.Context(), func() error {
			if tries++; tries < 3 {
				return down
			}
			return nil
		})
		if err != nil || tries != 3 {
			t.Errorf("got %v after %d tries, want success at the third", err, tries)
		}

		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		began := time.Now()
		err = NewBackoff(time.Hour, time.Hour).Until(ctx, func() error { return down })
		if !errors.Is(err, down) || time.Since(began) != time.Minute {
			t.Errorf("got %v after %s, want the last error after a minute", err, time.Since(began))
		}
	})
}
