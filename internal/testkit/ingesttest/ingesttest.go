// Package ingesttest is what the tests of the ingest packages share. Unlike
// package testkit it uses the server's own code, so it must hold no oracle.
package ingesttest

import (
	"context"
	"encoding/json"
	"net/http/httptest"
	"sync"
	"testing"

	"github.com/ethpush/ethpush/internal/chain"
	"github.com/ethpush/ethpush/internal/store/journal"
	"github.com/ethpush/ethpush/internal/testkit"
	"github.com/ethpush/ethpush/internal/testkit/mainnet"
	"github.com/ethpush/ethpush/internal/testkit/nodes"
	"github.com/ethpush/ethpush/internal/upstream"
)

// Dial returns a client that is closed with the test.
func Dial(t testing.TB, cfg upstream.Config, urls ...string) *upstream.Client {
	t.Helper()
	cfg.URLs = urls
	client, err := upstream.Dial(t.Context(), cfg)
	testkit.OK(t, err)
	t.Cleanup(client.Close)
	return client
}

// OpenJournal returns an empty journal that is closed with the test.
func OpenJournal(t testing.TB) *journal.Journal {
	t.Helper()
	j, err := journal.Open(t.TempDir(), journal.Options{})
	testkit.OK(t, err)
	t.Cleanup(func() { testkit.OK(t, j.Close()) })
	return j
}

// Start calls run on a goroutine until stop is called or the test ends. It must then return nil.
func Start(t testing.TB, run func(context.Context) error) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error)
	go func() { done <- run(ctx) }()
	stop = sync.OnceFunc(func() {
		cancel()
		if err := <-done; err != nil {
			t.Errorf("it ended with: %v", err)
		}
	})
	t.Cleanup(stop)
	return stop
}

// Ref names one of geth's blocks.
func Ref(block testkit.Block) chain.Ref {
	return chain.Ref{Number: block.NumberU64(), Hash: block.Hash()}
}

// Block returns one of geth's blocks as the journal holds it, but for its HeaderJSON.
func Block(block testkit.Block, receipts []json.RawMessage) *chain.Block {
	return &chain.Block{Header: chain.Header{Ref: Ref(block), Parent: block.ParentHash(), Time: block.Time()}, Receipts: Receipts(receipts)}
}

// Receipts parses receipts that are known to be valid.
func Receipts(raw []json.RawMessage) (receipts []chain.Receipt) {
	for _, text := range raw {
		receipts = append(receipts, testkit.Must(chain.ParseReceipt(text)))
	}
	return receipts
}

// ServeMainnet plays recorded blocks back, behind a proxy.
func ServeMainnet(t testing.TB, blocks ...*mainnet.Block) *nodes.Proxy {
	server := httptest.NewServer(mainnet.NewNode(blocks...))
	t.Cleanup(server.Close)
	return nodes.NewProxy(t, server.URL)
}

// CountCalls returns the number of calls of all methods.
func CountCalls(traffic nodes.Traffic) (calls int) {
	for _, count := range traffic.Calls {
		calls += count
	}
	return calls
}
