package match

import (
	"math"
	"slices"

	"github.com/ethereum/go-ethereum/common"
	"github.com/go-faster/jx"

	"github.com/ethpush/ethpush/internal/chain"
)

const maxTopics = 4

// LogFilter selects logs as a node's logs subscription does.
type LogFilter struct {
	addresses []common.Address // sorted; empty for all
	topics    [][]common.Hash  // by position, each sorted; empty for any
	from, to  uint64
}

func (p *parser) logs(d *jx.Decoder) error {
	f := &LogFilter{to: math.MaxUint64}
	bound := func(at *path, n *uint64) error {
		name, err := blockName(d, at, Earliest, Latest)
		if name.Tag != Latest {
			*n = name.Number
		}
		return err
	}
	_, err := object(d, named("filter"), []string{"address", "topics", "fromBlock", "toBlock", "blockHash"}, func(at *path) (err error) {
		switch at.key {
		case "address":
			f.addresses, err = listOf(p, d, at, address)
		case "topics":
			f.topics, err = p.topics(d, at)
		case "fromBlock":
			err = bound(at, &f.from)
		case "toBlock":
			err = bound(at, &f.to)
		default:
			err = invalid(at, "a subscription cannot name one block; use eth_getLogs")
		}
		return err
	})
	if err == nil && f.from > f.to {
		return invalid(named("fromBlock"), "is above toBlock")
	}
	f.addresses = sortedSet(f.addresses, common.Address.Cmp)
	p.request.Filter, p.request.IncludeRemoved = f, true
	return err
}

func (p *parser) topics(d *jx.Decoder, at *path) (topics [][]common.Hash, err error) {
	if d.Next() != jx.Array {
		return nil, mistyped(d, at, "a list")
	}
	err = d.Arr(func(d *jx.Decoder) error {
		if len(topics) == maxTopics {
			return invalid(at, "want at most %d positions", maxTopics)
		}
		wild := false
		choices, err := listOf(p, d, &path{parent: at, index: len(topics)}, func(d *jx.Decoder, at *path) (common.Hash, error) {
			if d.Next() == jx.Null {
				wild = true
				return common.Hash{}, d.Null()
			}
			return hash(d, at)
		})
		if wild {
			choices = nil
		}
		topics = append(topics, sortedSet(choices, common.Hash.Cmp))
		return err
	})
	return topics, unwrap(err)
}

// Match reports whether the filter selects l, a log of the block with that number.
func (f *LogFilter) Match(l *chain.Log, number uint64) bool {
	if number < f.from || number > f.to || len(l.Topics) < len(f.topics) {
		return false
	}
	for i, choices := range f.topics {
		if len(choices) > 0 && !hasHash(choices, l.Topics[i]) {
			return false
		}
	}
	return len(f.addresses) == 0 || hasAddress(f.addresses, l.Address)
}

// keys picks the part of the filter that is likely to be rarest: an indexed
// argument, else the contract, else the event's signature.
func (f *LogFilter) keys(yield func(Key)) {
	for i, choices := range slices.Backward(f.topics) {
		if len(choices) > 0 && (i > 0 || len(f.addresses) == 0) {
			for _, topic := range choices {
				yield(fact{kind: byLogTopic, detail: uint8(i), word: topic}.key())
			}
			return
		}
	}
	for _, a := range f.addresses {
		yield(fact{kind: byLogAddress}.in(a).key())
	}
	if len(f.addresses) == 0 {
		yield(fact{kind: anyLog}.key())
	}
}

// LogKeys yields the keys under which the filters that match l are indexed.
func LogKeys(l *chain.Log, yield func(Key)) {
	yield(fact{kind: anyLog}.key())
	yield(fact{kind: byLogAddress}.in(l.Address).key())
	for i, topic := range l.Topics {
		yield(fact{kind: byLogTopic, detail: uint8(i), word: topic}.key())
	}
}
