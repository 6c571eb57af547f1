package logs

import (
	"math"
	"slices"

	"github.com/ethereum/go-ethereum/common"
	"github.com/go-faster/jx"

	"github.com/ethpush/ethpush/internal/streams"
)

const maxTopics = 4

// filter selects logs as a node's logs subscription does.
type filter struct {
	addresses []common.Address // sorted; empty for all
	topics    [][]common.Hash  // by position, each sorted; empty for any
	from, to  uint64
}

func (definition) ParseFilter(p *streams.Parser, params []*jx.Decoder) (streams.Filter[item], error) {
	f, d := &filter{to: math.MaxUint64}, params[0]
	p.Request.Form.Set(streams.IncludeRemoved, true)
	met, err := p.ObjectWithOptions(d, streams.Named("filter"), []string{"address", "topics", "toBlock", "blockHash"}, func(at *streams.Path) (err error) {
		switch at.Key() {
		case "address":
			f.addresses, err = streams.ListOf(p, d, at, streams.Address)
		case "topics":
			f.topics, err = parseTopics(p, d, at)
		case "toBlock":
			var to streams.BlockName
			if to, err = streams.BlockNumber(d, at, streams.Earliest, streams.Latest); to.Tag != streams.Latest {
				f.to = to.Number
			}
		default:
			err = streams.Invalid(at, "a subscription cannot name one block; use eth_getLogs")
		}
		return err
	})
	if from, at := p.TakeLoneFromBlock(met), streams.Named("fromBlock"); err == nil && from != nil {
		switch f.from = from.Number; {
		case from.Tag == streams.Safe, from.Tag == streams.Finalized:
			err = streams.Invalid(at, `as a bound it can't be %q; to start there, add "includeCursor": true`, from.Tag)
		case f.from > f.to:
			err = streams.Invalid(at, "is above toBlock")
		}
	}
	f.addresses = streams.SortedSet(f.addresses, common.Address.Cmp)
	return f, err
}

func parseTopics(p *streams.Parser, d *jx.Decoder, at *streams.Path) (topics [][]common.Hash, err error) {
	if d.Next() != jx.Array {
		return nil, streams.Mistyped(d, at, "a list")
	}
	err = d.Arr(func(d *jx.Decoder) error {
		if len(topics) == maxTopics {
			return streams.Invalid(at, "want at most %d positions", maxTopics)
		}
		wild := false
		choices, err := streams.ListOf(p, d, at.Entry(len(topics)), func(d *jx.Decoder, at *streams.Path) (common.Hash, error) {
			if d.Next() == jx.Null {
				wild = true
				return common.Hash{}, d.Null()
			}
			return streams.Hash(d, at)
		})
		if wild {
			choices = nil
		}
		topics = append(topics, streams.SortedSet(choices, common.Hash.Cmp))
		return err
	})
	return topics, err
}

func (f *filter) Match(l *item, _ bool) bool {
	if l.blockNumber < f.from || l.blockNumber > f.to || len(l.Topics) < len(f.topics) {
		return false
	}
	for i, choices := range f.topics {
		if len(choices) > 0 && !streams.HasHash(choices, l.Topics[i]) {
			return false
		}
	}
	return len(f.addresses) == 0 || streams.HasAddress(f.addresses, l.Address)
}

// fact says that a log has at least so many topics, and a value at a position: a topic's, or one of the two below.
type fact struct {
	position, topics int8
	value            common.Hash
}

const (
	contract = -1
	anyLog   = -2
)

// Keys picks the part of the filter that is likely to be rarest: an indexed
// argument, else the contract, else the event's signature.
func (f *filter) Keys(yield func(streams.Key)) {
	topics := int8(len(f.topics)) // they are all that tells an ERC-721 transfer from an ERC-20 one
	for i, choices := range slices.Backward(f.topics) {
		if len(choices) > 0 && (i > 0 || len(f.addresses) == 0) {
			for _, topic := range choices {
				yield(streams.KeyOf(fact{int8(i), topics, topic}))
			}
			return
		}
	}
	for _, a := range f.addresses {
		yield(streams.KeyOf(fact{contract, topics, common.BytesToHash(a[:])}))
	}
	if len(f.addresses) == 0 {
		yield(streams.KeyOf(fact{position: anyLog, topics: topics}))
	}
}

func (definition) Keys(l *item, yield func(streams.Key)) {
	for topics := range int8(min(len(l.Topics), maxTopics)) + 1 {
		yield(streams.KeyOf(fact{position: anyLog, topics: topics}))
		yield(streams.KeyOf(fact{contract, topics, common.BytesToHash(l.Address[:])}))
		for i := range topics {
			yield(streams.KeyOf(fact{i, topics, l.Topics[i]}))
		}
	}
}
