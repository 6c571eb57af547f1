package walk

import "testing"

// upTo is a Receiver with a limit on a body, and on a batch.
type upTo struct{ body, batch int }

func (upTo) Ready() bool { return true }

func (r upTo) Takes(before int, body []byte) bool {
	return len(body) <= r.body && before+len(body) <= r.batch
}

func TestABatchTakesAnotherWholeOnlyWithinEveryLimit(t *testing.T) {
	other := &Batch{MaxItems: 3, MaxBytes: 100}
	for _, size := range []int{9, 29, 9} {
		other.add(Result{Body: make([]byte, size)})
	}
	for name, c := range map[string]struct {
		Batch
		want int
	}{
		"room for just that":   {Batch{MaxItems: 4, MaxBytes: 60, Receiver: upTo{29, 60}}, 4},
		"too many":             {Batch{MaxItems: 3, MaxBytes: 60}, 1},
		"too long":             {Batch{MaxItems: 4, MaxBytes: 59}, 1},
		"a body is refused":    {Batch{MaxItems: 4, MaxBytes: 60, Receiver: upTo{28, 60}}, 1},
		"the whole is refused": {Batch{MaxItems: 4, MaxBytes: 60, Receiver: upTo{29, 50}}, 1},
	} {
		c.add(Result{Body: make([]byte, 9)})
		if took := c.addAll(other); took != (c.want == 4) || len(c.Results) != c.want || c.full {
			t.Errorf("%s: took it: %t; has %d results, want %d; full: %t", name, took, len(c.Results), c.want, c.full)
		}
	}
}
