package main

import (
	"fmt"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/crypto"
)

// scenario is a fan-out workload.
type scenario struct {
	name, about string
	sockets     int
	// filters returns a socket's filters, each for a subscription of its own.
	filters func(socket int) []map[string]any
	due     func(block, socket int) int
}

func firehose() scenario {
	return scenario{
		name: "Firehose", about: "200 sockets, every receipt", sockets: 200,
		filters: func(int) []map[string]any { return []map[string]any{{}} },
		due:     func(int, int) int { return receiptsPerBlock },
	}
}

// wallets gives each transaction to the socket of its recipient, and fills the
// sockets' twenty subscriptions with hashes that never come.
func wallets(chain *sampleChain) scenario {
	const each = 20
	hashes := make([][]common.Hash, recipients)
	for i, block := range chain.Blocks {
		for j, tx := range block.Txs {
			hashes[recipient(i+1, j)] = append(hashes[recipient(i+1, j)], tx)
		}
	}
	return scenario{
		name: "Wallets", about: "5,000 sockets with 20 hash filters each, 200 of which match a block", sockets: recipients,
		filters: func(socket int) (filters []map[string]any) {
			for i := range each {
				hash := crypto.Keccak256Hash(fmt.Append(nil, socket, i))
				if i < len(hashes[socket]) {
					hash = hashes[socket][i]
				}
				filters = append(filters, map[string]any{"transactionHashes": []common.Hash{hash}})
			}
			return filters
		},
		due: paidIn,
	}
}

// paidIn returns how many of a block's transactions pay that recipient.
func paidIn(block, who int) int {
	if (who-recipient(block, 0)+recipients)%recipients < receiptsPerBlock {
		return 1
	}
	return 0
}

func (s scenario) connect(url string, f form) *clients {
	return connect(url, s.sockets, f, func(socket int) (subscriptions [][]any) {
		for _, filter := range s.filters(socket) {
			subscriptions = append(subscriptions, []any{"transactionReceipts", filter})
		}
		return subscriptions
	})
}

const (
	gethRow      = "geth"
	ethpushRow   = "ethpush"
	tlsRow       = "ethpush, over TLS"
	nodesFormRow = "ethpush, in the nodes' form"
	bareRow      = "bare writes"
)

// comparison is one scenario's runs, by row.
type comparison struct {
	scenario
	rows map[string][]figures
}

func (b *bench) fanOut() {
	var complete []comparison
	for _, s := range []scenario{firehose(), wallets(b.sample())} {
		names := b.chosen(s.name, gethRow, ethpushRow, tlsRow, nodesFormRow, bareRow)
		if len(names) == 0 {
			continue
		}
		rows := b.inRounds(names, func(name string) figures { return b.runRow(s, name) })
		b.tableOfRuns(s.name+": "+s.about, "Server", names, rows, cpuPerBlock, medianDelivery, lastDelivery, residentMemory, ownMemory)
		geth, ours, bare := rows[gethRow], rows[ethpushRow], rows[bareRow]
		if ours == nil {
			continue
		}
		ratioRow("geth ÷ ethpush", geth, ours, cpuPerBlock, medianDelivery, lastDelivery, residentMemory, ownMemory)
		ratioRow("ethpush ÷ bare writes", ours, bare, cpuPerBlock, medianDelivery, lastDelivery)
		fmt.Printf("\nThe node spends %s a block on feeding ethpush. Markers that followed no match: %s.\n", nodeCPU.spread(ours), quietMarkers.spread(ours))
		if bare != nil && bare[0].checksum != ours[0].checksum {
			panic("the bare writer and ethpush sent different bytes")
		}
		if geth != nil && bare != nil {
			complete = append(complete, comparison{s, rows})
		}
	}
	if b.chart != "" && complete != nil {
		drawChart(b.chart, complete)
	}
}

func (b *bench) runRow(s scenario, name string) figures {
	switch name {
	case gethRow:
		return b.runRole(s, "geth", nodesForm)
	case bareRow:
		f := b.runRole(s, "bare", clientsForm)
		f.memory, f.own = 0, 0 // it holds every block
		return f
	case tlsRow:
		return b.runEthpush(s, name, clientsForm, b.tlsFlags()...)
	case nodesFormRow:
		return b.runEthpush(s, name, nodesForm)
	}
	return b.runEthpush(s, name, clientsForm)
}

func (b *bench) runRole(s scenario, role string, form form) figures {
	defer stopAll()
	server := startRole(role, b.sample().file)
	subscribers := s.connect(server.url, form)
	f := b.series(announced(server, subscribers, s.due), server.process)
	f.received = subscribers.close()
	return f
}

func (b *bench) runEthpush(s scenario, name string, form form, flags ...string) (f figures) {
	defer stopAll()
	node := startRole("geth", b.sample().file)
	server := b.serve(node.url, b.newDir(), append(flags, "--account-source", "off")...)
	subscribers := s.connect(server.url(), form)
	b.profileDuring(server, s.name+" "+name, func() { f = b.series(announced(node, subscribers, s.due), server.process, node.process) })
	f.received = subscribers.close()
	return f
}

// nats puts the wallets on a server that isn't the leader.
func (b *bench) nats() {
	s := wallets(b.sample())
	alone := b.runRow(s, ethpushRow)

	node, nats := startRole("geth", b.sample().file), startRole("nats", b.newDir())
	flags := []string{"--account-source", "off", "--nats", nats.url}
	b.serve(node.url, b.newDir(), flags...)
	follower := b.serve(node.url, b.newDir(), flags...)
	subscribers := s.connect(follower.url(), clientsForm)
	defer subscribers.close()
	behind := b.series(announced(node, subscribers, s.due), follower.process)

	table("Wallets, behind NATS", "Server", "Median delivery", "Last delivery")
	row("a single server", ms(alone.median), ms(alone.last))
	row("a cluster's second server", ms(behind.median), ms(behind.last))
	row("**added, as a share of the single server's**", times(behind.median-alone.median, alone.median), times(behind.last-alone.last, alone.last))
}
