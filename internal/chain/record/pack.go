package record

import (
	"bytes"
	"io"
	"slices"
	"sync"

	"github.com/klauspost/compress/zstd"
)

const (
	// maxSize bounds what a damaged record can make us allocate.
	maxSize = 1 << 30
	// maxScratch is the largest buffer worth keeping for the next record.
	maxScratch = 1 << 20
)

var (
	// There are two, so that a block never waits for another's derived data.
	blockPacker, derivedPacker = newPacker(), newPacker()

	unpacker, _ = zstd.NewReader(nil, zstd.WithDecoderMaxMemory(maxSize)) // the option is valid
)

// packer compresses one record at a time, as it is written, so that there is never a plain copy of it.
type packer struct {
	mu      sync.Mutex
	encoder *zstd.Encoder
	scratch bytes.Buffer
}

func newPacker() *packer {
	// The small window keeps the encoder's memory low; records repeat themselves at short range.
	encoder, _ := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1),
		zstd.WithWindowSize(256<<10)) // the options are valid
	return &packer{encoder: encoder}
}

// pack returns prefix and then a zstd frame of the size bytes that write writes, which never fails.
// The frame states its size, and so is unpacked with one allocation.
func (p *packer) pack(prefix []byte, size int, write func(io.Writer)) []byte {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.scratch.Reset()
	p.encoder.ResetContentSize(&p.scratch, int64(size))
	write(p.encoder)
	_ = p.encoder.Close() // it has had that size, and writes to memory
	packed := slices.Concat(prefix, p.scratch.Bytes())
	if p.scratch.Cap() > maxScratch {
		p.scratch = bytes.Buffer{}
	}
	return packed
}

// counter is a writer that only counts bytes.
type counter int

func (c *counter) Write(p []byte) (int, error) {
	*c += counter(len(p))
	return len(p), nil
}

// Size returns how many bytes a record of either kind unpacks to. Its own length says
// little: 50 MB of empty logs pack into less than one. A damaged record shows when it is decoded.
func Size(data []byte) int {
	if _, labelled, _ := readLabel(data); labelled {
		transfers, changes, _ := cutTransfers(data[labelSize:])
		return frameSize(transfers) + frameSize(changes)
	}
	return frameSize(data)
}

func frameSize(data []byte) int {
	var frame zstd.Header
	if frame.Decode(data) != nil || !frame.HasFCS { // a tiny frame doesn't say
		return len(data)
	}
	return int(min(frame.FrameContentSize, maxSize))
}
