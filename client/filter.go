package client

import (
	"errors"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"
)

// ReceiptFilter selects receipts. A receipt matches if any entry of any field does.
//
// A filter with no entry is an error, so that a query that found no rows doesn't become
// a subscription to the whole chain. Set All for that.
type ReceiptFilter struct {
	// Addresses match a transaction's sender or recipient.
	Addresses []common.Address
	Matches   []Match
	TxHashes  []common.Hash
	// All selects every receipt, and goes with no other field.
	All bool
	// Lists name lists on the server, whose members match as Addresses do.
	Lists []string
}

// Match selects the receipts that have all of the fields that are set.
type Match struct {
	From *common.Address `json:"from,omitempty"`
	// To also matches the contract that a transaction created.
	To *common.Address `json:"to,omitempty"`
	// Topic matches an indexed argument of a log, such as a token's recipient.
	Topic *common.Address `json:"topic,omitempty"`

	// Each of these names a list, any of whose members will do, in place of the address above.
	FromList  string `json:"fromList,omitempty"`
	ToList    string `json:"toList,omitempty"`
	TopicList string `json:"topicList,omitempty"`
}

// Involving selects the transactions from or to the addresses, and those whose
// logs name one of them.
func Involving(addresses ...common.Address) ReceiptFilter {
	filter := ReceiptFilter{Addresses: addresses}
	for _, address := range addresses {
		filter.Matches = append(filter.Matches, Match{Topic: &address})
	}
	return filter
}

// InvolvingLists is Involving for the members of the named lists.
func InvolvingLists(names ...string) ReceiptFilter {
	filter := ReceiptFilter{Lists: names}
	for _, name := range names {
		filter.Matches = append(filter.Matches, Match{TopicList: name})
	}
	return filter
}

// AccountFilter selects account updates. Its selections add up, and it needs
// at least one. It also needs either AllAccounts, or some Accounts or AccountLists.
type AccountFilter struct {
	// Accounts are those whose own state changed: for storage, the contract.
	Accounts    []common.Address
	AllAccounts bool

	Nonce, Balance, Code bool
	// Storage selects every slot.
	Storage bool
	Slots   []common.Hash
	// Keys selects the slots that were hashed from one of these values, such as
	// a mapping's key. An address that is also in Accounts matches in every contract.
	// It misses a slot whose hash a compiler worked out ahead, as for a constant
	// key: name that one in Slots.
	Keys [][]byte

	// AccountLists and KeyLists name lists on the server, whose members add to Accounts and Keys.
	AccountLists, KeyLists []string
}

// Activity selects what happens to the addresses: their nonce, balance and code,
// and in any contract the slots that [AccountFilter.Keys] finds for them.
func Activity(addresses ...common.Address) AccountFilter {
	filter := AccountFilter{Accounts: addresses, Nonce: true, Balance: true, Code: true}
	for _, address := range addresses {
		filter.Keys = append(filter.Keys, address[:])
	}
	return filter
}

// ActivityOfLists is Activity for the members of the named lists.
func ActivityOfLists(names ...string) AccountFilter {
	return AccountFilter{AccountLists: names, KeyLists: names, Nonce: true, Balance: true, Code: true}
}

// streamRequest is what a filter asks of the server.
type streamRequest struct {
	stream    string // eth_subscribe's first parameter
	newFilter string // its own method for a filter to poll, if it has one: early servers lack ethpush_newFilter
	params    func(wireOptions) []any
}

const readMethod = "ethpush_read"

// encode is for the methods whose parameters are those of eth_subscribe.
func (r streamRequest) encode(method string, opts wireOptions) []byte {
	return encodeRequest(method, append([]any{r.stream}, r.params(opts)...)...)
}

func (r streamRequest) encodeNewFilter(opts wireOptions) []byte {
	if r.newFilter != "" {
		return encodeRequest(r.newFilter, r.params(opts)...)
	}
	return r.encode("ethpush_newFilter", opts)
}

type streamFilter interface {
	request() (streamRequest, error)
}

func (f ReceiptFilter) request() (streamRequest, error) {
	entries := withLists(f.Addresses, f.Lists)
	for _, match := range f.Matches {
		entry, err := match.wire()
		if err != nil {
			return streamRequest{}, err
		}
		entries = append(entries, entry)
	}
	switch listed := len(entries)+len(f.TxHashes) > 0; {
	case listed && f.All:
		return streamRequest{}, errors.New("the receipt filter has both All and a list: use one of them")
	case !listed && !f.All:
		return streamRequest{}, errors.New("the receipt filter lists nothing: add an address, a list or a hash, or set All")
	}
	return streamRequest{"transactionReceipts", "eth_newTransactionReceiptFilter", func(opts wireOptions) []any {
		return []any{struct {
			Addresses []any         `json:"addresses,omitempty"`
			TxHashes  []common.Hash `json:"transactionHashes,omitempty"`
			wireOptions
		}{entries, f.TxHashes, opts}}
	}}, nil
}

func (f AccountFilter) request() (streamRequest, error) {
	accounts := withLists(f.Accounts, f.AccountLists)
	switch listed := len(accounts) > 0; {
	case listed && f.AllAccounts:
		return streamRequest{}, errors.New("the account filter has both AllAccounts and some accounts: use one of them")
	case !listed && !f.AllAccounts:
		return streamRequest{}, errors.New("the account filter lists no account: add one, or set AllAccounts")
	case !f.Nonce && !f.Balance && !f.Code && !f.Storage && len(f.Slots)+len(f.Keys)+len(f.KeyLists) == 0:
		return streamRequest{}, errors.New("the account filter selects nothing: set Nonce, Balance, Code, Storage, Slots, Keys or KeyLists")
	}
	if f.AllAccounts {
		accounts = nil // null on the wire, where [] is an error
	}
	preimages := make([]hexutil.Bytes, len(f.Keys))
	for i, key := range f.Keys {
		preimages[i] = key
	}
	return streamRequest{"accountUpdate", "eth_newStorageUpdateFilter", func(opts wireOptions) []any {
		return []any{struct {
			Nonce   bool          `json:"nonce,omitempty"`
			Balance bool          `json:"balance,omitempty"`
			Code    bool          `json:"code,omitempty"`
			Storage bool          `json:"storage,omitempty"`
			Slots   []common.Hash `json:"storageSlots,omitempty"`
			Keys    []any         `json:"preKeccak256StorageKey,omitempty"`
			wireOptions
		}{f.Nonce, f.Balance, f.Code, f.Storage, f.Slots, withLists(preimages, f.KeyLists), opts}, accounts}
	}}, nil
}
