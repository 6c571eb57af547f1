package e2e

import (
	"fmt"
	"slices"
	"testing"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"
	"github.com/go-faster/jx"

	"github.com/ethpush/ethpush/internal/app"
	"github.com/ethpush/ethpush/internal/dev/devnet"
	"github.com/ethpush/ethpush/internal/streams"
	"github.com/ethpush/ethpush/internal/testkit"
	"github.com/ethpush/ethpush/internal/testkit/inprocess"
)

// payments is a stream that the server knows nothing of: who sent a transaction to whom.
var payments = streams.New[payment](streams.Spec{ID: 200, Name: "payments", FilterMethod: "toy_newPaymentFilter", Params: 1}, paymentsDefinition{})

type paymentsDefinition struct{ streams.ByIndex[payment] }

type payment struct{ from, to common.Address }

type paymentsTo []common.Address

func (f paymentsTo) Match(p *payment, _ bool) bool { return slices.Contains(f, p.to) }

func (f paymentsTo) Keys(yield func(streams.Key)) {
	for _, to := range f {
		yield(streams.KeyOf(to))
	}
}

func (paymentsDefinition) ParseFilter(p *streams.Parser, params []*jx.Decoder) (streams.Filter[payment], error) {
	p.Request.Form.Set(streams.IncludeRemoved, true)
	var to paymentsTo
	_, err := p.ObjectWithOptions(params[0], streams.Named("filter"), []string{"to"}, func(at *streams.Path) (err error) {
		to, err = streams.ListOf(p, params[0], at, streams.Address)
		return err
	})
	if to == nil {
		return nil, err
	}
	return to, err
}

func (paymentsDefinition) Items(b streams.Block) (items []payment, _ error) {
	block, err := b.Journal.Block(b.Ref)
	if err != nil {
		return nil, err
	}
	for _, r := range block.Receipts {
		items = append(items, payment{r.From, r.To})
	}
	return items, nil
}

func (paymentsDefinition) Keys(p *payment, yield func(streams.Key)) { yield(streams.KeyOf(p.to)) }

func (paymentsDefinition) Cost(*payment) int { return 256 }

func (paymentsDefinition) Encode(items []*payment, n streams.Notification) []byte {
	return fmt.Appendf(nil, `{"blockHash":"%#x","blockNumber":"%#x","from":"%#x","to":"%#x"}`,
		n.Block.Hash, n.Block.Number, items[0].from, items[0].to)
}

func TestAStreamThatIsDefinedHereWorksLikeAnyOther(t *testing.T) {
	t.Parallel()
	r := inprocess.Serve(t, testkit.NewChain(t, devnet.Config{}), app.Config{Streams: []*streams.Stream{payments}})
	shop, other := common.Address{1}, common.Address{2}
	want := func(block testkit.Block, removed bool, payers ...int) (items []testkit.Item) {
		for _, payer := range payers {
			items = append(items, testkit.NewItem(map[string]any{
				"blockHash": block.Hash().Hex(), "blockNumber": hexutil.EncodeUint64(block.NumberU64()),
				"from": hexutil.Encode(testkit.Addr(payer).Bytes()), "to": hexutil.Encode(shop[:]), "removed": removed,
			}))
		}
		return items
	}
	open := func(key string, value any) []*testkit.Feed {
		filter := map[string]any{"to": shop, key: value}
		subscription, err := testkit.WebSocket.TryOpen(t, r.Addr, "payments", filter)
		testkit.OK(t, err)
		return []*testkit.Feed{subscription, {Conn: testkit.HTTP(r.Addr), ID: testkit.Result[string](t, r.Addr, "toy_newPaymentFilter", filter)}}
	}

	fork, feeds := r.Sync(), open("includeCursor", true)
	abandoned := r.Extend(testkit.Pay(0, shop, 1), testkit.Pay(1, other, 1), testkit.Pay(2, shop, 1))
	var cursors []string
	for _, feed := range feeds {
		cursors = append(cursors, feed.Expect(t, want(abandoned, false, 0, 2)...)[0].Cursor)
	}
	winner := r.Follow(r.On(fork, testkit.Pay(3, shop, 1)))
	for _, feed := range feeds {
		feed.Expect(t, slices.Concat(want(abandoned, true, 2, 0), want(winner, false, 3))...)
	}

	// The cursor of the first payment, from either, takes back that one alone; and the stored filter outlives a restart.
	r.Restart()
	for _, cursor := range cursors {
		for _, feed := range open("cursor", cursor) {
			feed.Expect(t, slices.Concat(want(abandoned, true, 0), want(winner, false, 3))...)
		}
	}
	feeds[1].Expect(t, want(r.Extend(testkit.Pay(4, shop, 1)), false, 4)...)

	_, err := testkit.WebSocket.TryOpen(t, r.Addr, testkit.Receipts, map[string]any{"cursor": cursors[0]})
	testkit.Contains(t, fmt.Sprint(err), "belongs to the payments stream")
}
