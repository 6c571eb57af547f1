package client_test

import (
	"encoding/json"
	"iter"
	"testing"
	"time"

	"github.com/ethpush/ethpush/api"
	"github.com/ethpush/ethpush/client"
	"github.com/ethpush/ethpush/internal/app"
	"github.com/ethpush/ethpush/internal/dev/devnet"
	"github.com/ethpush/ethpush/internal/testkit"
	"github.com/ethpush/ethpush/internal/testkit/inprocess"
	"github.com/ethpush/ethpush/internal/testkit/nodes"
)

var (
	me       = testkit.Addr(1)
	myFilter = client.Involving(me)
	myQuery  = testkit.Query{Stream: testkit.Receipts, Addresses: []testkit.Entry{{From: me}, {To: me}, {Topic: me}}}
)

func TestMain(m *testing.M) { testkit.Main(m) }

// newRig starts a chain with one block, and a server that has caught up with it.
func newRig(t *testing.T) *inprocess.Rig {
	chain := testkit.NewChain(t, devnet.Config{})
	chain.Add()
	return inprocess.Serve(t, chain, app.Config{})
}

func eachScheme(t *testing.T, test func(t *testing.T, scheme string)) {
	t.Parallel()
	for _, scheme := range []string{"ws", "http"} {
		t.Run(scheme, func(t *testing.T) { test(t, scheme+"://") })
	}
}

func newClient(urls ...string) *client.Client {
	return &client.Client{URLs: urls, PollInterval: 10 * time.Millisecond}
}

// refuseReads is the fault of a server from before ethpush_read.
func refuseReads(x *nodes.Exchange) {
	for _, call := range x.Find("ethpush_read") {
		call.Fail(api.CodeMethodNotFound, "no such method")
	}
}

// onStart returns options that call start at the first progress marker.
func onStart(start func()) client.Options {
	started := false
	return client.Options{OnProgress: func(api.Progress) {
		if !started {
			started = true
			start()
		}
	}}
}

// take reads n items, and calls each, if given, with how many it has.
func take[T any](t *testing.T, stream iter.Seq2[T, error], n int, each func(int)) (items []testkit.Item) {
	t.Helper()
	for value, err := range stream {
		if err != nil {
			t.Fatalf("after %d of %d items: %v", len(items), n, err)
		}
		raw, _ := json.Marshal(value)
		item, err := testkit.ParseItem(raw)
		if err != nil {
			t.Fatal(err)
		}
		if items = append(items, item); each != nil {
			each(len(items))
		}
		if len(items) == n {
			break
		}
	}
	return items
}

// failure returns the error that ends a stream.
func failure[T any](stream iter.Seq2[T, error]) (last error) {
	for _, err := range stream {
		last = err
	}
	return last
}
