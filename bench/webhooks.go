package main

import (
	"bytes"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ethpush/ethpush/api"
)

const (
	quietWebhooks = 10_000
	busyWebhooks  = 1000
	// postsAtOnce is what one client's webhooks may have of a host's connections, by default.
	postsAtOnce = 96
)

// receiver takes webhooks' messages.
type receiver struct {
	*httptest.Server
	bodies chan []byte
}

func newReceiver() *receiver {
	r := &receiver{bodies: make(chan []byte, busyWebhooks)}
	r.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		r.bodies <- must(io.ReadAll(request.Body))
		w.WriteHeader(http.StatusNoContent)
	}))
	return r
}

func (r *receiver) next() []byte {
	select {
	case body := <-r.bodies:
		return body
	case <-time.After(timeout):
		panic("gave up waiting for a message")
	}
}

// take waits for a message from each busy webhook, with one item that has hash in it, and returns the last.
func (r *receiver) take(hash string) (body []byte) {
	for range busyWebhooks {
		if body = r.next(); countItems(body) != 1 || !bytes.Contains(body, []byte(hash)) {
			panic(fmt.Sprintf("want one item of block %s, got %.300s", hash, body))
		}
	}
	return body
}

// countItems counts transfers or receipts, by a key that each has once.
func countItems(body []byte) int { return bytes.Count(body, []byte(`"from":`)) }

func (b *bench) serveWebhooks(node role, dataDir string, flags ...string) *server {
	return b.serve(node.url, dataDir, append(flags, "--account-source", "replay", "--webhook-allow", "127.0.0.1")...)
}

func (r *receiver) create(s *server, count int, params func(i int) []any) {
	for i := range count {
		if call[api.Webhook](s, "ethpush_createWebhook", map[string]any{"url": r.URL, "request": params(i)}).Secret == "" {
			panic("a new webhook has no secret")
		}
	}
}

// oncePerBlock selects the recipients of each block's transaction at that index.
func oncePerBlock(tx int) map[string]any {
	var addresses []any
	for block := range recipients / receiptsPerBlock {
		addresses = append(addresses, addressOf(recipient(block, tx)))
	}
	return map[string]any{"addresses": addresses}
}

func neverPaid(i int) map[string]any {
	return map[string]any{"addresses": []any{addressOf(recipients + i)}}
}

func (b *bench) webhooks() {
	r := newReceiver()
	defer r.Close()
	b.quietConsumers(r)
	b.busyWebhooks(r)
	b.catchUpByWebhook(r)
}

// quietConsumers measures what webhooks and reads that match nothing add to a block. One socket shows that block's arrival.
func (b *bench) quietConsumers(r *receiver) {
	const waitingReads = 5000
	const none, webhooks, storing, reads = "None", "10,000 webhooks", "The same, storing their positions once", "5,000 reads that wait"
	names, written := b.chosen("Quiet", none, webhooks, storing, reads), map[string]bool{}
	if len(names) == 0 {
		return
	}
	runs := b.inRounds(names, func(name string) (f figures) {
		defer stopAll()
		node, dir := startRole("geth", b.sample().file), b.newDir()
		s := b.serveWebhooks(node, dir, map[string][]string{storing: {"--retain", "1s"}}[name]...) // which makes that every 32 blocks
		c := dial(s.url(), clientsForm.of("transfers", oncePerBlock(0)))
		c.takeMarker("")
		var answered atomic.Int64
		switch name {
		case webhooks, storing:
			r.create(s, quietWebhooks, func(i int) []any { return []any{"transfers", neverPaid(i)} })
		case reads:
			for i := range waitingReads {
				go s.readAndWait(neverPaid(i), &answered)
			}
		}
		time.Sleep(5 * time.Second) // for them to arrive, and for the store's deferred work
		before := lastWrite(filepath.Join(dir, "registry"))
		b.profileDuring(s, "Quiet "+name, func() {
			f = b.series(timed(node, func(hash string) { c.takeItem(hash); c.takeMarker(hash) }), s.process)
		})
		written[name] = written[name] || lastWrite(filepath.Join(dir, "registry")).After(before)
		if answered.Load()+int64(len(r.bodies)) > 0 {
			panic("one that should have been quiet was not")
		}
		return f
	})
	b.tableOfRuns("Quiet consumers, each for the transfers of one address", "Consumers", names, runs, cpuPerBlock, lastDelivery, residentMemory)
	ratioRow("Webhooks ÷ none (the target for CPU is at most 1.2)", runs[webhooks], runs[none], cpuPerBlock, lastDelivery)
	ratioRow("Reads ÷ none", runs[reads], runs[none], cpuPerBlock, lastDelivery)
	fmt.Printf("\nWhether a file of the registry was written during the blocks: %v.\n", written)
}

// readAndWait counts the read if it is answered, which it isn't by a server that is killed first.
func (s *server) readAndWait(filter map[string]any, answered *atomic.Int64) {
	filter["wait"] = 60
	if response, err := web.Post(s.origin, "application/json", bytes.NewReader(request("ethpush_read", "transfers", filter))); err == nil {
		answered.Add(1)
		check(response.Body.Close())
	}
}

func lastWrite(dir string) (last time.Time) {
	check(filepath.WalkDir(dir, func(_ string, entry fs.DirEntry, err error) error {
		if err == nil {
			if info, err := entry.Info(); err == nil && info.ModTime().After(last) {
				last = info.ModTime()
			}
		}
		return err
	}))
	return last
}

// busyWebhooks times a block that has an item for each webhook, and then bare POSTs of such a message.
func (b *bench) busyWebhooks(r *receiver) {
	const webhooks, bare = "ethpush, from the announcement", "Bare POSTs"
	names, message := []string{webhooks, bare}, filepath.Join(b.dir, "message")
	if len(b.chosen("Busy", "webhooks")) == 0 {
		return
	}
	runs := b.inRounds(names, func(name string) (f figures) {
		defer stopAll()
		if name == bare { // never the very first, so there is a message
			poster := startRole("poster", r.URL, message)
			return b.series(timed(poster, func(hash string) { r.take(hash) }), poster.process)
		}
		node := startRole("geth", b.sample().file)
		s := b.serveWebhooks(node, b.newDir())
		r.create(s, busyWebhooks, func(i int) []any { return []any{"transfers", oncePerBlock(i % receiptsPerBlock)} })
		var last []byte
		b.profileDuring(s, "Busy", func() { f = b.series(timed(node, func(hash string) { last = r.take(hash) }), s.process) })
		check(os.WriteFile(message, last, 0o600))
		return f
	})
	b.tableOfRuns("1,000 webhooks that each match every block (the target is 500 ms)", "Sender", names, runs, cpuPerBlock, lastDelivery)
}

// posterRole posts a file to a URL, as often as there are busy webhooks, on "announce".
func posterRole(args []string) {
	url, body := args[0], must(os.ReadFile(args[1]))
	client := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: postsAtOnce}}
	serveCommands(url, func(verb string, _ int) string {
		var (
			sent atomic.Int64
			all  sync.WaitGroup
		)
		for range postsAtOnce {
			all.Go(func() {
				for verb == "announce" && sent.Add(1) <= busyWebhooks {
					readAll(client.Post(url, "application/json", bytes.NewReader(body)))
				}
			})
		}
		all.Wait()
		return ""
	})
}

// catchUpByWebhook sends one webhook all the blocks, from a server that has just started.
func (b *bench) catchUpByWebhook(r *receiver) {
	streams := b.chosen("Catching up", "transfers", "transactionReceipts")
	if len(streams) == 0 {
		return
	}
	defer stopAll()
	node, dir, blocks := startRole("geth", b.sample().file), b.newDir(), len(b.sample().Blocks)
	s := b.serveWebhooks(node, dir)
	c := dial(s.url(), clientsForm.of("transfers", oncePerBlock(0)))
	c.takeMarker("")
	b.series(timed(node, func(hash string) { c.takeItem(hash); c.takeMarker(hash) }), s.process)

	table("One webhook that catches up (the target is 20,000 items a second)", "Stream", "Items", "Items a second")
	for _, stream := range streams {
		var rates []float64
		perTransaction := map[string]int{"transfers": 3, "transactionReceipts": 1}[stream] // a fee, a tip and the token
		want := blocks * receiptsPerBlock * perTransaction
		for range b.rounds {
			time.Sleep(cooldown) // for the last 2xx to be stored
			s.stop()
			s = b.serveWebhooks(node, dir)
			began := time.Now()
			r.create(s, 1, func(int) []any { return []any{stream, map[string]any{"fromBlock": 1}} })
			for got := 0; got != want; {
				got += countItems(r.next())
			}
			rates = append(rates, float64(want)/time.Since(began).Seconds())
		}
		row(stream, fmt.Sprint(want), spread(rates, ""))
	}
}
