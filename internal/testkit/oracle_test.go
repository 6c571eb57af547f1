package testkit

import (
	"slices"
	"strings"
	"testing"

	"github.com/ethereum/go-ethereum/params"

	"github.com/ethpush/ethpush/internal/dev/devnet"
)

// The oracle is held to the same standard as the server: the headers' state roots.
func TestOracleGivesTheStateRootsForwardsAndBack(t *testing.T) {
	for name, rules := range map[string]*params.ChainConfig{"mainnet": devnet.MainnetRules(), "amsterdam": devnet.AmsterdamRules()} {
		t.Run(name, func(t *testing.T) {
			chain := NewChain(t, devnet.Config{Genesis: Genesis(rules)})
			genesis := chain.Head()
			blocks := chain.Path(genesis, NewTraffic(chain, 1).Extend(80))
			mirror, err := chain.Mirror(genesis)
			OK(t, err)
			for _, block := range blocks {
				OK(t, mirror.Apply(chain.Want(Query{Stream: Updates}, block)...))
				OK(t, mirror.Check(block))
			}
			OK(t, mirror.Apply(Removals(chain.Want(Query{Stream: Updates}, blocks...))...))
			OK(t, mirror.Check(genesis))
		})
	}
}

func TestMirrorNoticesAnyLostUpdate(t *testing.T) {
	chain := NewChain(t, devnet.Config{})
	genesis := chain.Head()
	head := NewTraffic(chain, 2).Extend(6)
	updates := chain.Want(Query{Stream: Updates}, chain.Path(genesis, head)...)
	for lost := range updates {
		mirror, err := chain.Mirror(genesis)
		OK(t, err)
		if mirror.Apply(slices.Delete(slices.Clone(updates), lost, lost+1)...) == nil && mirror.Check(head) == nil {
			t.Errorf("the mirror didn't miss %s", updates[lost])
		}
	}
}

func TestParseItemRefusesARepeatedKey(t *testing.T) {
	_, err := ParseItem([]byte(`{"blockNumber":1,"blockHash":"0x` + strings.Repeat("0", 64) + `","removed":false,"removed":true}`))
	if err == nil || !strings.Contains(err.Error(), "repeated key") {
		t.Errorf("got %v", err)
	}
}
