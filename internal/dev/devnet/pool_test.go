package devnet_test

import (
	"cmp"
	"math/big"
	"reflect"
	"testing"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"
	"github.com/ethereum/go-ethereum/core/types"
	"github.com/ethereum/go-ethereum/crypto"
	"github.com/ethereum/go-ethereum/params"
	"github.com/ethereum/go-ethereum/rpc"
	"golang.org/x/sync/errgroup"

	"github.com/ethpush/ethpush/internal/dev/devnet"
	"github.com/ethpush/ethpush/internal/testkit"
)

// The calls of a batch follow each other so closely that geth's pool can't keep up by chance.

func TestEachSendTakesTheNextNonce(t *testing.T) {
	t.Parallel()
	const clients, each = 3, 40
	for _, blockTime := range []time.Duration{0, 20 * time.Millisecond} {
		_, c := start(t, devnet.Config{BlockTime: blockTime})
		payment := map[string]any{"from": devnet.Accounts[0].Address, "to": stranger, "value": "0x1", "gas": "0x5208"}
		var senders errgroup.Group
		for range clients {
			senders.Go(func() error {
				batch := make([]rpc.BatchElem, each)
				for i := range batch {
					batch[i] = rpc.BatchElem{Method: "eth_sendTransaction", Args: []any{payment}, Result: new(common.Hash)}
				}
				return callBatch(c.Client(), batch)
			})
		}
		testkit.OK(t, senders.Wait())
		await(t, "every payment", func() bool { return testkit.Must(c.BalanceAt(t.Context(), stranger, nil)).Int64() == clients*each })
	}
}

func TestThePendingNonceCountsARawTransactionAtOnce(t *testing.T) {
	t.Parallel()
	_, c := start(t, devnet.Config{BlockTime: time.Hour})
	var batch []rpc.BatchElem
	next := make([]hexutil.Uint64, 300)
	for nonce := range next {
		raw := testkit.Must(testkit.Must(testkit.Pay(0, stranger, 1).Sign(devnet.MainnetRules(), uint64(nonce))).MarshalBinary())
		batch = append(batch,
			rpc.BatchElem{Method: "eth_sendRawTransaction", Args: []any{hexutil.Bytes(raw)}, Result: new(common.Hash)},
			rpc.BatchElem{Method: "eth_getTransactionCount", Args: []any{testkit.Addr(0), "pending"}, Result: &next[nonce]})
	}
	testkit.OK(t, callBatch(c.Client(), batch))
	for nonce, got := range next {
		if int(got) != nonce+1 {
			t.Fatalf("after the transaction with nonce %d, the next is %d", nonce, got)
		}
	}
}

func TestFundsCanBeSpentOnceTheyAreMined(t *testing.T) {
	t.Parallel()
	node, c := start(t, devnet.Config{BlockTime: time.Hour})
	client := node.Attach()
	defer client.Close()
	for range 30 {
		key := testkit.Must(crypto.GenerateKey())
		tx := types.MustSignNewTx(key, types.LatestSigner(devnet.MainnetRules()), &types.LegacyTx{To: &stranger, Gas: params.TxGas, GasPrice: big.NewInt(params.GWei)})
		call[any](t, c, "dev_addWithdrawal", map[string]any{"address": crypto.PubkeyToAddress(key.PublicKey), "amount": params.TxGas})
		testkit.OK(t, callBatch(client, []rpc.BatchElem{
			{Method: "dev_mine", Result: new(any)},
			{Method: "eth_sendRawTransaction", Args: []any{hexutil.Bytes(testkit.Must(tx.MarshalBinary()))}, Result: new(common.Hash)},
		}))
	}
}

func TestASendFailsAsInGeth(t *testing.T) {
	t.Parallel()
	_, ours := start(t, devnet.Config{})
	_, geths := start(t, devnet.Config{Manual: true})
	from := devnet.Accounts[0].Address
	for _, c := range []struct {
		method string
		args   []any
	}{
		{"eth_sendTransaction", nil},
		{"eth_sendTransaction", []any{nil}},
		{"eth_sendTransaction", []any{map[string]any{"from": "0x12"}}},
		{"eth_sendTransaction", []any{map[string]any{"from": stranger}}},
		{"eth_sendTransaction", []any{map[string]any{"from": from, "input": "0x60016000fd"}}}, // reverts, with data
		{"eth_sendRawTransaction", []any{"0x02"}},
	} {
		got, want := ours.Client().Call(nil, c.method, c.args...), geths.Client().Call(nil, c.method, c.args...)
		if want == nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s %v: got %#v, want %#v", c.method, c.args, got, want)
		}
	}
}

func callBatch(c *rpc.Client, batch []rpc.BatchElem) error {
	err := c.BatchCall(batch)
	for _, call := range batch {
		err = cmp.Or(err, call.Error)
	}
	return err
}
