package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http/httptest"
	"path/filepath"
	"time"

	"github.com/ethereum/go-ethereum/common"

	"github.com/ethpush/ethpush/internal/testkit/mainnet"
	"github.com/ethpush/ethpush/internal/testkit/shareddata"
)

// million shows that a block's cost follows its matches. One real block arrives
// again and again, each time as a re-org to a twin, and is fetched and replayed afresh.
func (b *bench) million() {
	const number, sockets = 24628608, 10_000
	block, err := mainnet.Load(filepath.Join(shareddata.Dir(), "mainnet", fmt.Sprint(number, ".json.gz")))
	if err != nil {
		fmt.Printf("\nThe million subscriptions are left out. They need the public chain data in ../shared/data: %v\n", err)
		return
	}
	must(block.Trace("prestateTracer", []byte(`{"disableCode":true,"includeEmpty":true}`)))
	table(fmt.Sprintf("Address subscriptions over 10,000 sockets, on mainnet block %d", number),
		"Subscriptions", "Notifications a block", "CPU a block", "Last delivery", "Memory", "Quiet markers in all")
	var cpu []time.Duration
	for _, each := range []int{10, 100} {
		node := mainnet.NewNode(block)
		upstream := httptest.NewServer(node)
		node.SetHead(number - 1)
		server := b.serve("ws://"+upstream.Listener.Addr().String(), b.newDir(), "--start-block", fmt.Sprint(number-1))
		owners := parties(block)
		due := countDue(server, node, block, owners)
		wallets := connect(server.url(), sockets, clientsForm, func(socket int) (subscriptions [][]any) {
			for i := range each / 2 {
				address := addressOf(socket*each + i)
				if i == 0 && socket < len(owners) {
					address = owners[socket]
				}
				subscriptions = append(subscriptions, watching(address)...)
			}
			return subscriptions
		})
		b.profileDuring(server, fmt.Sprint("million ", each), func() {
			f := b.series(func(n int) func() []time.Duration {
				twin := block.Twin(fmt.Append(nil, n))
				return func() []time.Duration {
					return wallets.expect(twin.Hash().Hex(), func(socket int) int { return due[socket] }, func() { node.Reorg(twin) })
				}
			}, server.process)
			total := 0
			for _, n := range due {
				total += n
			}
			row(fmt.Sprint(each*sockets), fmt.Sprint(total), ms(f.cpu[0]), ms(f.last), mb(f.memory), fmt.Sprint(wallets.close().quiet))
			cpu = append(cpu, f.cpu[0])
		})
		stopAll()
		node.Close()
		upstream.Close()
	}
	fmt.Printf("\nTen times the subscriptions take %s the CPU.\n", times(cpu[1], cpu[0]))
}

// watching returns a wallet's two subscriptions. They take no removals, so that each twin is like a new block.
func watching(address common.Address) [][]any {
	list := []common.Address{address}
	return [][]any{
		{"transactionReceipts", map[string]any{"addresses": list, "includeRemoved": false}},
		{"accountUpdate", map[string]any{"preKeccak256StorageKey": list, "includeRemoved": false}},
	}
}

// parties returns the senders and the recipients of a block's transactions.
func parties(block *mainnet.Block) (addresses []common.Address) {
	seen := map[common.Address]bool{{}: true}
	for _, raw := range block.Receipts {
		var receipt struct{ From, To *common.Address }
		check(json.Unmarshal(raw, &receipt))
		for _, address := range []*common.Address{receipt.From, receipt.To} {
			if address != nil && !seen[*address] {
				seen[*address], addresses = true, append(addresses, *address)
			}
		}
	}
	return addresses
}

// countDue learns what each owner is due from HTTP filters, which match without the index.
func countDue(s *server, node *mainnet.Node, block *mainnet.Block, owners []common.Address) map[int]int {
	node.SetHead(block.NumberU64())
	await("the block's changes", func() bool {
		head := s.status().AccountUpdates.Head
		return head != nil && uint64(*head) == block.NumberU64()
	})
	due := map[int]int{}
	for i, owner := range owners {
		var requests [][]byte
		for j, method := range []string{"eth_newTransactionReceiptFilter", "eth_newStorageUpdateFilter"} {
			filter := watching(owner)[j][1].(map[string]any)
			filter["fromBlock"] = block.NumberU64()
			requests = append(requests, request(method, filter))
		}
		for _, id := range results(s.post(batch(requests)), len(requests)) {
			reply := s.post(request("eth_getFilterChanges", id))
			due[i] += bytes.Count(reply, receiptKey) + bytes.Count(reply, updateKey)
		}
	}
	return due
}
