package clients

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/ethereum/go-ethereum/common"

	"github.com/ethpush/ethpush/api"
	"github.com/ethpush/ethpush/client"
	"github.com/ethpush/ethpush/internal/testkit"
	"github.com/ethpush/ethpush/internal/testkit/guarantee"
)

// install packs the npm package and installs it in a project outside the
// checkout. Every test of the package uses that copy.
var install = sync.OnceValues(func() (string, error) {
	dir := filepath.Join(scratch, "app")
	if err := os.CopyFS(dir, os.DirFS("testdata/app")); err != nil {
		return "", err
	}
	if _, err := testkit.TryRun(testkit.RepoPath("sdk/js"), "npm", "pack", "--pack-destination", dir); err != nil {
		return "", err
	}
	packed, _ := filepath.Glob(filepath.Join(dir, "ethpush-*.tgz"))
	// Its dependencies are linked from the checkout, so that the test needs no registry.
	args := append([]string{"install", "--offline", "--ignore-scripts", "--no-audit", testkit.RepoPath("node_modules/viem"), testkit.RepoPath("node_modules/isows"), testkit.RepoPath("node_modules/standardwebhooks")}, packed...)
	_, err := testkit.TryRun(dir, "npm", args...)
	return dir, err
})

func app(t *testing.T) string {
	t.Helper()
	needNode(t)
	dir, err := install()
	if err != nil {
		t.Fatal(err)
	}
	return dir
}

// logs is the stream of testkit.Token's logs.
const logs testkit.Stream = "logs"

// endOfRead is the line that follows a read's pages.
const endOfRead = "end\n"

// job asks a client for a stream, or a read. Its times are in milliseconds, except for Progress.
type job struct {
	URLs      []string       `json:"urls"`
	Stream    testkit.Stream `json:"stream"`
	FromBlock *uint64        `json:"fromBlock,omitempty"`
	// Progress is the seconds between markers. Nil leaves it to the client.
	Progress *int `json:"progress,omitempty"`
	// List limits receipts to those of a list's members.
	List string `json:"list,omitempty"`

	Cursor           string `json:"cursor,omitempty"`
	FromTime         int64  `json:"fromTime,omitempty"`
	IncludeTimestamp bool   `json:"includeTimestamp,omitempty"`
	WaitForServer    bool   `json:"waitForServer,omitempty"`
	// Timeout is that of HTTP requests, and Interval the polling interval.
	Timeout  int `json:"timeout,omitempty"`
	Interval int `json:"interval,omitempty"`

	// Limit makes it a read.
	Limit   int     `json:"limit,omitempty"`
	ToBlock *uint64 `json:"toBlock,omitempty"`
}

// follower is a client at work. It writes each item, marker or page as a line of the
// wire's JSON, and any last error as {"error": ...}.
type follower struct {
	job
	t   *testing.T
	out *testkit.Log
	// retries has a line for each call of OnRetry.
	retries *testkit.Log
	// stop stops the stream, and leaves its process running.
	stop func()
}

var languages = map[string]func(*testing.T, job) *follower{"Go": followInGo, "TypeScript": followInNode}

func followInNode(t *testing.T, j job) *follower {
	config, _ := json.Marshal(j)
	p := start(t, app(t), "node", "follow.js", string(config))
	return &follower{j, t, &p.stdout, &p.stderr, func() { _ = p.Process.Signal(os.Interrupt) }}
}

func followInGo(t *testing.T, j job) *follower {
	ctx, cancel := context.WithCancel(t.Context())
	f := &follower{j, t, new(testkit.Log), new(testkit.Log), cancel}
	c := &client.Client{URLs: j.URLs, PollInterval: cmp.Or(time.Duration(j.Interval), 20) * time.Millisecond}
	if j.Timeout != 0 {
		c.HTTPClient = &http.Client{Timeout: time.Duration(j.Timeout) * time.Millisecond}
	}
	var running sync.WaitGroup
	running.Go(func() {
		switch j.Stream {
		case testkit.Receipts:
			filter := client.ReceiptFilter{All: true}
			if j.List != "" {
				filter = client.ReceiptFilter{Lists: []string{j.List}}
			}
			runInGo(ctx, f, c.Receipts, c.ReadReceipts, filter)
		case testkit.Transfers:
			runInGo(ctx, f, c.Transfers, c.ReadTransfers, client.TransferFilter{AllAddresses: true})
		case logs:
			runInGo(ctx, f, c.Logs, c.ReadLogs, client.LogFilter{Addresses: []common.Address{testkit.Token}})
		default:
			all := client.AccountFilter{AllAccounts: true, Nonce: true, Balance: true, Code: true, Storage: true}
			runInGo(ctx, f, c.AccountUpdates, c.ReadAccountUpdates, all)
		}
	})
	t.Cleanup(func() { cancel(); running.Wait() })
	return f
}

func runInGo[F, T any](ctx context.Context, f *follower,
	stream func(context.Context, F, client.Options) iter.Seq2[T, error],
	read func(context.Context, F, client.ReadOptions) iter.Seq2[api.Page[T], error], filter F,
) {
	encoder := json.NewEncoder(f.out)
	opts := client.Options{
		Cursor: f.Cursor, FromBlock: f.FromBlock, IncludeTimestamp: f.IncludeTimestamp, WaitForServer: f.WaitForServer,
		OnProgress: func(p api.Progress) { _ = encoder.Encode(p) },
		OnRetry:    func(err error) { fmt.Fprintln(f.retries, "retrying:", err) },
	}
	if f.FromTime != 0 {
		opts.FromTime = time.UnixMilli(f.FromTime)
	}
	if f.Progress != nil {
		opts.ProgressInterval = cmp.Or(time.Duration(*f.Progress)*time.Second, client.EveryBlock)
	}
	if f.Limit == 0 {
		encodeAll(encoder, stream(ctx, filter, opts))
		return
	}
	encodeAll(encoder, read(ctx, filter, client.ReadOptions{
		Cursor: f.Cursor, FromBlock: f.FromBlock, FromTime: opts.FromTime, ToBlock: f.ToBlock, Limit: f.Limit,
		IncludeTimestamp: f.IncludeTimestamp, WaitForServer: f.WaitForServer, OnRetry: opts.OnRetry,
	}))
	fmt.Fprint(f.out, endOfRead)
}

func encodeAll[T any](encoder *json.Encoder, stream iter.Seq2[T, error]) {
	for item, err := range stream {
		if rpc, ok := errors.AsType[*api.Error](err); ok {
			_ = encoder.Encode(map[string]any{"error": rpc})
		} else if err != nil {
			_ = encoder.Encode(map[string]any{"error": api.Error{Message: err.Error()}})
		} else {
			_ = encoder.Encode(item)
		}
	}
}

// read returns what the client has delivered so far.
func (f *follower) read() (items []testkit.Item, failure *api.Error) {
	f.t.Helper()
	for line := range strings.Lines(f.out.String()) {
		if !strings.HasSuffix(line, "\n") {
			break
		}
		if strings.HasPrefix(line, `{"error":`) {
			var last struct{ Error *api.Error }
			if err := json.Unmarshal([]byte(line), &last); err != nil {
				f.t.Fatal(err)
			}
			return items, last.Error
		}
		item, err := testkit.ParseItem([]byte(line))
		if err != nil {
			f.t.Fatal(err)
		}
		items = append(items, item)
	}
	return items, nil
}

// await waits for the marker of a block, and returns all up to it.
func (f *follower) await(end testkit.Block) (items []testkit.Item) {
	f.t.Helper()
	testkit.Await(f.t, func() error {
		var failure *api.Error
		if items, failure = f.read(); failure != nil {
			f.t.Fatalf("%v ended with %v", f.job, failure)
		}
		if n := len(items); n == 0 || !items[n-1].Marker || items[n-1].Block != end.Hash() {
			return fmt.Errorf("%v has %d items, and no marker for block %d", f.job, n, end.NumberU64())
		}
		return nil
	})
	return items
}

// verify checks every guarantee on the way from one block to another.
func (f *follower) verify(chain *testkit.Chain, from, end testkit.Block) {
	f.t.Helper()
	history := guarantee.History{Query: testkit.Query{Stream: f.Stream}, Start: from.Hash(), End: end.Hash(), Items: f.await(end)}
	if err := guarantee.Check(chain.Oracle, history); err != nil {
		f.t.Errorf("%v: %v", f.job, err)
	}
}

// failure waits for the error that ends the stream, and returns it with the items before it.
func (f *follower) failure() (items []testkit.Item, failure *api.Error) {
	f.t.Helper()
	testkit.Await(f.t, func() error {
		if items, failure = f.read(); failure == nil {
			return fmt.Errorf("%v has not ended, after %d items", f.job, len(items))
		}
		return nil
	})
	return items, failure
}

// eachClient runs test for each language and transport.
func eachClient(t *testing.T, test func(t *testing.T, follow func(*testing.T, job) *follower, scheme string)) {
	for language, follow := range languages {
		for _, scheme := range []string{"ws", "http"} {
			t.Run(language+"/"+scheme, func(t *testing.T) { test(t, follow, scheme+"://") })
		}
	}
}
