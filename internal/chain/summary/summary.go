// Package summary makes and reads a block's summary: two small Bloom filters, of what its receipts and
// its derived data name. Any answer of "no" is true, so a walk can pass over the block without
// decoding it. Summaries are made of chain data alone, and know no stream. The package does no I/O.
package summary

import (
	"encoding/binary"

	"github.com/ethereum/go-ethereum/common"

	"github.com/ethpush/ethpush/internal/chain"
)

// Version is the first byte of each record. It changes with anything that decides a record's bytes,
// and a record of another version says nothing. The rest of a record is:
//
//	receipts       a Bloom filter
//	derived data   the parts that it has 2, a Bloom filter
const Version = 1

// The kinds of key, beside each chain.Field, whose key is an account in which that changed.
const (
	wordKind = 0x10 + iota
	slotKind
	pieceKind
	destructionKind
)

// A filter's value may be any 20 bytes of a preimage, which are too many to keep. So a summary has a
// piece for every 16 bytes: their last 5, where a small number has its digits. Any 20 bytes hold a whole piece.
const (
	pieceEvery = 16
	pieceSize  = common.AddressLength - pieceEvery + 1
)

// OfReceipts returns the record that sums up a block's receipts.
func OfReceipts(b *chain.Block) []byte {
	keys := newKeySet(b.Hash, 8*len(b.Receipts))
	for i := range b.Receipts {
		r := &b.Receipts[i]
		keys.add(wordKind, unpadded(&r.TxHash))
		keys.add(wordKind, r.From[:])
		keys.add(wordKind, r.To[:])
		for j := range r.Logs {
			log := &r.Logs[j]
			keys.add(wordKind, log.Address[:])
			for k := range log.Topics {
				keys.add(wordKind, unpadded(&log.Topics[k]))
			}
		}
	}
	return keys.appendBloom([]byte{Version})
}

// unpadded gives an address in a topic the key that it has elsewhere.
func unpadded(word *common.Hash) []byte {
	const padding = common.HashLength - common.AddressLength
	if [padding]byte(word[:]) == [padding]byte{} {
		return word[padding:]
	}
	return word[:]
}

// OfDerived returns the record that sums up a block's derived data, which is nil while that is pending.
func OfDerived(block common.Hash, d *chain.Derived) []byte {
	if d == nil || d.Missing() {
		return []byte{Version, 0, 0}
	}
	keys := newKeySet(block, 4*len(d.Changes))
	for i := range d.Changes {
		c := &d.Changes[i]
		if keys.add(byte(c.Field), c.Address[:]); c.Destroyed {
			keys.add(byte(chain.Storage), c.Address[:])
			keys.add(destructionKind, nil)
		}
		if c.Field == chain.Storage {
			keys.add(slotKind, c.Slot[:])
		}
		for _, input := range c.Preimages {
			for end := pieceEvery; end <= len(input); end += pieceEvery {
				keys.add(pieceKind, input[end-pieceSize:end])
			}
		}
	}
	for i := range d.Transfers { // one who passes ether on has no change of balance
		keys.add(byte(chain.Balance), d.Transfers[i].From[:])
		keys.add(byte(chain.Balance), d.Transfers[i].To[:])
	}
	return keys.appendBloom(binary.BigEndian.AppendUint16([]byte{Version}, uint16(chain.AllParts&^d.Lacks)))
}

// Block answers questions about a block. Each answer is false, or else "perhaps". One goroutine uses it at a time.
type Block struct {
	// Lacks is what the derived data lacks. That is everything while it is pending, or if the summary can't tell.
	Lacks chain.Parts

	hasher            hasher
	receipts, derived bloom
	// probes is how many more questions are worth answering. The rest get "perhaps", so a long filter soon stops asking.
	probes int
}

// minProbes cost less than reading an empty block. Each further one is paid for by a
// byte of the summary, which stands for several times as much decoding.
const minProbes = 128

// Read returns the summary of a block that has those records. It keeps them.
func Read(block common.Hash, receipts, derived []byte) Block {
	b := Block{Lacks: chain.AllParts, hasher: newHasher(block), probes: minProbes + len(receipts)}
	if len(receipts) > 0 && receipts[0] == Version {
		b.receipts = receipts[1:]
	}
	if len(derived) > 2 && derived[0] == Version {
		b.Lacks, b.derived = chain.AllParts&^chain.Parts(binary.BigEndian.Uint16(derived[1:])), derived[3:]
	}
	return b
}

// Cost says about the most that it takes to read the summary and ask it questions, in bytes.
func (b *Block) Cost() int { return minProbes + len(b.receipts) + len(b.derived) }

func (b *Block) probe(in bloom, kind byte, value []byte) bool {
	b.probes--
	return b.probes < 0 || in.mayHave(b.hasher.key(kind, value))
}

// HasAddress reports whether an address may be a transaction's sender or recipient, a new contract, a log's contract or a topic.
func (b *Block) HasAddress(a common.Address) bool { return b.probe(b.receipts, wordKind, a[:]) }

// HasHash reports whether a hash may be a transaction's, or a topic.
func (b *Block) HasHash(h common.Hash) bool { return b.probe(b.receipts, wordKind, unpadded(&h)) }

// HasChange reports whether a field of an account may have changed. Storage counts a contract's destruction.
func (b *Block) HasChange(account common.Address, field chain.Field) bool {
	return b.probe(b.derived, byte(field), account[:])
}

// HasEtherTransfer reports whether an account may have paid ether, or been paid.
func (b *Block) HasEtherTransfer(account common.Address) bool {
	return b.HasChange(account, chain.Balance)
}

// HasDestruction reports whether any contract may have been deleted with its storage.
func (b *Block) HasDestruction() bool { return b.probe(b.derived, destructionKind, nil) }

// HasSlot reports whether a slot may have changed, in any contract.
func (b *Block) HasSlot(slot common.Hash) bool { return b.probe(b.derived, slotKind, slot[:]) }

// HasInPreimage reports whether an address may be any 20 bytes of a changed slot's preimage.
func (b *Block) HasInPreimage(a common.Address) bool {
	for start := range pieceEvery {
		if b.probe(b.derived, pieceKind, a[start:start+pieceSize]) {
			return true
		}
	}
	return false
}

// HasAlignedInPreimage reports whether value may be in a changed slot's preimage, from the start of one of its words.
func (b *Block) HasAlignedInPreimage(value []byte) bool {
	for end := pieceEvery; end <= len(value); end += pieceEvery {
		if !b.probe(b.derived, pieceKind, value[end-pieceSize:end]) {
			return false
		}
	}
	return true
}
