package journal

import (
	"encoding/binary"

	"github.com/cockroachdb/pebble/v2"
	"github.com/ethereum/go-ethereum/common"

	"github.com/ethpush/ethpush/internal/chain"
	"github.com/ethpush/ethpush/internal/store/kv"
)

// The keys of format 2. Numbers are 8 bytes, big-endian.
//
//	b number n              the canonical block's header
//	b number h hash         a block's header
//	b number r hash         its receipts
//	b number u hash         its derived data
//	m name                  the format, the pointers, and from where there are summaries
//	p number hash           a block whose derived data is pending
//	s number hash r         the summary of a block's receipts
//	s number hash u         that of its derived data
//	t era hash[:8] number   a transaction's block
//
// Blocks sort first and by number, so that compaction leaves old ones alone,
// and one range deletion prunes every branch. Summaries are apart from them, so that
// a search reads nothing else. Earlier releases pass over them.
const (
	blockSpace   = 'b'
	pendingSpace = 'p'
	summarySpace = 's'
	txSpace      = 't'

	canonicalKind = 'n'
	headerKind    = 'h'
	receiptsKind  = 'r'
	derivedKind   = 'u'

	// eraBits groups the transaction index by 4,096 blocks, which lets it be
	// pruned by range too. A look-up tries each era.
	eraBits = 12
)

// blockSpaces hold all that is known of the blocks.
var blockSpaces = []byte{blockSpace, pendingSpace, summarySpace, txSpace}

var (
	viewKey       = []byte("mview")
	summarizedKey = []byte("msummarized")
)

func numberKey(space byte, number uint64) []byte {
	return binary.BigEndian.AppendUint64(append(make([]byte, 0, 48), space), number)
}

func canonicalKey(number uint64) []byte { return append(numberKey(blockSpace, number), canonicalKind) }

func blockKey(kind byte, ref chain.Ref) []byte {
	return append(append(numberKey(blockSpace, ref.Number), kind), ref.Hash[:]...)
}

func pendingKey(ref chain.Ref) []byte {
	return append(numberKey(pendingSpace, ref.Number), ref.Hash[:]...)
}

// txStart is as much of a transaction's hash as the index has.
func txStart(tx common.Hash) uint64 { return binary.BigEndian.Uint64(tx[:]) }

func txKey(era, start, number uint64) []byte {
	return binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(numberKey(txSpace, era), start), number)
}

func removeBelow(batch *pebble.Batch, space byte, number uint64) {
	if number > 0 {
		kv.DeleteRange(batch, []byte{space}, numberKey(space, number))
	}
}
