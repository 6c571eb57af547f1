package main

import (
	"fmt"
	"strings"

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

func (c scenario) connect(url string, withCursors bool) *clients {
	return connect(url, c.sockets, func(socket int) (subscriptions [][]any) {
		for _, filter := range c.filters(socket) {
			if withCursors {
				filter["includeCursor"] = true
			}
			subscriptions = append(subscriptions, []any{"transactionReceipts", filter})
		}
		return subscriptions
	})
}

const (
	gethRow    = "geth"
	ethpushRow = "ethpush"
	cursorsRow = "ethpush, the proposal's form with cursors"
	bareRow    = "bare writes"
)

// comparison is one scenario's figures, by row.
type comparison struct {
	scenario
	rows map[string]figures
}

func (b *bench) fanOut() {
	var all []comparison
	for _, c := range []scenario{firehose(), wallets(b.sample())} {
		table(c.name+": "+c.about, "Server", "CPU a block", "Median delivery", "Last delivery", "Memory", "Less mapped files")
		rows := map[string]figures{}
		for _, name := range []string{gethRow, ethpushRow, cursorsRow, bareRow} {
			if !b.rows.MatchString(c.name + " " + name) {
				continue
			}
			f := b.runScenario(c, name)
			memory, own := mb(f.memory), mb(f.own)
			if rows[name] = f; name == bareRow {
				memory, own = "–", "–" // it holds every block
			}
			row(name, ms(f.cpu[0]), ms(f.median), ms(f.last), memory, own)
		}
		if len(rows) < 4 {
			continue
		}
		geth, ours := rows[gethRow], rows[ethpushRow]
		row("**geth ÷ ethpush**", times(geth.cpu[0], ours.cpu[0]), times(geth.median, ours.median),
			times(geth.last, ours.last), times(geth.memory, ours.memory), times(geth.own, ours.own))
		fmt.Printf("\nethpush takes %s the CPU of bare writes, and %s as much with cursors. The node spends %s a block on feeding it.\n",
			times(ours.cpu[0], rows[bareRow].cpu[0]), times(rows[cursorsRow].cpu[0], ours.cpu[0]), ms(ours.cpu[1]))
		all = append(all, comparison{c, rows})
	}
	if b.chart != "" {
		drawChart(b.chart, all)
	}
}

func (b *bench) runScenario(c scenario, name string) (f figures) {
	defer stopAll()
	if name == gethRow || name == bareRow {
		server := startRole(strings.Fields(name)[0], b.sample().file)
		a := c.connect(server.url, false)
		defer a.close()
		return b.series(announced(server, a, c.due), server.process)
	}
	node := startRole("geth", b.sample().file)
	server := b.serve(node.url, b.newDir(), "--account-source", "off")
	a := c.connect(server.url(), name == cursorsRow)
	defer a.close()
	b.profileDuring(server, c.name+" "+name, func() { f = b.series(announced(node, a, c.due), server.process, node.process) })
	return f
}

// nats puts the wallets on a server that isn't the leader.
func (b *bench) nats() {
	c := wallets(b.sample())
	alone := b.runScenario(c, ethpushRow)

	node, nats := startRole("geth", b.sample().file), startRole("nats", b.newDir())
	flags := []string{"--account-source", "off", "--nats", nats.url}
	b.serve(node.url, b.newDir(), flags...)
	follower := b.serve(node.url, b.newDir(), flags...)
	a := c.connect(follower.url(), false)
	defer a.close()
	behind := b.series(announced(node, a, c.due), follower.process)

	table("Wallets, behind NATS", "Server", "Median delivery", "Last delivery")
	row("a single server", ms(alone.median), ms(alone.last))
	row("a cluster's second server", ms(behind.median), ms(behind.last))
	row("**added, as a share of the single server's**", times(behind.median-alone.median, alone.median), times(behind.last-alone.last, alone.last))
}
