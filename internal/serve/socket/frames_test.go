package socket

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/gobwas/ws"
)

// Each write is a few changes away from the last, as one socket's is from another's.
func TestFramesThatAreUsedAgainHoldWhatWasAdded(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var texts [][]byte
	for i, size := range []int{0, 3, 3, 200, 200, largeBody} {
		texts = append(texts, bytes.Repeat([]byte{'a' + byte(i)}, size))
	}
	short := func() []byte { return texts[random.IntN(len(texts)-1)] }
	f, messages := new(Frames), [4][3][]byte{}
	for round := range 5000 {
		changed := &messages[random.IntN(len(messages))]
		changed[random.IntN(3)] = short()
		if random.IntN(8) == 0 {
			changed[1] = texts[len(texts)-1]
		}
		var want []byte
		for _, m := range messages[:1+random.IntN(len(messages))] {
			f.Add(m[0], m[1], m[2])
			want = append(want, ws.MustCompileFrame(ws.NewTextFrame(slices.Concat(m[:]...)))...)
		}
		if got := bytes.Join(f.finish(), nil); !bytes.Equal(got, want) {
			t.Fatalf("write %d is %.300q, want %.300q", round, got, want)
		}
		f.reset()
	}
}
