package clients

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/big"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"
	"github.com/ethereum/go-ethereum/core/types"
	"github.com/ethereum/go-ethereum/params"
	"github.com/holiman/uint256"

	"github.com/ethpush/ethpush/client"
	"github.com/ethpush/ethpush/internal/dev/devnet"
	"github.com/ethpush/ethpush/internal/testkit"
	"github.com/ethpush/ethpush/internal/testkit/nodes"
)

// waitJob asks a client to wait: by hash, by sender and nonce, or with both.
type waitJob struct {
	URLs  []string        `json:"urls"`
	Hash  *common.Hash    `json:"hash,omitempty"`
	From  *common.Address `json:"from,omitempty"`
	Nonce uint64          `json:"nonce"`
	Call  *client.Call    `json:"call,omitempty"`
	Depth uint64          `json:"depth,omitempty"`
}

func byHash(tx *types.Transaction) waitJob { return waitJob{Hash: new(tx.Hash())} }

func byNonce(account int, nonce uint64) waitJob {
	return waitJob{From: new(testkit.Addr(account)), Nonce: nonce}
}

func byBoth(tx *types.Transaction) waitJob {
	from := testkit.Must(types.Sender(types.LatestSigner(devnet.MainnetRules()), tx))
	return waitJob{Hash: new(tx.Hash()), From: &from, Nonce: tx.Nonce()}
}

func withCall(tx *types.Transaction) waitJob {
	j := byBoth(tx)
	j.Call = &client.Call{To: tx.To(), Value: tx.Value(), Data: tx.Data()}
	return j
}

func (j waitJob) atDepth(depth uint64) waitJob {
	j.Depth = depth
	return j
}

// ending is how a wait ended: "mined", "used", a reason, "not found", or an error's message.
type ending struct {
	How           string
	Tx, Block     common.Hash
	Authorization bool
}

func ends(how string, tx *types.Transaction, block testkit.Block) ending {
	return ending{How: how, Tx: tx.Hash(), Block: block.Hash()}
}

func (e ending) byAuthorization() ending {
	e.Authorization = true
	return e
}

func waitInGo(ctx context.Context, j waitJob) ending {
	c, finality := &client.Client{URLs: j.URLs, PollInterval: 20 * time.Millisecond}, client.Depth(j.Depth)
	how, use := "mined", new(client.NonceUse)
	var err error
	switch {
	case j.From == nil:
		use.Receipt, err = c.WaitForReceipt(ctx, *j.Hash, finality)
	case j.Hash != nil:
		use.Receipt, err = c.WaitForTransaction(ctx, client.Transaction{Hash: *j.Hash, From: *j.From, Nonce: j.Nonce, Call: j.Call}, finality)
	default:
		how = "used"
		use, err = c.WaitForNonce(ctx, *j.From, j.Nonce, finality)
	}
	if replaced, ok := errors.AsType[*client.ReplacedError](err); ok && use.Receipt == nil {
		how, use = string(replaced.Reason), &replaced.NonceUse
	} else if _, ok := errors.AsType[*client.NonceUsedError](err); ok {
		return ending{How: "not found"}
	} else if err != nil {
		return ending{How: err.Error()}
	}
	return ending{how, use.Receipt.TxHash, use.Receipt.BlockHash, use.Authorization}
}

// waitInNode returns a function that waits through wait.js at the URL.
func waitInNode(url string) func(context.Context, waitJob) ending {
	return func(ctx context.Context, j waitJob) (end ending) {
		request := testkit.Must(http.NewRequestWithContext(ctx, http.MethodPost, url, bytes.NewReader(testkit.Must(json.Marshal(j)))))
		request.Close = true
		reply, err := http.DefaultClient.Do(request)
		if err == nil {
			defer reply.Body.Close()
			err = json.NewDecoder(reply.Body).Decode(&end)
		}
		if err != nil {
			return ending{How: err.Error()}
		}
		return end
	}
}

// waitRig is a chain, and a server without an account source.
type waitRig struct {
	*testkit.Chain
	t      *testing.T
	server *testkit.Process
	script string // the URL of wait.js
	// prepare, if set, is given the proxy of each wait that starts, and returns URLs to try before it.
	prepare func(*nodes.Proxy) []string
	// fault, if set, makes a fault for each wait that starts.
	fault func() nodes.Fault
}

func (r *waitRig) serve(flags ...string) {
	r.server = testkit.Serve(r.t, r.WSURL(), append(flags, "--account-source", "off")...)
	testkit.AwaitHead(r.t, r.server.Addr, r.Head())
}

// send puts a transaction in the node's pool, where it may replace another.
func (r *waitRig) send(tx *types.Transaction) *types.Transaction {
	r.t.Helper()
	testkit.Result[common.Hash](r.t, r.server.Addr, "eth_sendRawTransaction", hexutil.Bytes(testkit.Must(tx.MarshalBinary())))
	return tx
}

// on makes a head of just these transactions, on any parent.
func (r *waitRig) on(parent testkit.Block, txs ...*types.Transaction) testkit.Block {
	r.t.Helper()
	block, err := r.Build(devnet.BlockSpec{Parent: parent, Txs: txs})
	testkit.OK(r.t, err)
	return r.Move(block)
}

func (r *waitRig) mine(txs ...*types.Transaction) testkit.Block { return r.on(r.Head(), txs...) }

// signed is tx at a nonce, with a price that goes up with bid.
func signed(tx testkit.Tx, nonce uint64, bid int64, auths ...types.SetCodeAuthorization) *types.Transaction {
	rules, price := devnet.MainnetRules(), big.NewInt(bid*10*params.GWei)
	var data types.TxData = &types.DynamicFeeTx{
		ChainID: rules.ChainID, Nonce: nonce, GasTipCap: price, GasFeeCap: price, Gas: 500_000, To: tx.To, Value: big.NewInt(tx.Value), Data: tx.Data,
	}
	if len(auths) > 0 {
		data = &types.SetCodeTx{
			ChainID: uint256.MustFromBig(rules.ChainID), Nonce: nonce, GasTipCap: uint256.MustFromBig(price), GasFeeCap: uint256.MustFromBig(price),
			Gas: 500_000, To: *tx.To, Value: uint256.NewInt(uint64(tx.Value)), Data: tx.Data, AuthList: auths,
		}
	}
	return types.MustSignNewTx(devnet.Accounts[tx.From].Key, types.LatestSigner(rules), data)
}

func authorization(account int, nonce, chainID uint64) types.SetCodeAuthorization {
	auth := types.SetCodeAuthorization{ChainID: *uint256.NewInt(chainID), Address: common.Address{0xde}, Nonce: nonce}
	return testkit.Must(types.SignSetCode(devnet.Accounts[account].Key, auth))
}

// runningWait is one client's wait, through a proxy of its own.
type runningWait struct {
	name  string
	calls testkit.Log // a line for each call that was answered: its method, parameters and result
	end   chan ending
}

// waits are the same wait in each client, over each transport.
type waits struct {
	t   *testing.T
	all []*runningWait
}

func (r *waitRig) wait(j waitJob) *waits {
	w := &waits{t: r.t}
	for language, wait := range map[string]func(context.Context, waitJob) ending{"Go": waitInGo, "TypeScript": waitInNode(r.script)} {
		for _, scheme := range []string{"ws", "http"} {
			w.all = append(w.all, r.startWait(language, scheme, wait, j))
		}
	}
	return w
}

// andViem adds viem's own wait, as an oracle.
func (r *waitRig) andViem(w *waits, j waitJob) *waits {
	w.all = append(w.all, r.startWait("viem", "http", waitInNode(r.script+"/viem"), j))
	return w
}

func (r *waitRig) startWait(language, scheme string, wait func(context.Context, waitJob) ending, j waitJob) *runningWait {
	w := &runningWait{name: language + " over " + scheme, end: make(chan ending, 1)}
	proxy, fault := nodes.NewProxy(r.t, "http://"+r.server.Addr), nodes.Fault(func(*nodes.Exchange) {})
	if r.fault != nil {
		fault = r.fault()
	}
	proxy.SetFault(func(x *nodes.Exchange) {
		fault(x)
		x.Forward()
		for _, call := range x.Calls {
			fmt.Fprintf(&w.calls, "%s %s %.40s%s\n", call.Method, call.Params, bytes.TrimSpace(call.Result), call.Error)
		}
	})
	if r.prepare != nil {
		j.URLs = r.prepare(proxy)
	}
	j.URLs = append(j.URLs, scheme+strings.TrimPrefix(proxy.HTTPURL(), "http"))
	ctx, cancel := context.WithCancel(testkit.Context(r.t))
	var running sync.WaitGroup
	running.Go(func() { w.end <- wait(ctx, j) })
	r.t.Cleanup(func() { cancel(); running.Wait() })
	return w
}

// count returns how many answered calls have all the parts in their line.
func (w *runningWait) count(parts ...string) (n int) {
	for line := range strings.Lines(w.calls.String()) {
		if !slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(line, part) }) {
			n++
		}
	}
	return n
}

// await returns once each wait has had n answers with all the parts. None may end before.
func (w *waits) await(n int, parts ...string) *waits {
	w.t.Helper()
	for _, one := range w.all {
		testkit.Await(w.t, func() error {
			if one.count(parts...) >= n {
				return nil
			}
			if len(one.end) > 0 {
				w.t.Fatalf("%s ended early, with %+v", one.name, <-one.end)
			}
			return fmt.Errorf("%s has yet to call %q, after\n%s", one.name, parts, one.calls.Tail())
		})
	}
	return w
}

// awaitShown returns once the node has shown each wait its transaction.
func (w *waits) awaitShown() *waits {
	w.t.Helper()
	return w.await(1, "eth_getTransactionByHash", "] {")
}

// awaitCheck returns once each wait has asked for the nonce at a block.
func (w *waits) awaitCheck(block testkit.Block) *waits {
	w.t.Helper()
	return w.await(1, "eth_getTransactionCount", block.Hash().Hex())
}

func (w *waits) expect(want ending) {
	w.t.Helper()
	for _, one := range w.all {
		if got := <-one.end; got != want {
			w.t.Errorf("%s ended with %+v, want %+v, after\n%s", one.name, got, want, one.calls.Tail())
		}
	}
}

func (w *waits) expectError(parts ...string) {
	w.t.Helper()
	for _, one := range w.all {
		testkit.Contains(w.t, (<-one.end).How, parts...)
	}
}

// failing returns a fault that fails the calls of a method.
func failing(method string, code int, message string) func() nodes.Fault {
	return func() nodes.Fault {
		return func(x *nodes.Exchange) {
			for _, call := range x.Find(method) {
				call.Fail(code, message)
			}
		}
	}
}
