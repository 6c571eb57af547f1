package socket

import (
	"encoding/binary"
	"sync"

	"github.com/gobwas/ws"
)

// A body smaller than copyBelow is cheaper to copy than to give a piece of its own.
const copyBelow = 512

// Frames is text messages that go out in one write.
type Frames struct {
	// pieces alternate: a stretch of scratch, a large body, a stretch of scratch, and so on.
	pieces  [][]byte
	scratch []byte
	cut     int // scratch before this is in pieces
}

var framesPool = sync.Pool{New: func() any { return new(Frames) }}

// NewFrames returns an empty Frames, which Send or Notify takes back.
func NewFrames() *Frames { return framesPool.Get().(*Frames) }

// Add adds the message made of head, body and tail. Only body may be kept, and must never change.
func (f *Frames) Add(head, body, tail []byte) {
	f.scratch = append(appendHeader(f.scratch, ws.OpText, len(head)+len(body)+len(tail)), head...)
	if len(body) < copyBelow {
		f.scratch = append(f.scratch, body...)
	} else {
		f.pieces, f.cut = append(f.pieces, f.scratch[f.cut:], body), len(f.scratch)
	}
	f.scratch = append(f.scratch, tail...)
}

func appendHeader(b []byte, op ws.OpCode, size int) []byte {
	const final = 0x80
	switch b = append(b, final|byte(op)); {
	case size < 126:
		return append(b, byte(size))
	case size <= 0xffff:
		return binary.BigEndian.AppendUint16(append(b, 126), uint16(size))
	default:
		return binary.BigEndian.AppendUint64(append(b, 127), uint64(size))
	}
}

func controlFrame(op ws.OpCode, payload []byte) [][]byte {
	return [][]byte{append(appendHeader(nil, op, len(payload)), payload...)}
}

// take calls write with the pieces, and then takes f back.
func (f *Frames) take(write func(pieces [][]byte)) {
	f.pieces = append(f.pieces, f.scratch[f.cut:])
	write(f.pieces)
	clear(f.pieces)
	f.pieces, f.scratch, f.cut = f.pieces[:0], f.scratch[:0], 0
	framesPool.Put(f)
}
