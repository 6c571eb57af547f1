package source_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"testing"

	"github.com/ethereum/go-ethereum/core"
	"github.com/ethereum/go-ethereum/core/types"
	"github.com/ethereum/go-ethereum/rlp"

	"github.com/ethpush/ethpush/internal/dev/devnet"
	"github.com/ethpush/ethpush/internal/ingest/probe"
	"github.com/ethpush/ethpush/internal/testkit"
	"github.com/ethpush/ethpush/internal/testkit/shareddata"
)

// serveChain starts a geth whose head is the last of blocks.
func serveChain(t *testing.T, genesis *core.Genesis, blocks []*types.Block) *devnet.Node {
	t.Helper()
	geth := testkit.NewChain(t, devnet.Config{Genesis: genesis})
	testkit.OK(t, geth.Insert(blocks...))
	geth.Move(blocks[len(blocks)-1])
	return geth.Node
}

func TestEveryForkFromHomesteadToOsaka(t *testing.T) {
	testkit.SkipIfShort(t)
	t.Parallel()
	if testkit.RanWithoutRaceDetector(t) {
		return
	}
	var genesis core.Genesis
	if err := json.Unmarshal(shareddata.Read(t, "conformance-chain", "genesis.json"), &genesis); err != nil {
		t.Fatal(err)
	}
	var blocks []*types.Block
	for stream := rlp.NewStream(bytes.NewReader(shareddata.Read(t, "conformance-chain", "chain.rlp")), 0); ; {
		block := new(types.Block)
		if err := stream.Decode(block); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			t.Fatal(err)
		}
		blocks = append(blocks, block)
	}
	rules := testkit.Must(probe.LoadGenesis(shareddata.Path(t, "conformance-chain", "genesis.json")))
	if checked := len(checkChain(t, serveChain(t, &genesis, blocks), rules)) - 1; checked != 54 {
		t.Errorf("checked %d blocks, want 54", checked)
	}
}
