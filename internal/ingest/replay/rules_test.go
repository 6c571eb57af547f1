package replay

import (
	"math/big"
	"testing"
	"time"

	"github.com/ethereum/go-ethereum/params"
)

func TestHoodiHasAmsterdam(t *testing.T) {
	t.Parallel()
	config := PublicRules(560048, params.HoodiGenesisHash).sets[0].config
	onDay := func(day int) bool {
		return config.IsAmsterdam(big.NewInt(1), uint64(time.Date(2026, time.December, day, 0, 0, 0, 0, time.UTC).Unix()))
	}
	if onDay(15) || !onDay(16) {
		t.Error("Hoodi's rules must turn to Amsterdam on 2026-12-15")
	}
}
