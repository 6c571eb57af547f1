package follow

import (
	"fmt"
	"strings"
	"testing"

	"github.com/ethereum/go-ethereum/common"

	"github.com/ethpush/ethpush/internal/chain"
	"github.com/ethpush/ethpush/internal/testkit"
	"github.com/ethpush/ethpush/internal/testkit/nodes"
)

func TestWhatCountsAsARepeat(t *testing.T) {
	receipt := func(index int, from byte, status, gas, price int) *chain.Receipt {
		return new(testkit.Must(chain.ParseReceipt(fmt.Appendf(nil,
			`{"transactionHash":%q,"transactionIndex":"%#x","from":%q,"status":"%#x","gasUsed":"%#x","effectiveGasPrice":"%#x"}`,
			common.Hash{1}.Hex(), index, common.Address{from}.Hex(), status, gas, price))))
	}
	for name, c := range map[string]struct {
		earlier, later *chain.Receipt
		want           bool
	}{
		"sent twice":                    {receipt(0, 1, 1, 21000, 7), receipt(1, 1, 1, 21000, 7), true},
		"turned down the second time":   {receipt(0, 1, 1, 21000, 7), receipt(1, 1, 0, 0, 7), true},
		"turned down the first time":    {receipt(0, 1, 0, 21000, 7), receipt(1, 1, 1, 21000, 7), false},
		"of two impersonated senders":   {receipt(0, 1, 1, 21000, 7), receipt(1, 2, 1, 21000, 7), false},
		"the chain's own, with no gas":  {receipt(0, 1, 1, 0, 7), receipt(1, 1, 1, 0, 7), false},
		"the chain's own, at no price":  {receipt(0, 1, 1, 21000, 0), receipt(1, 1, 1, 21000, 0), false},
		"the chain's own, listed twice": {receipt(0, 1, 1, 0, 0), receipt(0, 1, 1, 0, 0), true},
	} {
		if got := repeats(c.later, c.earlier); got != c.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}

func TestAReceiptFromAnAbandonedBlockIsNoRepeat(t *testing.T) {
	g, p, r := following(t, publicChain, 1)
	parent := g.Head()
	abandoned := g.mine(1, 1)
	r.expect(abandoned[0], abandoned...)
	branch := g.grow(parent, 1, 0)
	branch = append(branch, g.grow(branch[0], 1, 1)...)
	p.SetFault(func(x *nodes.Exchange) {
		x.Forward()
		for _, c := range x.Calls {
			if strings.Contains(c.Method, "Receipt") {
				c.Replace(branch[1].Hash().Hex(), abandoned[0].Hash().Hex())
				c.Replace(`"blockNumber":"0x3"`, `"blockNumber":"0x2"`)
			}
		}
	})
	g.Move(branch[1])
	r.unready("lacks 1 of its 1 receipts")
	p.SetFault(nil)
	r.expect(branch[1], branch...)
	r.agree(g.client)
}
