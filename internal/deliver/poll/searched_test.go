package poll

import (
	"encoding/json"
	"fmt"
	"testing"
	"time"

	"github.com/ethpush/ethpush/internal/testkit"
	"github.com/ethpush/ethpush/internal/testkit/journaltest"
)

func TestPollsFromOneCursorSearchEachBlockOnceAndLoseNothing(t *testing.T) {
	inBubble(t, func(r *rig) {
		id := r.create(`{"includeRemoved":true,"includeCursor":true}`)
		fork := r.journal.Add(r.journal.Root, "a", 1)
		var last struct{ Cursor string }
		testkit.OK(r.t, json.Unmarshal(r.gets(id, "a0")[0], &last))
		poll := func() string {
			return journaltest.Names(journaltest.Bytes(testkit.Must(r.Poll(r.t.Context(), poller("alice"), id, &last.Cursor, nil))))
		}

		// A poll has time for a quarter of these blocks.
		const quiet = 20
		head, reads := fork, 0
		for i := range quiet {
			head = r.journal.Add(head, fmt.Sprint("quiet", i), 0)
		}
		r.journal.BeforeRead(func(string) error {
			reads++
			time.Sleep(walkTime / 5)
			return nil
		})
		for range 10 {
			testkit.Equal(r.t, "a quiet poll", []string{poll()}, "")
		}
		if reads > quiet+1 { // the cursor's own block is read too
			r.t.Errorf("%d blocks were read %d times", quiet, reads)
		}
		r.journal.BeforeRead(func(string) error { return nil })

		// A reply that is lost comes again, even if what was searched is then abandoned.
		r.journal.Add(head, "b", 1)
		testkit.Equal(r.t, "a match", []string{poll(), poll()}, "b0", "b0")
		r.journal.Add(fork, "c", 1)
		testkit.Equal(r.t, "another branch", []string{poll(), poll()}, "c0", "c0")
	})
}
