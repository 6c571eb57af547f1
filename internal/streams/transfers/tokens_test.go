package transfers

import (
	"encoding/json"
	"fmt"
	"runtime"
	"slices"
	"testing"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"
	"github.com/ethereum/go-ethereum/core/types"

	"github.com/ethpush/ethpush/internal/chain"
	"github.com/ethpush/ethpush/internal/streams"
	"github.com/ethpush/ethpush/internal/testkit"
)

var (
	token        = common.Address{0x70}
	payer, payee = common.Hash{31: 1}, common.Hash{31: 2}
)

func words(values ...int) (data []byte) {
	for _, value := range values {
		data = append(data, common.Hash{29: byte(value >> 16), 30: byte(value >> 8), 31: byte(value)}.Bytes()...)
	}
	return data
}

type oneLog struct {
	streams.BlockReader
	chain.Log
}

func (j oneLog) Block(chain.Ref) (*chain.Block, error) {
	return &chain.Block{Receipts: []chain.Receipt{{Logs: []chain.Log{j.Log}}}}, nil
}

func blockWith(topics []common.Hash, data []byte) streams.Block {
	log := chain.Log{Address: token, Topics: topics, JSON: fmt.Appendf(nil, `{"data":%q}`, hexutil.Encode(data))}
	return streams.Block{Journal: oneLog{Log: log}, Derived: &chain.Derived{Lacks: chain.AllParts}}
}

var wrapping = definition{wrapped: []common.Address{token}}

// FuzzLogs holds the items against go-ethereum's ABI decoder.
func FuzzLogs(f *testing.F) {
	events := []common.Hash{transferEvent, singleEvent, batchEvent, depositEvent, withdrawalEvent}
	for _, data := range [][]byte{
		nil, {1}, words(0), words(5), words(5, 6), append(words(5), 0), words(5, 6, 7),
		words(64, 160, 2, 7, 8, 2, 0, 9), words(64, 128, 1, 7, 2, 8, 9), words(64, 64, 2, 7, 8), words(64, 64, 3, 7, 8), words(64, 999, 1, 7), words(64, 64, 0),
		slices.Concat(words(64, 64), common.MaxHash[:], words(7)), slices.Concat(common.MaxHash[:], words(64, 1, 7)),
	} {
		for event := range uint8(len(events)) {
			for topics := range uint8(4) {
				f.Add(event, topics, data)
			}
		}
	}
	f.Fuzz(func(t *testing.T, event, count uint8, data []byte) {
		topics := []common.Hash{events[int(event)%len(events)], payer, payee, {31: 3}}[:1+count%4]
		want := slices.DeleteFunc(testkit.LoggedTransfers(&types.Log{Address: token, Topics: topics, Data: data}, wrapping.wrapped),
			func(t testkit.Transfer) bool { return t.Amount.ToInt().Sign() == 0 })
		var got []testkit.Transfer
		for _, it := range testkit.Must(wrapping.Items(blockWith(topics, data))) {
			var sent testkit.Transfer
			testkit.OK(t, json.Unmarshal(wrapping.Encode([]*item{&it}, streams.Notification{}), &sent))
			sent.ID, sent.TransactionHash, sent.TransactionIndex = "", nil, nil
			got = append(got, sent)
		}
		if got, want := testkit.Must(json.Marshal(append(got, testkit.Transfer{}))), testkit.Must(json.Marshal(append(want, testkit.Transfer{}))); string(got) != string(want) {
			t.Errorf("got  %s\nwant %s", got, want)
		}
	})
}

func TestOnlyAddressesAndListedWrappersCount(t *testing.T) {
	for name, c := range map[string]struct {
		definition
		topics []common.Hash
	}{
		"a topic that is no address": {wrapping, []common.Hash{transferEvent, payer, {0: 1, 31: 2}}},
		"another contract's Deposit": {definition{}, []common.Hash{depositEvent, payee}},
	} {
		if items := testkit.Must(c.Items(blockWith(c.topics, words(5)))); len(items) > 0 {
			t.Errorf("%s gave an item", name)
		}
	}
}

func TestAHugeBatchTakesLessMemoryThanItsText(t *testing.T) {
	if testkit.RanWithoutRaceDetector(t) {
		return
	}
	const entries = 100_000
	block := blockWith([]common.Hash{batchEvent, payer, payer, payee}, append(words(64, 64, entries), slices.Repeat(words(1), entries)...))
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	items := testkit.Must(wrapping.Items(block))
	runtime.ReadMemStats(&after)
	if allocated := after.TotalAlloc - before.TotalAlloc; len(items) != entries || allocated > 2*wordSize*entries {
		t.Errorf("%d items took %d bytes", len(items), allocated)
	}
}
