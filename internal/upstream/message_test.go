package upstream

import (
	"bytes"
	"errors"
	"io"
	"runtime"
	"testing"
	"testing/iotest"
)

// It is not parallel, since it counts what the process allocates.
func TestAHugeMessageAllocatesAboutTwiceItsSize(t *testing.T) {
	want := bytes.Repeat([]byte("0123456"), 5<<20)
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	got, err := readMessage(bytes.NewReader(want), int64(len(want)))
	runtime.ReadMemStats(&after)
	if allocated := int(after.TotalAlloc - before.TotalAlloc); err != nil || !bytes.Equal(got, want) || allocated > len(want)*5/2 {
		t.Errorf("read %d of %d bytes, allocating %d: %v", len(got), len(want), allocated, err)
	}
}

func TestAMessageThatIsCutShortIsAnError(t *testing.T) {
	t.Parallel()
	_, err := readMessage(io.MultiReader(bytes.NewReader([]byte("{}")), iotest.ErrReader(io.ErrUnexpectedEOF)), 100)
	if !errors.Is(err, io.ErrUnexpectedEOF) {
		t.Errorf("got %v", err)
	}
}
