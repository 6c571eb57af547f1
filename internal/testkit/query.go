package testkit

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"
)

// Stream is a stream's name in eth_subscribe.
type Stream string

// The streams.
const (
	Receipts  Stream = "transactionReceipts"
	Updates   Stream = "accountUpdate"
	Transfers Stream = "transfers"
	Logs      Stream = "logs"
)

// Query is a subscription's parameters, and the protocol's matching rules
// written plainly. With only its Stream set, it asks for everything, with removals.
type Query struct {
	Stream Stream

	Addresses []Entry
	Hashes    []common.Hash

	Nonce, Balance, Code, Storage bool
	Slots                         []common.Hash
	Keys                          []hexutil.Bytes // preKeccak256StorageKey
	Accounts                      []common.Address

	// Transfers take Addresses too.
	Kinds  []string
	Tokens []common.Address

	// Loggers is the address key of logs.
	Loggers []common.Address

	// Lists has Params name a list wherever one of these addresses stands.
	Lists map[common.Address]string

	// NoRemoved turns includeRemoved off.
	NoRemoved bool
	// Timestamps turns includeTimestamp on.
	Timestamps bool
	// Options holds the keys that don't bear on matching, such as cursor and finality.
	Options map[string]any
}

// Entry is an entry of a receipt filter's addresses. Zero fields are left out.
type Entry struct {
	From  common.Address `json:"from,omitzero"`
	To    common.Address `json:"to,omitzero"`
	Topic common.Address `json:"topic,omitzero"`
}

// With returns q with one more option.
func (q Query) With(key string, value any) Query {
	options := map[string]any{}
	maps.Copy(options, q.Options)
	options[key] = value
	q.Options = options
	return q
}

// Params returns the parameters of q's HTTP filter, which follow the stream's name in eth_subscribe.
func (q Query) Params() []any {
	keys := map[string]any{"includeRemoved": !q.NoRemoved}
	set := func(key string, value any, given bool) {
		if given {
			keys[key] = value
		}
	}
	set("addresses", q.Addresses, len(q.Addresses) > 0)
	set("transactionHashes", q.Hashes, len(q.Hashes) > 0)
	set("nonce", true, q.Nonce)
	set("balance", true, q.Balance)
	set("code", true, q.Code)
	set("storage", true, q.Storage)
	set("storageSlots", q.Slots, len(q.Slots) > 0)
	set("preKeccak256StorageKey", q.Keys, len(q.Keys) > 0)
	set("kinds", q.Kinds, len(q.Kinds) > 0)
	set("tokens", q.Tokens, len(q.Tokens) > 0)
	set("address", q.Loggers, len(q.Loggers) > 0)
	set("includeTimestamp", true, q.Timestamps)
	maps.Copy(keys, q.Options)
	if len(q.Accounts) > 0 {
		return q.nameLists([]any{keys, q.Accounts})
	}
	return q.nameLists([]any{keys})
}

func (q Query) String() string {
	params, _ := json.Marshal(q.Params()) // they are sent as JSON
	return fmt.Sprintf("%s %s", q.Stream, params)
}

// WholeState says whether q selects every change of every account.
func (q Query) WholeState() bool {
	return q.Stream == Updates && len(q.Accounts) == 0 && (q.noSelector() || q.Nonce && q.Balance && q.Code && q.Storage)
}

func (q Query) noSelector() bool {
	return !q.Nonce && !q.Balance && !q.Code && !q.Storage && len(q.Slots)+len(q.Keys) == 0
}

// wantsReceipt takes one of geth's receipts, decoded. Its hex is in lower case.
func (q Query) wantsReceipt(receipt map[string]any) bool {
	is := func(value any, want []byte) bool { return value == hexutil.Encode(want) }
	to := cmp.Or(receipt["to"], receipt["contractAddress"])
	var topics []any
	for _, log := range receipt["logs"].([]any) {
		topics = append(topics, log.(map[string]any)["topics"].([]any)...)
	}
	named := func(hash common.Hash) bool { return is(receipt["transactionHash"], hash[:]) }
	fits := func(e Entry) bool {
		var none common.Address
		return (e.From == none || is(receipt["from"], e.From[:])) && (e.To == none || is(to, e.To[:])) &&
			(e.Topic == none || slices.Contains(topics, any(common.BytesToHash(e.Topic[:]).Hex())))
	}
	return len(q.Addresses)+len(q.Hashes) == 0 || slices.ContainsFunc(q.Hashes, named) || slices.ContainsFunc(q.Addresses, fits)
}

func (q Query) wantsLog(log map[string]any) bool {
	return len(q.Loggers) == 0 || slices.Contains(q.Loggers, common.HexToAddress(log["address"].(string)))
}

func (q Query) wantsTransfer(t Transfer) bool {
	is := func(party *common.Address, want common.Address) bool {
		return want == common.Address{} || party != nil && *party == want
	}
	fits := func(e Entry) bool { return is(t.From, e.From) && is(t.To, e.To) }
	return (len(q.Addresses) == 0 || slices.ContainsFunc(q.Addresses, fits)) && (len(q.Kinds) == 0 || slices.Contains(q.Kinds, t.Kind)) &&
		(len(q.Tokens) == 0 || t.Token == nil || slices.Contains(q.Tokens, *t.Token))
}

func (q Query) watches(account common.Address) bool {
	return len(q.Accounts) == 0 || slices.Contains(q.Accounts, account)
}

func (q Query) wantsField(c fieldChange) bool {
	selected := map[string]bool{"nonceUpdate": q.Nonce, "balanceUpdate": q.Balance, "codeUpdate": q.Code}[c.key]
	return q.watches(c.account) && (selected || q.noSelector() || c.destroyed && (q.Storage || len(q.Slots) > 0))
}

func (q Query) wantsSlot(c slotChange) bool {
	if q.watches(c.account) && (q.Storage || q.noSelector() || slices.Contains(q.Slots, c.slot)) {
		return true
	}
	for _, key := range q.Keys {
		everywhere := len(key) == common.AddressLength && slices.Contains(q.Accounts, common.Address(key))
		if (everywhere || q.watches(c.account)) && slices.ContainsFunc(c.inputs, func(input hexutil.Bytes) bool { return keyIn(key, input) }) {
			return true
		}
	}
	return false
}

func keyIn(key, input []byte) bool {
	switch len(key) {
	case common.AddressLength:
		return bytes.Contains(input, key)
	case common.HashLength:
		return slices.Contains(words(input), common.Hash(key))
	}
	return bytes.Equal(key, input)
}

func words(input []byte) (aligned []common.Hash) {
	for ; len(input) >= common.HashLength; input = input[common.HashLength:] {
		aligned = append(aligned, common.Hash(input))
	}
	return aligned
}
