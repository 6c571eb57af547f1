package source

import (
	"bytes"
	"slices"
	"testing"

	"github.com/ethereum/go-ethereum/core/types"
	"github.com/ethereum/go-ethereum/crypto"
)

func TestBreadthComesBeforeDepth(t *testing.T) {
	var known KnownHashes
	deep := []byte("deep")
	left, right := crypto.Keccak256(deep), []byte("right")
	// The unaligned and the repeated hash add nothing.
	top := slices.Concat(crypto.Keccak256(left), crypto.Keccak256(right), crypto.Keccak256(left), []byte{0}, types.EmptyCodeHash[:])
	for _, input := range [][]byte{top, deep, {}, left, right, left} {
		known.AddInput(input)
	}
	got, _ := known.Preimages(crypto.Keccak256Hash(top))
	if want := [][]byte{deep, right, left, top}; !slices.EqualFunc(got, want, bytes.Equal) {
		t.Errorf("got  %x\nwant %x", got, want)
	}
}

// FuzzPreimages checks that each known hash resolves to its own input.
func FuzzPreimages(f *testing.F) {
	f.Add(make([]byte, 32), []byte{})
	f.Add([]byte("key"), crypto.Keccak256([]byte("key")))
	f.Fuzz(func(t *testing.T, first, second []byte) {
		var known KnownHashes
		known.AddInput(first)
		known.AddInput(second)
		for _, input := range [][]byte{first, second} {
			got, offset := known.Preimages(crypto.Keccak256Hash(input))
			resolved := len(got) > 0 && offset == 0 && bytes.Equal(got[len(got)-1], input)
			if resolved != (len(input) <= maxInputSize) || len(got) > maxPreimages {
				t.Fatalf("the hash of %x resolves to %x + %d", input, got, offset)
			}
		}
	})
}

func TestSlotsShareTheirInputsWhichOutlastTheStep(t *testing.T) {
	var known KnownHashes
	input := bytes.Repeat([]byte{1}, maxInputSize)
	known.AddInput(input)
	first, _ := known.Preimages(crypto.Keccak256Hash(input))
	second, _ := known.Preimages(crypto.Keccak256Hash(input))
	known.Reset()
	size := known.Size()
	known.AddInput(make([]byte, maxInputSize))
	if &first[0][0] != &second[0][0] || !bytes.Equal(first[0], input) || size != len(input) {
		t.Errorf("got %x at %p and %p, counted as %d bytes", first[0], first[0], second[0], size)
	}
}
