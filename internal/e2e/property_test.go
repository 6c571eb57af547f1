package e2e

import (
	"errors"
	"flag"
	"fmt"
	"slices"
	"testing"

	"github.com/ethpush/ethpush/internal/testkit"
	"github.com/ethpush/ethpush/internal/testkit/guarantee"
	"github.com/ethpush/ethpush/internal/testkit/inprocess"
)

var (
	seed  = flag.Uint64("seed", 1, "the soak's seed, and the property test's first")
	seeds = flag.Uint64("seeds", 3, "how many seeds the property test tries")
)

// A seed fixes the tree, the head moves, the filters, the edits of a list, the disconnects and the
// restarts. How far each client has got at each moment is left to the scheduler.
func TestEveryCursorEverSentResumesToTheRightState(t *testing.T) {
	testkit.SkipIfShort(t)
	t.Parallel()
	for s := *seed; s < *seed+*seeds; s++ {
		t.Run(fmt.Sprint("seed ", s), func(t *testing.T) {
			t.Parallel()
			r := inprocess.NewRig(t)
			traffic := testkit.NewTraffic(r.Chain, s)
			traffic.MaxTxs = 3
			var clients []*guarantee.Client
			for i, q := range []testkit.Query{
				allUpdates, allTransfers, traffic.TransferQuery(), traffic.Query(), traffic.Query(), traffic.Query().ByLists(t, r.Addr),
			} {
				clients = append(clients, guarantee.Record(t, transport(i+int(s)), q, guarantee.At(r.Addr)))
			}
			list := guarantee.NewList(t, r.Addr, "deposits")
			listClients := recordList(t, list, int(s), guarantee.At(r.Addr))
			everyone := slices.Concat(clients, listClients)
			for range 14 {
				list.Churn(t, r.Addr, traffic)
				client := everyone[traffic.IntN(len(everyone))]
				switch traffic.IntN(8) {
				case 0:
					client.Stall()
				case 1:
					r.Stop()
					traffic.Move(4)
					r.Restart()
				default:
					client.Wake()
					client.DropAfter(traffic.IntN(8))
				}
				if traffic.Move(4); traffic.IntN(3) > 0 {
					r.Add() // above any head that the server may have been left on
					r.Sync()
				}
			}
			head := r.Follow(traffic.Branch(r.Head(), 4))
			for i, client := range clients {
				client.Wake()
				resumeEverywhere(t, r, transport(i+1), client.Verify(t, r.Oracle, head))
			}
			list.Verify(t, r.Addr, r.Chain, traffic, head, listClients...)
			testkit.OK(t, guarantee.Balanced(clients[1].History().Items, clients[0].History().Items))
		})
	}
}

// resumeEverywhere cuts a history after each item, and lets the server finish it from that item's cursor.
func resumeEverywhere(t *testing.T, r *inprocess.Rig, tr testkit.Transport, h guarantee.History) {
	t.Helper()
	checker, head, tried := guarantee.NewChecker(r.Oracle, h.Query), r.Head(), map[string]bool{}
	for i, it := range h.Items {
		if tried[it.Cursor] {
			continue
		}
		tried[it.Cursor] = true
		feed := tr.Open(t, r.Addr, h.Query.With("cursor", it.Cursor))
		cut := h
		cut.Items, cut.Resumes = slices.Concat(h.Items[:i+1], feed.Until(t, head)), []int{i + 1}
		feed.Close()
		// These hold each item to the node's, and so imply the state root. Working that out is slow, so only some do.
		err := errors.Join(checker.Resumable(cut), checker.Once(cut), checker.Ordered(cut), checker.Complete(cut))
		if err == nil && len(tried)%50 == 0 {
			err = checker.Exact(cut)
		}
		if err != nil {
			t.Fatalf("%s, from the cursor of item %d: %v", tr, i, err)
		}
	}
}
