package testkit

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"math/big"
	"slices"
	"strings"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"
	"github.com/ethereum/go-ethereum/params"
)

// Transfer is a decoded transfer.
type Transfer struct {
	ID               string          `json:"id"`
	TransactionHash  *common.Hash    `json:"transactionHash,omitempty"`
	TransactionIndex *hexutil.Uint   `json:"transactionIndex,omitempty"`
	Kind             string          `json:"kind"`
	From             *common.Address `json:"from"`
	To               *common.Address `json:"to"`
	Amount           *hexutil.Big    `json:"amount"`
	WithdrawalIndex  *hexutil.Uint64 `json:"withdrawalIndex,omitempty"`
	ValidatorIndex   *hexutil.Uint64 `json:"validatorIndex,omitempty"`
	Token            *common.Address `json:"token,omitempty"`
	LogIndex         *hexutil.Uint   `json:"logIndex,omitempty"`
	TokenID          *hexutil.Big    `json:"tokenId,omitempty"`
	Backing          string          `json:"backing,omitempty"`
}

// Transfer decodes the item as a transfer.
func (it Item) Transfer() (t Transfer, err error) {
	err = json.Unmarshal([]byte(it.Text()), &t)
	return t, err
}

func (t Transfer) movesSomething() bool {
	return t.Amount.ToInt().Sign() > 0 && (t.From == nil || t.To == nil || *t.From != *t.To)
}

// Frame is a frame of geth's callTracer.
type Frame struct {
	Type, Error string
	From, To    common.Address
	Value       hexutil.Big
	Calls       []Frame
}

// Transfers returns the transaction's and the internal ones of a top frame.
func (f Frame) Transfers() []Transfer { return f.transfers("transaction") }

func (f Frame) transfers(kind string) (list []Transfer) {
	if f.Error != "" {
		return nil
	}
	if own := (Transfer{Kind: kind, From: &f.From, To: &f.To, Amount: &f.Value}); own.movesSomething() && f.Type != "DELEGATECALL" && f.Type != "CALLCODE" {
		list = append(list, own)
	}
	for _, inner := range f.Calls {
		list = append(list, inner.transfers("internal")...)
	}
	return list
}

func (o *Oracle) transfers(q Query, block Block) (matches []map[string]any, err error) {
	all, err := o.blockTransfers.get(block.Hash(), func() ([]Transfer, error) { return o.listTransfers(block) })
	for _, t := range all {
		if !q.wantsTransfer(t) || o.Traced && t.Kind == "reward" {
			continue
		}
		fields := Must(decodeObject(Must(json.Marshal(t))))
		fields["blockHash"], fields["blockNumber"], fields["blockTimestamp"] = block.Hash(), hexutil.Uint64(block.NumberU64()), hexutil.Uint64(block.Time())
		matches = append(matches, fields)
	}
	return matches, err
}

func (o *Oracle) listTransfers(block Block) (all []Transfer, err error) {
	ctx, cancel := context.WithTimeout(context.Background(), Timeout)
	defer cancel()
	var traces []struct{ Result Frame }
	if len(block.Transactions()) > 0 {
		how := map[string]string{"tracer": "callTracer", "timeout": Timeout.String()}
		if err := Call(ctx, HTTP(o.NodeAddr()), &traces, "debug_traceBlockByHash", block.Hash(), how); err != nil {
			return nil, err
		}
	}
	steps, err := o.steps(block)
	receipts := o.node.Chain().GetReceiptsByHash(block.Hash())
	for _, s := range steps {
		list := &stepTransfers{step: s, block: block}
		switch s.cause {
		case "transaction":
			list.addCalls(traces[s.index].Result)
			list.addRest("adjustment")
			list.addTokens(receipts[s.index].Logs, o.Wrapped)
		case "withdrawal":
			list.addWithdrawals()
			list.addRest("adjustment")
		case "reward":
			list.addRest("reward")
		default:
			list.addRest("adjustment")
		}
		all = append(all, list.transfers...)
	}
	return all, err
}

// stepTransfers is one step's, in the making.
type stepTransfers struct {
	step
	block     Block
	transfers []Transfer
}

// add gives t the ID that every release must: clients store them. detail, in hex, tells it from the step's others of its kind.
func (l *stepTransfers) add(t Transfer, detail string) {
	if !t.movesSomething() {
		return
	}
	phase, index := map[string]int{"system": 1 + 3*l.index, "transaction": 2, "withdrawal": 3, "reward": 5}[l.cause], 0
	if l.cause == "transaction" {
		index, t.TransactionIndex, t.TransactionHash = l.index, new(hexutil.Uint(l.index)), new(l.block.Transactions()[l.index].Hash())
	}
	kind := cmp.Or(1+slices.Index([]string{"transaction", "internal", "fee", "tip", "withdrawal", "reward", "adjustment"}, t.Kind), 8)
	t.ID = fmt.Sprintf("%s%02x%08x%02x%s", l.block.Hash().Hex(), phase, index, kind, detail)
	for strings.HasSuffix(t.ID, "00") {
		t.ID = t.ID[:len(t.ID)-2]
	}
	l.transfers = append(l.transfers, t)
}

func (l *stepTransfers) addCalls(top Frame) {
	internal := 0
	for _, t := range top.Transfers() {
		if l.add(t, fmt.Sprintf("%08x", internal)); t.Kind == "internal" {
			internal++
		}
	}
	l.add(Transfer{Kind: "fee", From: &l.fees.sender, Amount: (*hexutil.Big)(&l.fees.paid)}, "")
	l.add(Transfer{Kind: "tip", To: &l.fees.recipient, Amount: (*hexutil.Big)(&l.fees.tip)}, "")
}

func (l *stepTransfers) addWithdrawals() {
	for i, w := range l.block.Withdrawals() {
		wei := new(big.Int).Mul(new(big.Int).SetUint64(w.Amount), big.NewInt(params.GWei))
		l.add(Transfer{
			Kind: "withdrawal", To: &w.Address, Amount: (*hexutil.Big)(wei),
			WithdrawalIndex: (*hexutil.Uint64)(&w.Index), ValidatorIndex: (*hexutil.Uint64)(&w.Validator),
		}, fmt.Sprintf("%08x", i))
	}
}

// addRest adds what the transfers so far leave of each change of balance.
func (l *stepTransfers) addRest(kind string) {
	rest := Sums[common.Address]{}
	for _, c := range l.fields {
		if c.key == "balanceUpdate" {
			rest.Add(c.account, new(big.Int).Sub(hexutil.MustDecodeBig(c.value), hexutil.MustDecodeBig(c.previous)))
		}
	}
	for _, t := range l.transfers {
		t.EachSide(func(account common.Address, gain *big.Int) { rest.Add(account, new(big.Int).Neg(gain)) })
	}
	for _, account := range slices.SortedFunc(maps.Keys(rest), common.Address.Cmp) {
		t := Transfer{Kind: kind, To: &account, Amount: (*hexutil.Big)(new(big.Int).Abs(rest[account]))}
		if rest[account].Sign() < 0 {
			t.From, t.To = t.To, nil
		}
		l.add(t, common.Bytes2Hex(account[:]))
	}
}

// EachSide visits the accounts of a transfer, with what it brings each.
func (t Transfer) EachSide(visit func(account common.Address, gain *big.Int)) {
	if t.From != nil {
		visit(*t.From, new(big.Int).Neg(t.Amount.ToInt()))
	}
	if t.To != nil {
		visit(*t.To, t.Amount.ToInt())
	}
}

// Sums holds those that aren't zero.
type Sums[K comparable] map[K]*big.Int

// Add adds to a sum.
func (s Sums[K]) Add(key K, term *big.Int) {
	if s[key] = new(big.Int).Add(cmp.Or(s[key], common.Big0), term); s[key].Sign() == 0 {
		delete(s, key)
	}
}
