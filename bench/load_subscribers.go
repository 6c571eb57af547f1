package main

import (
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/crypto"
	"github.com/gobwas/ws"

	"github.com/ethpush/ethpush/internal/testkit/load"
)

func word(address common.Address) common.Hash { return common.BytesToHash(address[:]) }

func namedWallets(t *trial) func() string { return t.subscribers(load.MaxNamed, 1, balance).each(1) }

// zeroWord asks for a word that every one of the token's slots is hashed from.
func zeroWord(t *trial) func() string {
	return t.subscribers(10, 1000, func(n int) []any {
		values := []common.Hash{{}}
		for i := range 8 {
			values = append(values, crypto.Keccak256Hash(fmt.Append(nil, n, i)))
		}
		return clientsForm.of("accountUpdate", map[string]any{"preKeccak256StorageKey": values}, []any{addressOf(-1)})
	}).each(0)
}

func unmatchedLogs(sockets int, filter map[string]any) func(*trial) func() string {
	return func(t *trial) func() string {
		return t.subscribers(sockets, 1000, func(int) []any { return []any{"logs", filter} }).each(0)
	}
}

var everyReceipt = clientsForm.of("transactionReceipts", map[string]any{})

// receiptsFrom is a firehose's due, from a block of so many empty logs on.
func receiptsFrom(first, logs int) func(block int) int {
	return func(block int) int {
		if block == first {
			return receiptsPerBlock + len(load.EmptyLogs(logs))
		}
		return from(first, receiptsPerBlock)(block)
	}
}

// fullBlockLogs is as many logs as a mainnet block has the gas for.
const fullBlockLogs = 146_000

// slowFirehoses checks one socket, which falls behind with the others and is read at the end.
func slowFirehoses(t *trial) func() string {
	sample, due := t.dial(stranger(0), everyReceipt), receiptsFrom(t.head()+1, fullBlockLogs)
	for socket := 1; socket < 800; socket++ {
		t.discard(t.dial(stranger(socket), everyReceipt), 5e6)
	}
	return func() string {
		y := &tally{t: t}
		y.read(sample)
		return y.verify(due)
	}
}

// unreadSockets checks every hundredth socket, once the others have gone.
func unreadSockets(t *trial) func() string {
	sockets := make([]*client, 1000)
	for i := range sockets {
		sockets[i] = t.dial(stranger(0))
		sockets[i].shrinkBuffer()
	}
	t.sleep(time.Second) // for the client's rate
	for _, c := range sockets {
		c.send(request("eth_subscribe", with(everyReceipt, "fromBlock", 1)...))
	}
	return func() string {
		y := &tally{t: t}
		for i, c := range sockets {
			if i%100 == 0 {
				y.read(c)
			} else {
				check(c.Close())
			}
		}
		return y.verify(receiptsFrom(1, load.LogsPerTransaction))
	}
}

func oneNetwork(t *trial) func() string {
	const sockets, oneClient = 2000, 1000
	y := &tally{t: t}
	for i := range sockets {
		c, err := t.open(fmt.Sprintf("2001:db8:0:1:%x::1", i))
		if errors.Is(err, ws.StatusError(http.StatusTooManyRequests)) {
			continue
		}
		check(err)
		c.subscribe(paid(0))
		y.read(c)
		t.sleep(time.Millisecond) // for the client's rate
	}
	if len(y.sockets) > oneClient && !t.exempt {
		t.fault("it has more connections than one client may")
	}
	return y.each(1)
}

const depths = 128

func everyDepth(t *trial) func() string {
	var all [][]any
	for depth := 1; depth <= depths; depth++ {
		all = append(all, with(paid(0), "finality", depth), with(balance(0), "finality", depth))
	}
	y, start := &tally{t: t}, t.head()
	y.read(t.dial(stranger(0), all...))
	return func() string {
		return y.verify(func(block int) (items int) {
			for depth := 1; depth <= depths; depth++ {
				if start < block+depth && block+depth <= t.head() {
					items += 2
				}
			}
			return items
		})
	}
}

func catchUps(t *trial) func() string {
	y, sockets := &tally{t: t}, make([]*client, 400)
	for i := range sockets {
		sockets[i] = t.dial(stranger(i))
		y.read(sockets[i])
	}
	for i, c := range sockets {
		c.send(request("eth_subscribe", with(balance(i%load.MaxNamed), "fromBlock", 1)...))
	}
	return func() string { return y.verify(from(1, 1)) }
}

// dueMarkers has an interval that is shorter than the time between blocks.
func dueMarkers(t *trial) func() string {
	const sockets, each = 5000, 20
	y := t.subscribers(sockets, each, func(n int) []any {
		return withProgress(1).of("transactionReceipts", map[string]any{"transactionHashes": []any{word(addressOf(n))}})
	})
	marked := func(got *counts) bool { return got.markers[t.hashes[t.head()]] == each }
	y.await(marked)
	return func() string {
		y.await(marked)
		y.verify(from(0, 0))
		return "every marker of the last block"
	}
}
