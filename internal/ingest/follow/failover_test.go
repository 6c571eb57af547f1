package follow

import (
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/ethereum/go-ethereum/core/types"

	"github.com/ethpush/ethpush/internal/dev/devnet"
	"github.com/ethpush/ethpush/internal/testkit"
	"github.com/ethpush/ethpush/internal/testkit/ingesttest"
	"github.com/ethpush/ethpush/internal/testkit/nodes"
)

// pair is two nodes of one chain, each behind a proxy, and a follower that prefers the first.
type pair struct {
	*rig
	first, second     *geth
	toFirst, toSecond *nodes.Proxy
	blocks            []*types.Block // both have these
}

func startPair(t *testing.T) *pair {
	t.Parallel()
	p := &pair{first: startGeth(t, publicChain), second: startGeth(t, publicChain)}
	p.blocks = p.first.mine(4, 1)
	p.second.copyFrom(p.blocks...)
	p.toFirst, p.toSecond = nodes.NewProxy(t, p.first.HTTPURL()), nodes.NewProxy(t, p.second.HTTPURL())
	p.rig = follow(t, p.toFirst.WSURL(), p.toSecond.HTTPURL())
	p.reach(ingesttest.Ref(p.blocks[3]))
	p.take()
	return p
}

func (p *pair) awaitActive(url string) {
	p.t.Helper()
	testkit.Eventually(p.t, url+" is active", func() bool { return p.client.Active().String() == url })
}

func TestFailoverToALaggingNodeAndBack(t *testing.T) {
	p := startPair(t)
	ahead := p.first.mine(3, 1)
	p.expect(ahead[2], ahead...)

	p.toFirst.SetOutage(true)
	p.awaitActive(p.toSecond.HTTPURL())
	awaitRound(t, p.toSecond)
	next := p.first.mine(1, 2)
	p.second.copyFrom(append(ahead, next...)...)
	p.expect(next[0], next...)

	p.toFirst.SetOutage(false)
	p.awaitActive(p.toFirst.WSURL())
	next = p.first.mine(1, 2)
	p.expect(next[0], next...)
}

func TestAStaleBranchIsNoReorg(t *testing.T) {
	testkit.SkipIfShort(t)
	p := startPair(t)
	stale := p.second.grow(p.second.Head(), 3, 2)
	ahead := p.first.mine(3, 1)
	p.expect(ahead[2], ahead...)

	// The second node is on our chain at first, and then takes another branch below and at our height.
	p.toFirst.SetOutage(true)
	p.awaitActive(p.toSecond.HTTPURL())
	awaitRound(t, p.toSecond)
	p.second.Move(stale[0])
	p.unready("is behind, at block 5")
	p.second.Move(stale[2])
	p.unready("is behind, at block 7")

	next := p.first.mine(1, 1)
	p.second.copyFrom(append(ahead, next...)...)
	p.expect(next[0], next...)

	// Having been at our head, it is followed when it leaves it.
	p.second.Move(stale[1])
	p.expect(stale[1], stale[:2]...)
}

func TestANodeThatStopsOrServesNoReceiptsIsLeft(t *testing.T) {
	t.Run("stops", func(t *testing.T) {
		p := startPair(t)
		next := p.second.mine(2, 1)
		p.expect(next[1], next...)
		p.first.copyFrom(next...)
		p.awaitActive(p.toFirst.WSURL())
	})
	t.Run("no receipts", func(t *testing.T) {
		p := startPair(t)
		p.toFirst.SetFault(nodes.Without("eth_getBlockReceipts", "eth_getTransactionReceipt"))
		next := p.first.mine(1, 1)
		p.second.copyFrom(next...)
		p.expect(next[0], next...)
	})
}

func TestTheActiveNodeDiesInTheMiddleOfABlock(t *testing.T) {
	p := startPair(t)
	p.toFirst.SetFault(func(x *nodes.Exchange) {
		editReceipts(func(list receiptList) receiptList { return list[:len(list)/2] })(x)
		if len(x.Find("eth_getTransactionReceipt")) > 0 {
			p.toFirst.SetOutage(true)
		}
	})
	next := p.first.mine(1, 10)
	p.awaitActive(p.toSecond.HTTPURL())
	p.second.copyFrom(next...)
	p.expect(next[0], next...)
	p.agree(p.second.client)
}

func TestHalfOfAllAnswersSpoiled(t *testing.T) {
	testkit.SkipIfShort(t)
	for seed, scheme := range []string{"ws", "http"} {
		t.Run(scheme, func(t *testing.T) {
			t.Parallel()
			g := startGeth(t, devnet.ChainID)
			g.mine(30, 2)
			p := nodes.NewProxy(t, g.HTTPURL())
			r := newRig(t, strings.Replace(p.HTTPURL(), "http", scheme, 1))
			p.SetFault(nodes.Chaos(uint64(seed), 0.5))
			r.start()
			r.reach(ingesttest.Ref(g.Head()))
			r.take()
			random := rand.New(rand.NewPCG(uint64(seed), 1))
			for range 12 {
				parent := g.Node.Chain().GetBlockByNumber(g.Head().NumberU64() - uint64(max(random.IntN(8)-4, 0)))
				branch := g.grow(parent, 1+random.IntN(4), 1+random.IntN(4))
				g.Move(branch[len(branch)-1])
				r.reach(ingesttest.Ref(g.Head()))
				w := r.take()
				for _, head := range w.heads {
					if w.resets > 0 || g.Node.Chain().GetCanonicalHash(head.Number) != head.Hash {
						t.Fatalf("the head went to %s, which isn't on the node's chain, or the journal was reset", head)
					}
				}
			}
			r.agree(g.client)
		})
	}
}
