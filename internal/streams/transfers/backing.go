package transfers

import (
	"math/big"

	"github.com/ethereum/go-ethereum/common"

	"github.com/ethpush/ethpush/internal/chain"
)

// backing is how well an ERC-20 log agrees with the token's storage, from the best to the worst. Zero is unknown.
type backing uint8

const (
	exact backing = iota + 1
	different
	none
)

var backingNames = [...]string{exact: "exact", different: "different", none: "none"}

type holding struct{ token, holder common.Address }

// side is what a transaction's logs, and its changes so far, say of a holding.
type side struct {
	net     big.Int
	backing backing
}

// setBacking sets that of one transaction's ERC-20 transfers, given its changes. It takes
// each slot once, so a transaction with many of both doesn't cost their product.
func setBacking(transfers []*transfer, changes []chain.Change) {
	sides, tokens := map[holding]*side{}, map[common.Address]bool{}
	sideOf := func(t *transfer, holder common.Address) *side {
		h := holding{t.token, holder}
		if sides[h] == nil {
			sides[h], tokens[t.token] = &side{backing: none}, true
		}
		return sides[h]
	}
	for _, t := range transfers {
		if t.Kind == chain.ERC20 {
			from, to, amount := &sideOf(t, t.From).net, &sideOf(t, t.To).net, t.Amount.ToBig()
			from.Sub(from, amount)
			to.Add(to, amount)
		}
	}
	for i := range changes {
		c := &changes[i]
		if len(c.Preimages) == 0 || !tokens[c.Address] {
			continue
		}
		change := new(big.Int).Sub(new(big.Int).SetBytes(c.Value), new(big.Int).SetBytes(c.Previous))
		for input := c.Preimages[len(c.Preimages)-1]; len(input) >= common.AddressLength; input = input[1:] {
			switch s := sides[holding{c.Address, common.Address(input)}]; {
			case s == nil:
			case s.net.Cmp(change) == 0:
				s.backing = exact
			default:
				s.backing = min(s.backing, different)
			}
		}
	}
	for _, t := range transfers {
		if t.Kind != chain.ERC20 {
			continue
		}
		t.backing = exact
		for _, holder := range []common.Address{t.From, t.To} {
			if s := sideOf(t, holder); holder != (common.Address{}) && s.net.Sign() != 0 {
				t.backing = max(t.backing, s.backing)
			}
		}
	}
}
