package socket

import (
	"encoding/binary"
	"sync"
	"unsafe"

	"github.com/gobwas/ws"
)

// Frames is text messages that go out in one write.
type Frames struct {
	// pieces alternate: a stretch of scratch, a large body, a stretch of scratch, and so on.
	pieces  [][]byte
	scratch []byte
	cut     int // scratch before this is in pieces

	// copies are the bodies in scratch: the first few from this use, and the rest from the last. A block goes
	// to one socket after another, so its bodies are often in place already, and the kernel gets one piece.
	copies []bodyCopy
	copied int
}

type bodyCopy struct {
	first    *byte
	size, at int
}

var framesPool = sync.Pool{New: func() any { return new(Frames) }}

// NewFrames returns an empty Frames, which Send or Notify takes back.
func NewFrames() *Frames { return framesPool.Get().(*Frames) }

// Add adds the message made of head, body and tail. Only body may be kept, and must never change.
func (f *Frames) Add(head, body, tail []byte) {
	f.scratch = append(appendHeader(f.scratch, ws.OpText, len(head)+len(body)+len(tail)), head...)
	if len(body) < largeBody {
		f.addCopy(body)
	} else {
		f.pieces, f.cut = append(f.pieces, f.scratch[f.cut:], body), len(f.scratch)
	}
	f.scratch = append(f.scratch, tail...)
}

func (f *Frames) addCopy(body []byte) {
	c := bodyCopy{unsafe.SliceData(body), len(body), len(f.scratch)}
	if f.copied < len(f.copies) && f.copies[f.copied] == c {
		f.scratch = f.scratch[:c.at+c.size]
	} else {
		clear(f.copies[f.copied:])
		f.scratch, f.copies = append(f.scratch, body...), append(f.copies[:f.copied], c)
	}
	f.copied++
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
	write(f.finish())
	f.reset()
	framesPool.Put(f)
}

func (f *Frames) finish() [][]byte {
	f.pieces = append(f.pieces, f.scratch[f.cut:])
	return f.pieces
}

func (f *Frames) reset() {
	clear(f.pieces)
	clear(f.copies[f.copied:]) // they may have been written over
	*f = Frames{pieces: f.pieces[:0], scratch: f.scratch[:0], copies: f.copies[:f.copied]}
}
