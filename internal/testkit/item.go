package testkit

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"unique"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"
	"github.com/ethereum/go-ethereum/common/lru"
	"github.com/ethereum/go-ethereum/common/math"
)

// Item is a receipt, an account update, a transfer or a progress marker.
type Item struct {
	Block   common.Hash
	Number  uint64
	Marker  bool
	Removed bool
	Cursor  string
	// Interned, because a soak records each one many times over.
	text Key
}

// Text returns the item's JSON without its cursor, with the keys sorted.
func (it Item) Text() string { return it.text.Value() }

// Key stands for an item's Text, and is quicker to compare.
type Key = unique.Handle[string]

// Key returns the item's key.
func (it Item) Key() Key { return it.text }

func (it Item) String() string {
	const most = 900
	if text := it.Text(); len(text) > most {
		return text[:most/2] + "…" + text[len(text)-most/2:]
	}
	return it.Text()
}

// Fields returns the item's JSON without its cursor, decoded. Numbers are json.Numbers.
func (it Item) Fields() map[string]any {
	fields, _ := decodeObject([]byte(it.Text())) // it was encoded from one
	return fields
}

// parsed spares reading the same bytes again, when many clients get an item or one resumes many times.
var parsed = lru.NewCache[string, Item](4096)

// ParseItem reads a notification's result, or an element of a poll's reply.
func ParseItem(raw []byte) (Item, error) {
	const largestKept = 8 << 10 // some tests measure the heap
	if len(raw) > largestKept {
		return parseItem(raw)
	}
	key := string(raw)
	if it, has := parsed.Get(key); has {
		return it, nil
	}
	it, err := parseItem(raw)
	if err == nil {
		parsed.Add(key, it)
	}
	return it, err
}

func parseItem(raw []byte) (Item, error) {
	fields, err := decodeObject(raw)
	if err != nil {
		return Item{}, fmt.Errorf("%w: %.300s", err, raw)
	}
	it, err := newItem(fields)
	if err != nil {
		return Item{}, fmt.Errorf("%w: %.300s", err, raw)
	}
	keys := strings.Count(it.Text(), `":`)
	if it.Cursor != "" {
		keys++
	}
	if keys != bytes.Count(raw, []byte(`":`)) {
		return Item{}, fmt.Errorf("a repeated key or an empty cursor in %s", raw)
	}
	return it, nil
}

// NewItem returns the item that has these fields, or panics if they name no block.
func NewItem(fields map[string]any) Item {
	it, err := newItem(fields)
	if err != nil {
		panic(err)
	}
	return it
}

func newItem(fields map[string]any) (Item, error) {
	var it Item
	it.Cursor, _ = fields["cursor"].(string)
	it.Removed, _ = fields["removed"].(bool)
	delete(fields, "cursor")
	place := fields
	if progress, is := fields["progress"].(map[string]any); is {
		it.Marker, place = true, progress
	}
	if err := it.Block.UnmarshalText(fmt.Append(nil, place["blockHash"])); err != nil {
		return Item{}, fmt.Errorf("blockHash: %w", err)
	}
	var number math.HexOrDecimal64
	if err := number.UnmarshalText(fmt.Append(nil, place["blockNumber"])); err != nil {
		return Item{}, fmt.Errorf("blockNumber: %w", err)
	}
	text, err := json.Marshal(fields)
	it.Number, it.text = uint64(number), unique.Make(string(text))
	return it, err
}

// Marker returns the progress marker for the end of a block.
func Marker(number uint64, hash common.Hash) Item {
	return NewItem(map[string]any{"progress": map[string]any{"blockNumber": hexutil.Uint64(number), "blockHash": hash}})
}

// Removal returns what is sent when the item's block is abandoned.
func (it Item) Removal() Item {
	fields := it.Fields()
	fields["removed"] = true
	logs, _ := fields["logs"].([]any)
	for _, log := range logs {
		log.(map[string]any)["removed"] = true
	}
	for _, key := range []string{"nonceUpdate", "balanceUpdate", "codeUpdate"} {
		if value, has := fields[key]; has {
			fields[key], fields["previous"] = fields["previous"], value
		}
	}
	contracts, _ := fields["storageUpdate"].(map[string]any)
	for _, slots := range contracts {
		for _, slot := range slots.(map[string]any) {
			slot := slot.(map[string]any)
			slot["value"], slot["previous"] = slot["previous"], slot["value"]
		}
	}
	return NewItem(fields)
}

// Removals returns what is sent to take back items: their removals, last first.
func Removals(items []Item) []Item {
	removals := make([]Item, len(items))
	for i, it := range items {
		removals[len(items)-1-i] = it.Removal()
	}
	return removals
}

// WithoutMarkers drops the progress markers, in place.
func WithoutMarkers(items []Item) []Item {
	return slices.DeleteFunc(items, func(it Item) bool { return it.Marker })
}

// Update is a decoded account update.
type Update struct {
	TransactionHash *common.Hash
	Cause           string
	Address         common.Address
	NonceUpdate     *hexutil.Uint64
	BalanceUpdate   *hexutil.U256
	CodeUpdate      *hexutil.Bytes
	Previous        string
	Destroyed       bool
	StorageUpdate   map[common.Address]map[common.Hash]SlotUpdate
}

// SlotUpdate is one slot of a storageUpdate.
type SlotUpdate struct {
	Preimages       []hexutil.Bytes `json:"preKeccak256StorageKey"`
	Offset          hexutil.Uint64
	Value, Previous common.Hash
}

// Update decodes the item as an account update.
func (it Item) Update() (u Update, err error) {
	err = json.Unmarshal([]byte(it.Text()), &u)
	return u, err
}

// Same fails the test unless got and want are the same items, cursors aside.
func Same(t testing.TB, got, want []Item) {
	t.Helper()
	for i := range max(len(got), len(want)) {
		switch {
		case i >= len(got):
			t.Fatalf("got %d items of %d; the next would be\n%s", i, len(want), want[i])
		case i >= len(want):
			t.Fatalf("got %d items, want %d; the next is\n%s", len(got), i, got[i])
		case got[i].text != want[i].text:
			t.Fatalf("item %d of %d:\n got %s\nwant %s", i, len(want), got[i], want[i])
		}
	}
}
