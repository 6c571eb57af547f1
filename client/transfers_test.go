package client_test

import (
	"math/big"
	"reflect"
	"testing"

	"github.com/ethereum/go-ethereum/common"

	"github.com/ethpush/ethpush/api"
	"github.com/ethpush/ethpush/client"
	"github.com/ethpush/ethpush/internal/dev/contracts"
	"github.com/ethpush/ethpush/internal/testkit"
	"github.com/ethpush/ethpush/internal/testkit/inprocess"
)

func TestTransfersAreTyped(t *testing.T) {
	t.Parallel()
	r := inprocess.NewRig(t)
	payer, payee := testkit.Addr(0), testkit.Addr(1)
	block := r.Extend(
		testkit.Pay(2, payee, 1), testkit.Invoke(0, testkit.OtherToken, contracts.Token.Call("mint", payee, 2)), // the filter leaves these out
		testkit.Pay(0, payee, 3), testkit.Invoke(0, testkit.Token, contracts.Token.Call("mint", payee, 4)), testkit.Withdraw(payer, 5))
	txs, withdrawal := block.Transactions(), block.Withdrawals()[0]
	want := []api.Transfer{
		{Kind: api.KindTransaction, From: &payer, To: &payee, Amount: big.NewInt(3), TxHash: txs[2].Hash(), TxIndex: 2},
		{Kind: api.KindERC20, From: &common.Address{}, To: &payee, Amount: big.NewInt(4), TxHash: txs[3].Hash(), TxIndex: 3,
			Token: &testkit.Token, LogIndex: 1, Backing: api.BackingExact},
		{Kind: api.KindWithdrawal, To: &payer, Amount: big.NewInt(5e9), WithdrawalIndex: withdrawal.Index, ValidatorIndex: withdrawal.Validator},
	}
	filter := client.TransferFilter{
		Between: []client.Parties{{From: payer, To: payee}}, From: []common.Address{{}}, To: []common.Address{payer}, Tokens: []common.Address{testkit.Token},
	}
	for _, scheme := range []string{"ws://", "http://"} {
		c, i := client.New(scheme+r.Addr), 0
		for got, err := range c.Transfers(testkit.Context(t), filter, client.Options{FromBlock: new(uint64(1))}) {
			testkit.OK(t, err)
			next := want[i]
			next.BlockHash, next.BlockNumber, next.BlockTime, next.ID, next.Cursor, next.Raw = block.Hash(), 1, block.Time(), got.ID, got.Cursor, got.Raw
			if !reflect.DeepEqual(*got, next) || got.ID == "" || got.Cursor == "" {
				t.Errorf("%s: transfer %d is %s", scheme, i, got.Raw)
			}
			if i++; i == len(want) {
				break
			}
		}
		// A list that came out empty must not widen the filter.
		for says, empty := range map[string]client.TransferFilter{"lists no address": {}, "tokens: the list is empty": {AllAddresses: true, Tokens: []common.Address{}}} {
			for _, err := range c.Transfers(testkit.Context(t), empty, client.Options{}) {
				testkit.Contains(t, err.Error(), says)
			}
		}
	}
}
