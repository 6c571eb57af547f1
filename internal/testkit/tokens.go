package testkit

import (
	"bytes"
	"fmt"
	"math/big"
	"slices"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"
	"github.com/ethereum/go-ethereum/core/types"
	"github.com/ethereum/go-ethereum/params"

	"github.com/ethpush/ethpush/internal/dev/contracts"
)

// LoggedTransfers reads a log by the ABIs of the compiled tokens. It leaves in those that move nothing.
func LoggedTransfers(log *types.Log, wrapped []common.Address) (list []Transfer) {
	add := func(kind string, from, to common.Hash, amount, id *big.Int) {
		list = append(list, Transfer{
			Kind: kind, From: new(common.BytesToAddress(from[:])), To: new(common.BytesToAddress(to[:])),
			Amount: (*hexutil.Big)(amount), TokenID: (*hexutil.Big)(id), Token: &log.Address, LogIndex: new(hexutil.Uint(log.Index)),
		})
	}
	var values []any
	is := func(contract *contracts.Contract, name string) bool {
		event := contract.ABI.Events[name]
		plain := event.Inputs.NonIndexed()
		if len(log.Topics) != 1+len(event.Inputs)-len(plain) || log.Topics[0] != event.ID {
			return false
		}
		var err error
		values, err = plain.UnpackValues(log.Data)
		return err == nil && (name == "TransferBatch" || len(log.Data) == 32*len(plain))
	}
	switch topics, wraps := log.Topics, slices.Contains(wrapped, log.Address); {
	case log.Address == params.SystemAddress:
	case is(contracts.Token, "Transfer"):
		add("erc20", topics[1], topics[2], values[0].(*big.Int), nil)
	case is(contracts.NFT, "Transfer"):
		add("erc721", topics[1], topics[2], common.Big1, topics[3].Big())
	case is(contracts.MultiToken, "TransferSingle"):
		add("erc1155", topics[2], topics[3], values[1].(*big.Int), values[0].(*big.Int))
	case is(contracts.MultiToken, "TransferBatch"):
		ids, amounts := values[0].([]*big.Int), values[1].([]*big.Int)
		for i := 0; i < len(ids) && len(ids) == len(amounts); i++ {
			add("erc1155", topics[2], topics[3], amounts[i], ids[i])
		}
	case wraps && is(contracts.WrappedEther, "Deposit"):
		add("erc20", common.Hash{}, topics[1], values[0].(*big.Int), nil)
	case wraps && is(contracts.WrappedEther, "Withdrawal"):
		add("erc20", topics[1], common.Hash{}, values[0].(*big.Int), nil)
	}
	return list
}

func (l *stepTransfers) addTokens(logs []*types.Log, wrapped []common.Address) {
	for i, log := range logs {
		for entry, t := range LoggedTransfers(log, wrapped) {
			l.add(t, fmt.Sprintf("%08x%08x", i, entry))
		}
	}
	nets := Sums[[2]common.Address]{}
	for _, t := range l.transfers {
		if t.Kind == "erc20" {
			t.EachSide(func(account common.Address, gain *big.Int) { nets.Add([2]common.Address{*t.Token, account}, gain) })
		}
	}
	for i, t := range l.transfers {
		if t.Kind == "erc20" {
			worse := max(l.backing(*t.Token, *t.From, nets), l.backing(*t.Token, *t.To, nets))
			l.transfers[i].Backing = []string{"exact", "different", "none"}[worse]
		}
	}
}

// backing returns 0 for exact, 1 for different and 2 for none.
func (l *stepTransfers) backing(token, holder common.Address, nets Sums[[2]common.Address]) int {
	net, rank := nets[[2]common.Address{token, holder}], 2
	if net == nil || holder == (common.Address{}) {
		return 0
	}
	for _, c := range l.slots {
		if c.account == token && len(c.inputs) > 0 && bytes.Contains(c.inputs[len(c.inputs)-1], holder[:]) {
			if rank = 1; new(big.Int).Sub(c.value.Big(), c.previous.Big()).Cmp(net) == 0 {
				return 0
			}
		}
	}
	return rank
}
