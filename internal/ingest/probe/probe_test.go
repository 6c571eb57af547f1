package probe

import (
	"bytes"
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ethereum/go-ethereum/params"

	"github.com/ethpush/ethpush/internal/chain"
	"github.com/ethpush/ethpush/internal/dev/contracts"
	"github.com/ethpush/ethpush/internal/dev/devnet"
	"github.com/ethpush/ethpush/internal/ingest/replay"
	"github.com/ethpush/ethpush/internal/ingest/trace"
	"github.com/ethpush/ethpush/internal/testkit"
	"github.com/ethpush/ethpush/internal/testkit/ingesttest"
	"github.com/ethpush/ethpush/internal/testkit/nodes"
	"github.com/ethpush/ethpush/internal/upstream"
)

func withoutTracers(names ...string) nodes.Fault {
	return nodes.Refuse(nil, "unsupported tracer type", names...)
}

func TestChoice(t *testing.T) {
	t.Parallel()
	// A mainnet node that has dropped its early history can't show its genesis.
	asMainnet := func(fault nodes.Fault) nodes.Fault {
		return func(x *nodes.Exchange) {
			for _, call := range x.Find("eth_getBlockByNumber") {
				if call.Param(0) == "0x0" {
					call.Fail(4444, "pruned history unavailable")
				}
			}
			fault(x)
		}
	}
	none, noDebug := func(*nodes.Exchange) {}, nodes.Without("debug_")
	forbidden := func(x *nodes.Exchange) {
		if len(x.Find("debug_traceBlockByHash"))+len(x.Find("debug_traceCall"))+len(x.Find("web3_clientVersion")) > 0 {
			x.Status = http.StatusForbidden
		}
	}
	topFrameOnly := func(x *nodes.Exchange) {
		withoutTracers(trace.KeccakTracer)(x)
		for _, call := range x.Find("debug_traceCall") {
			if bytes.Contains(call.Params, []byte(trace.ERC7562Tracer)) {
				call.Answer(`{"from": "0x0000000000000000000000000000000000000000", "keccak": []}`)
			}
		}
	}
	tests := []struct {
		name    string
		chainID int64
		fault   nodes.Fault
		genesis bool
		mode    string
		// source is empty where the mode can't work.
		source    string
		preimages bool
		says      string
	}{
		{"a development chain", 1337, none, false, "auto", "replay", true, "development rules"},
		{"one with no tracer", 1337, noDebug, false, "auto", "replay", true, "plain state reads"},
		{"one behind a gateway that forbids methods", 1337, forbidden, false, "auto", "replay", true, "plain state reads"},
		{"trace is asked for", 1337, none, false, "trace", "trace", true, trace.KeccakTracer},
		{"trace is asked for in vain", 1337, noDebug, false, "trace", "", false, "--http.api"},
		{"off is asked for", 1337, none, false, "off", "off", false, "--account-source off"},
		{"a mode that doesn't exist", 1337, none, false, "fast", "", false, "want auto, replay, trace or off"},
		{"no state reads", 1337, nodes.Without("eth_getBalance"), false, "auto", "off", false, "EIP-1898"},
		{"mainnet", 1, asMainnet(none), false, "auto", "replay", true, "mainnet's rules"},
		{"mainnet with no tracer", 1, asMainnet(noDebug), false, "auto", "off", false, "--account-source replay"},
		{"replay is asked for there", 1, asMainnet(noDebug), false, "replay", "replay", true, "mainnet's rules"},
		{"mainnet's ID on another chain", 1, none, false, "auto", "trace", true, "rules of chain 1 are unknown"},
		{"an unknown chain", 10, none, false, "auto", "trace", true, "--genesis"},
		{"with its genesis", 10, noDebug, true, "auto", "replay", true, "--genesis"},
		{"replay is asked for in vain", 10, none, false, "replay", "", false, "--genesis"},
		{"reth's tracers", 10, withoutTracers(trace.KeccakTracer), false, "auto", "trace", true, "and " + trace.ERC7562Tracer},
		{"a tracer that misses reverted frames", 10, topFrameOnly, false, "auto", "trace", false, "would add preimages"},
		{"no preimage tracer", 10, withoutTracers(trace.KeccakTracer, trace.ERC7562Tracer), false, "auto", "trace", false, "would add preimages"},
		{"no diff mode", 10, withoutTracers("diffMode"), false, "auto", "off", false, "unsupported tracer type"},
		{"an unknown chain with no tracer", 10, noDebug, false, "auto", "off", false, "--http.api"},
	}
	for _, chainID := range []int64{1, 10, 1337} {
		geth := testkit.NewChainWithID(t, chainID)
		proxy := nodes.NewProxy(t, geth.HTTPURL())
		client := ingesttest.Dial(t, upstream.Config{}, proxy.HTTPURL())
		// The head is genesis, then an empty block, then one with a transaction.
		for _, next := range [][]testkit.Tx{{}, {testkit.Invoke(0, testkit.Slots, contracts.Slots.Call("set", 1, 1))}, {}} {
			for _, test := range tests {
				if test.chainID != chainID {
					continue
				}
				proxy.SetFault(test.fault)
				var genesis *params.ChainConfig
				if test.genesis {
					genesis = geth.Rules()
				}
				choice, err := testkit.Must(Run(t.Context(), client, genesis)).Choose(test.mode)
				got := choice.Info
				if err != nil {
					got.Reason = err.Error()
				}
				want := chain.SourceInfo{Name: test.source, Preimages: test.preimages, SystemCalls: test.source == replay.Name, Reason: got.Reason}
				if got != want || !strings.Contains(got.Reason, test.says) {
					t.Errorf("%s, at block %d: got %+v, want %s, preimages %v, and %q", test.name, geth.Head().Number(), got, test.source, test.preimages, test.says)
				}
			}
			geth.Add(next...)
		}
	}
}

func TestGenesisOfAnotherChain(t *testing.T) {
	t.Parallel()
	_, err := Run(t.Context(), ingesttest.Dial(t, upstream.Config{}, testkit.NewChain(t, devnet.Config{}).HTTPURL()), params.HoodiChainConfig)
	if !errors.Is(err, ErrWrongGenesis) || !strings.Contains(err.Error(), "560048") || !strings.Contains(err.Error(), "1337") {
		t.Errorf("got %v, want an error with both chain IDs", err)
	}
}

func TestLoadGenesis(t *testing.T) {
	path := filepath.Join(t.TempDir(), "genesis.json")
	if _, err := LoadGenesis(path); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("a file that is absent: %v", err)
	}
	for text, want := range map[string]string{
		`{"config": {"chainId": 5, "homesteadBlock": 0}}`: "",
		`<html>`:         "is not a geth genesis file",
		`{"chainId": 5}`: `has no "config"`,
		`{"config": {}}`: `"chainId"`,
		`{"config": {"chainId": 5, "londonBlock": 0}}`: "unsupported fork ordering",
	} {
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		rules, err := LoadGenesis(path)
		if want == "" && (err != nil || rules.ChainID.Uint64() != 5) || want != "" && (err == nil || !strings.Contains(err.Error(), want)) {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
}
