package source_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/core/types"
	"github.com/ethereum/go-ethereum/core/vm"
	"github.com/ethereum/go-ethereum/core/vm/program"

	"github.com/ethpush/ethpush/internal/chain"
	"github.com/ethpush/ethpush/internal/dev/contracts"
	"github.com/ethpush/ethpush/internal/dev/devnet"
	"github.com/ethpush/ethpush/internal/ingest/query"
	"github.com/ethpush/ethpush/internal/ingest/source"
	"github.com/ethpush/ethpush/internal/testkit"
	"github.com/ethpush/ethpush/internal/testkit/nodes"
)

type object = map[string]any

// editTraces rewrites the answers of the tracer whose options mention marker.
func editTraces(marker string, edit func([]object) []object) nodes.Fault {
	return nodes.Edit("debug_traceBlockByHash", func(c *nodes.Call) {
		if bytes.Contains(c.Params, []byte(marker)) {
			c.EditList(edit)
		}
	})
}

// editDiff rewrites one transaction's diff.
func editDiff(tx int, edit func(pre, post object)) nodes.Fault {
	return editTraces("diffMode", func(list []object) []object {
		result := list[tx]["result"].(object)
		edit(result["pre"].(object), result["post"].(object))
		return list
	})
}

// editAccounts rewrites every account in every prestateTracer answer.
func editAccounts(edit func(object)) nodes.Fault {
	var visit func(accounts object)
	visit = func(accounts object) {
		for key, value := range accounts {
			if key == "pre" || key == "post" {
				visit(value.(object))
			} else {
				edit(value.(object))
			}
		}
	}
	return editTraces(query.PrestateTracer, func(list []object) []object {
		for _, item := range list {
			visit(item["result"].(object))
		}
		return list
	})
}

func editEach(edit func(object)) nodes.Fault {
	return editTraces("racer", func(list []object) []object {
		for _, item := range list {
			edit(item)
		}
		return list
	})
}

func editBlock(edit func(object)) nodes.Fault {
	return nodes.Edit("eth_getBlockByHash", func(c *nodes.Call) {
		var block object
		if json.Unmarshal(c.Result, &block) == nil {
			edit(block)
			c.Result = testkit.Must(json.Marshal(block))
		}
	})
}

func lower(address common.Address) string { return strings.ToLower(address.Hex()) }

// Whatever a node does to its answers, each source gives the right changes or an error.
func TestNodesQuirks(t *testing.T) {
	t.Parallel()
	geth := testkit.NewChain(t, devnet.Config{})
	other := common.Hash{1}
	geth.Add(slots("set", 1, 7), factory("create").Paying(5), delegate(testkit.Slots, contracts.Slots.Call("set", 3, 4)),
		testkit.Pay(0, mortalAt(other), 2))
	geth.Add(
		delegate(common.Address{}, nil),
		destroy,
		testkit.Invoke(0, testkit.Factory, contracts.Factory.Call("createAndDestroy", other, heir)),
		slots("set", 1, 0),
		layouts("setFlat", stranger, 1),
		testkit.Invoke(0, testkit.Forwarder, contracts.Forwarder.Call("pay", stranger)).Paying(1),
		testkit.Withdraw(heir, 1), testkit.Withdraw(stranger, 1))
	right := checkChain(t, geth.Node, nil)[2]
	proxy := nodes.NewProxy(t, geth.HTTPURL())
	probed := newSources(t, proxy.HTTPURL(), nil)
	request := probed.requestAt(t, 2)

	for name, test := range map[string]struct {
		fault nodes.Fault
		// The errors' texts, where the right changes can't be had.
		replayErr, traceErr string
	}{
		"a cleared delegation shows only the nonce": {fault: editDiff(0, func(_, post object) {
			post[lower(testkit.Addr(1))] = object{"nonce": 4, "balance": post[lower(testkit.Addr(1))].(object)["balance"]}
		})},
		"an older contract is shown deleted after Cancun": {fault: editDiff(1, func(_, post object) { delete(post, lower(mortal)) })},
		"a funded address that is created and destroyed is left out": {
			fault: editDiff(2, func(pre, _ object) { delete(pre, lower(mortalAt(other))) }),
		},
		"nonces are hex": {fault: editAccounts(func(account object) {
			if nonce, has := account["nonce"]; has {
				account["nonce"] = "0x" + fmt.Sprint(nonce) // none is over 9
			}
		})},
		"slots have no leading zeros": {fault: editAccounts(func(account object) {
			if storage, has := account["storage"].(object); has {
				short := object{}
				for slot, value := range storage {
					short["0x"+trimmed(slot)] = "0x" + trimmed(value.(string))
				}
				account["storage"] = short
			}
		})},
		"code has no hash": {fault: editAccounts(func(account object) { delete(account, "codeHash") })},
		"empty accounts are left out": {fault: editTraces("includeEmpty", func(list []object) []object {
			for _, item := range list {
				maps.DeleteFunc(item["result"].(object), func(_ string, account any) bool {
					return fmt.Sprint(account) == "map[balance:0x0]"
				})
			}
			return list
		})},
		"a prestate has a wrong value": {fault: editTraces("disableCode", func(list []object) []object {
			list[3]["result"].(object)[lower(testkit.Slots)].(object)["storage"] = object{"0x1": "0x0"}
			return list
		})},
		"prestates have the senders' balances wrong": {fault: editTraces("disableCode", func(list []object) []object {
			for i, sender := range []int{1, 0} {
				list[i]["result"].(object)[lower(testkit.Addr(sender))].(object)["balance"] = "0xffffffffffffffffff"
			}
			return list
		})},
		"traces are in another order": {fault: editTraces("racer", func(list []object) []object { slices.Reverse(list); return list })},
		"traces have no hashes":       {fault: editEach(func(item object) { delete(item, "txHash") })},
		"a trace too many": {fault: editTraces("racer", func(list []object) []object {
			return append([]object{{"txHash": other, "result": list[0]["result"]}}, list...)
		})},
		"a trace too few": {fault: editTraces("racer", func(list []object) []object { return list[1:] }), traceErr: "no trace of transaction"},
		"a trace too few, and no hashes": {traceErr: "1 traces without hashes for 6", fault: editTraces("racer", func(list []object) []object {
			return []object{{"result": list[0]["result"]}}
		})},
		"one trace twice":  {fault: editTraces("racer", func(list []object) []object { return append(list, list[0]) })},
		"no traces":        {fault: editTraces("racer", func(list []object) []object { return list[:0] }), traceErr: "no traces"},
		"results are {}":   {fault: editEach(func(item object) { item["result"] = object{} }), traceErr: "not a diff"},
		"results are null": {fault: editEach(func(item object) { item["result"] = nil }), traceErr: "no result"},
		"a diff is empty":  {fault: editDiff(3, func(pre, post object) { clear(pre); clear(post) }), traceErr: "is empty"},
		"the tracer fails": {
			fault:    editEach(func(item object) { delete(item, "result"); item["error"] = "execution timeout" }),
			traceErr: "execution timeout",
		},
		"the debug API goes": {fault: nodes.Without("debug_"), traceErr: "does not exist"},
		"balances are null":  {fault: nodes.Edit("eth_getBalance", func(c *nodes.Call) { c.Answer("null") }), replayErr: "null", traceErr: "null"},
		"the block is null": {
			fault:     nodes.Edit("eth_getBlockByHash", func(c *nodes.Call) { c.Answer("null") }),
			replayErr: source.ErrUnknownBlock.Error(), traceErr: source.ErrUnknownBlock.Error(),
		},
		"the block lacks a transaction": {
			fault:     editBlock(func(block object) { block["transactions"] = block["transactions"].([]any)[:5] }),
			replayErr: "5 transactions for 6 receipts", traceErr: "5 transactions for 6 receipts",
		},
		"the block lacks a withdrawal": {
			fault:     editBlock(func(block object) { block["withdrawals"] = block["withdrawals"].([]any)[:1] }),
			replayErr: "withdrawalsRoot", traceErr: "withdrawalsRoot",
		},
		"the block lacks all withdrawals": {
			fault:     editBlock(func(block object) { block["withdrawals"] = []any{} }),
			replayErr: "withdrawalsRoot", traceErr: "withdrawalsRoot",
		},
	} {
		t.Run(name, func(t *testing.T) {
			proxy.SetFault(test.fault)
			s := sourcesOn(probed.node, probed.report)
			check := func(name string, got *chain.Derived, err error, want []chain.Change, wantErr string) {
				switch {
				case err == nil && wantErr == "":
					sameChanges(t, name, got.Changes, want)
				case err == nil || wantErr == "" || !strings.Contains(err.Error(), wantErr):
					t.Errorf("%s: got error %v, want %q", name, err, wantErr)
				}
			}
			got, err := s.replay.Derive(t.Context(), request)
			check("replay", got, err, right.Changes, test.replayErr)
			got, err = s.trace.Derive(t.Context(), request)
			check("trace", got, err, traceable(right), test.traceErr)
		})
	}
}

func TestReplayMustReproduceTheReceipts(t *testing.T) {
	t.Parallel()
	geth := testkit.NewChain(t, devnet.Config{})
	geth.Add(slots("set", 1, 7))
	s := newSources(t, geth.HTTPURL(), geth.Rules())
	firstLog := func(receipt object) object { return receipt["logs"].([]any)[0].(object) }
	for _, test := range []struct {
		want string
		edit func(object)
	}{
		{"status 0", func(r object) { r["status"] = "0x0" }},
		{"used 1 gas", func(r object) { r["gasUsed"] = "0x1" }},
		{"gas price is 1,", func(r object) { r["effectiveGasPrice"] = "0x1" }},
		{"has 0 logs", func(r object) { r["logs"] = []any{} }},
		{"log 0 differs", func(r object) { firstLog(r)["data"] = "0x" }},
		{"log 0 differs", func(r object) { firstLog(r)["topics"] = []any{types.EmptyCodeHash} }},
		{"log 0 differs", func(r object) { firstLog(r)["address"] = stranger }},
	} {
		request := s.requestAt(t, 1)
		var receipt object
		if err := json.Unmarshal(request.Receipts[0].JSON, &receipt); err != nil {
			t.Fatal(err)
		}
		test.edit(receipt)
		request.Receipts[0] = testkit.Must(chain.ParseReceipt(testkit.Must(json.Marshal(receipt))))
		if _, err := s.replay.Derive(t.Context(), request); !errors.Is(err, source.ErrMismatch) || !strings.Contains(err.Error(), test.want) {
			t.Errorf("got %v, want a mismatch that says %q", err, test.want)
		}
	}
}

// Polygon has a receipt for its state sync, but no trace and at times no transaction.
func TestReceiptOfASystemCall(t *testing.T) {
	t.Parallel()
	geth := testkit.NewChain(t, devnet.Config{})
	geth.Add(slots("set", 1, 7))
	s := newSources(t, geth.HTTPURL(), nil)
	request := s.requestAt(t, 1)
	want := testkit.Must(s.trace.Derive(t.Context(), request))
	request.Receipts = append(request.Receipts, testkit.Must(chain.ParseReceipt(testkit.Must(json.Marshal(object{"transactionHash": common.Hash{1}, "gasUsed": "0x0"})))))
	sameChanges(t, "trace", testkit.Must(s.trace.Derive(t.Context(), request)).Changes, want.Changes)
	if _, err := s.replay.Derive(t.Context(), request); !errors.Is(err, source.ErrMismatch) {
		t.Errorf("replay cannot know what the call did, but gave error %v", err)
	}
}

// Without a tracer the cost is the depth of the reads, not their number.
func TestReadsWithoutATracerShareRoundTrips(t *testing.T) {
	t.Parallel()
	geth := testkit.NewChain(t, devnet.Config{NoDebug: true})
	geth.Add(slots("fill", 0, 100, 1))
	block := geth.Add(slots("fill", 0, 100, 2), slots("setBoth", testkit.OtherSlots, 0, 3))
	proxy := nodes.NewProxy(t, geth.HTTPURL())
	s := newSources(t, proxy.HTTPURL(), geth.Rules())
	request := s.requestAt(t, 2)
	proxy.TakeTraffic()
	checkRoot(t, geth.Node, block, testkit.Must(s.replay.Derive(t.Context(), request)))
	if trips := proxy.TakeTraffic().RoundTrips; trips > 5 {
		t.Errorf("took %d round trips, want at most 5", trips)
	}
}

// Each slot names the next, so guessing gains nothing and must give way to waiting.
func TestLinkedListWithoutATracer(t *testing.T) {
	t.Parallel()
	const length = 30
	genesis := testkit.Genesis(devnet.MainnetRules())
	list := types.Account{Balance: common.Big0, Storage: map[common.Hash]common.Hash{}}
	code := program.New().Push(0)
	for i := range byte(length) {
		list.Storage[common.Hash{31: i}] = common.Hash{31: i + 1}
		code.Op(vm.SLOAD)
	}
	list.Code = code.Push(0).Op(vm.SSTORE).Bytes()
	genesis.Alloc[stranger] = list
	geth := testkit.NewChain(t, devnet.Config{Genesis: genesis})
	geth.Add(testkit.Pay(0, stranger, 0))
	if got, want := summary(checkChain(t, geth.Node, nil)[1], stranger), []string{"tx0 slot 0 1>30"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

// A source that keeps failing on a healthy node asks it for less.
func TestRequestsAfterFailures(t *testing.T) {
	t.Parallel()
	geth := testkit.NewChain(t, devnet.Config{})
	geth.Add(layouts("setFlat", stranger, 1))
	proxy := nodes.NewProxy(t, geth.HTTPURL())
	s := newSources(t, proxy.HTTPURL(), nil)
	block, refused := s.requestAt(t, 1).Block, errors.New("refused")
	const tracedLacks = chain.SystemCalls
	for i, test := range []struct {
		source  source.Source
		request source.Request
		traces  int
		lacks   chain.Parts
	}{
		{s.replay, source.Request{Failures: 1, LastErr: refused, LastTry: true}, 1, 0},
		{s.replay, source.Request{Failures: 1, LastErr: source.ErrUnreachable}, 0, 0},
		{s.replay, source.Request{Failures: 2, LastErr: source.ErrUnreachable}, 1, 0},
		{s.trace, source.Request{Failures: 1}, 3, tracedLacks},
		{s.trace, source.Request{LastTry: true}, 2, tracedLacks | chain.Preimages},
		// The blocks after that one don't wait for their last try, until one gets its preimages.
		{s.trace, source.Request{Failures: 1}, 2, tracedLacks | chain.Preimages},
		{s.trace, source.Request{}, 3, tracedLacks},
		{s.trace, source.Request{Failures: 1}, 3, tracedLacks},
	} {
		proxy.TakeTraffic()
		test.request.Block = block
		lacks := testkit.Must(test.source.Derive(t.Context(), test.request)).Lacks
		if traces := proxy.TakeTraffic().Calls["debug_traceBlockByHash"]; traces != test.traces || lacks != test.lacks {
			t.Errorf("request %d took %d traces and lacks %b, want %d and %b", i, traces, lacks, test.traces, test.lacks)
		}
	}
}
