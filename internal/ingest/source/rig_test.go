package source_test

import (
	"bytes"
	"fmt"
	"math/big"
	"strings"
	"testing"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/core/state"
	"github.com/ethereum/go-ethereum/core/tracing"
	"github.com/ethereum/go-ethereum/core/types"
	"github.com/ethereum/go-ethereum/params"
	"github.com/holiman/uint256"

	"github.com/ethpush/ethpush/internal/chain"
	"github.com/ethpush/ethpush/internal/dev/devnet"
	"github.com/ethpush/ethpush/internal/ingest/follow"
	"github.com/ethpush/ethpush/internal/ingest/probe"
	"github.com/ethpush/ethpush/internal/ingest/query"
	"github.com/ethpush/ethpush/internal/ingest/replay"
	"github.com/ethpush/ethpush/internal/ingest/source"
	"github.com/ethpush/ethpush/internal/ingest/trace"
	"github.com/ethpush/ethpush/internal/testkit"
	"github.com/ethpush/ethpush/internal/testkit/ingesttest"
	"github.com/ethpush/ethpush/internal/upstream"
)

func TestMain(m *testing.M) { testkit.Main(m) }

// sources are each of the sources on one node, with what the probe found there.
type sources struct {
	node   query.Node
	report *probe.Report
	replay *replay.Source
	// untraced is replay without the node's tracer.
	untraced *replay.Source
	trace    *trace.Source
}

func newSources(t testing.TB, url string, genesis *params.ChainConfig) *sources {
	t.Helper()
	client := ingesttest.Dial(t, upstream.Config{}, url)
	return sourcesOn(query.Node{Client: client}, testkit.Must(probe.Run(t.Context(), client, genesis)))
}

func sourcesOn(node query.Node, report *probe.Report) *sources {
	return &sources{
		node: node, report: report,
		replay:   replay.New(node, replay.Config{Rules: report.Rules, Tracer: report.Tracer, SpareTracer: report.DevNode}),
		untraced: replay.New(node, replay.Config{Rules: report.Rules}),
		trace:    trace.New(node, trace.Config{PreimageTracer: report.PreimageTracer, CallTracer: report.CallTracer, KnownRules: report.Rules != nil}),
	}
}

// requestAt fetches a canonical block as the follower does.
func (s *sources) requestAt(t testing.TB, number uint64) source.Request {
	t.Helper()
	block, _, err := follow.Fetch(t.Context(), s.node.Client, number)
	testkit.OK(t, err)
	return source.Request{Block: block}
}

// apply makes changes to a state, in which each must find its previous value.
func apply(t *testing.T, db *state.StateDB, changes *chain.Derived) {
	t.Helper()
	for _, c := range changes.Changes {
		var previous []byte
		switch c.Field {
		case chain.Nonce:
			previous = uint256.NewInt(db.GetNonce(c.Address)).Bytes()
			db.SetNonce(c.Address, new(big.Int).SetBytes(c.Value).Uint64(), tracing.NonceChangeUnspecified)
		case chain.Balance:
			previous = db.GetBalance(c.Address).Bytes()
			db.SetBalance(c.Address, new(uint256.Int).SetBytes(c.Value), tracing.BalanceChangeUnspecified)
		case chain.Code:
			previous = db.GetCode(c.Address)
			db.SetCode(c.Address, c.Value, tracing.CodeChangeUnspecified)
		case chain.Storage:
			previous = db.SetState(c.Address, c.Slot, common.Hash(c.Value)).Bytes()
		}
		if !bytes.Equal(previous, c.Previous) || bytes.Equal(c.Previous, c.Value) {
			t.Errorf("%s, but the value was %x", describe(c), previous)
		}
		if c.Destroyed {
			db.SelfDestruct(c.Address)
			db.Finalise(params.Rules{})
		}
	}
}

// checkRoot applies changes to geth's own state of the block's parent. The result must have the header's root.
func checkRoot(t *testing.T, geth *devnet.Node, block *types.Block, changes *chain.Derived) {
	t.Helper()
	stateAt := func(h *types.Header) *state.StateDB {
		return testkit.Must(geth.Chain().StateAt(h.Root, h.Number, h.Time))
	}
	db, after := stateAt(geth.Chain().GetHeaderByHash(block.ParentHash())), stateAt(block.Header())
	apply(t, db, changes)
	// Changes don't say whether an empty account exists.
	empty := append(params.DAODrainList(), block.Coinbase(), stranger)
	for _, tx := range block.Transactions() {
		if tx.To() != nil {
			empty = append(empty, *tx.To())
		}
	}
	for _, receipt := range geth.Chain().GetReceiptsByHash(block.Hash()) {
		empty = append(empty, receipt.ContractAddress)
	}
	for _, c := range changes.Changes {
		empty = append(empty, c.Address)
	}
	for _, address := range empty {
		if !after.Exist(address) && db.Empty(address) {
			db.SelfDestruct(address)
		} else if after.Exist(address) && !db.Exist(address) {
			db.CreateAccount(address)
		}
	}
	if root := db.IntermediateRoot(params.Rules{}); root != block.Root() {
		t.Errorf("block %d: the changes give root %s, want %s:\n%.2000s", block.Number(), root, block.Root(), describeAll(changes.Changes))
	}
}

func describe(c chain.Change) string {
	text := fmt.Sprintf("%s %d %x %s %x -> %x", c.Phase.Cause(), c.TxIndex, c.Address,
		[]string{"", "nonce", "balance", "code", "slot"}[c.Field], c.Previous, c.Value)
	if c.Field == chain.Storage {
		text += fmt.Sprintf(" at %x from %x + %d", c.Slot, c.Preimages, c.Offset)
	}
	if c.Destroyed {
		text += " destroyed"
	}
	return text + fmt.Sprintf(" tx %x", c.TxHash[:4])
}

func describeAll(changes []chain.Change) string {
	var lines strings.Builder
	for _, c := range changes {
		lines.WriteString(describe(c) + "\n")
	}
	return lines.String()
}

// traceable keeps the changes that the trace source can see.
func traceable(changes *chain.Derived) (kept []chain.Change) {
	for _, c := range changes.Changes {
		if c.Phase == chain.Transaction || c.Phase == chain.Withdrawals {
			kept = append(kept, c)
		}
	}
	return kept
}

// sameChanges reports the changes that only one of two lists has.
func sameChanges(t *testing.T, what string, got, want []chain.Change) {
	t.Helper()
	gotText, wantText := describeAll(got), describeAll(want)
	if gotText == wantText {
		return
	}
	t.Errorf("%s: the changes differ", what)
	for line := range strings.Lines(gotText) {
		if !strings.Contains(wantText, line) {
			t.Errorf("  extra:   %.500s", line)
		}
	}
	for line := range strings.Lines(wantText) {
		if !strings.Contains(gotText, line) {
			t.Errorf("  lacking: %.500s", line)
		}
	}
}

// checkChain replays each of geth's blocks with and without the tracer, and
// traces it. It returns the replays' changes, by block number.
func checkChain(t *testing.T, geth *devnet.Node, genesis *params.ChainConfig) []*chain.Derived {
	t.Helper()
	s := newSources(t, geth.HTTPURL(), genesis)
	all := []*chain.Derived{nil}
	for number := uint64(1); number <= geth.Head().NumberU64(); number++ {
		request := s.requestAt(t, number)
		replayed, err := s.replay.Derive(t.Context(), request)
		if err != nil {
			t.Fatalf("replay of block %d: %v", number, err)
		}
		checkRoot(t, geth, geth.Chain().GetBlockByNumber(number), replayed)
		all = append(all, replayed)

		traced, err := s.trace.Derive(t.Context(), request)
		if err != nil {
			t.Fatalf("trace of block %d: %v", number, err)
		}
		sameChanges(t, fmt.Sprintf("trace of block %d", number), traced.Changes, traceable(replayed))
		sameTransfers(t, traced, replayed)
		var tracedLacks chain.Parts
		header := geth.Chain().GetHeaderByNumber(number)
		if header.ParentBeaconRoot != nil {
			tracedLacks = chain.SystemCalls
		}
		if header.Difficulty.Sign() > 0 {
			tracedLacks |= chain.MiningRewards
		}
		if replayed.Lacks != 0 || traced.Lacks != tracedLacks {
			t.Errorf("block %d lacks %b from replay and %b from trace", number, replayed.Lacks, traced.Lacks)
		}

		untraced, err := s.untraced.Derive(t.Context(), request)
		if err != nil {
			t.Fatalf("replay of block %d without a tracer: %v", number, err)
		}
		sameChanges(t, fmt.Sprintf("block %d without a tracer", number), untraced.Changes, replayed.Changes)
	}
	return all
}
