package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io/fs"
	"log"
	"maps"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"golang.org/x/sys/unix"

	"github.com/ethpush/ethpush/internal/app"
	"github.com/ethpush/ethpush/internal/testkit/shareddata"
	"github.com/ethpush/ethpush/internal/upstream"
)

// history searches a day of mainnet's transactions for one wallet's, with summaries and without, and beside geth.
func (b *bench) history() {
	if _, err := os.Stat(shareddata.Dir()); err != nil {
		fmt.Printf("\nThe history is left out. It needs the public chain data in ../shared/data: %v\n", err)
		return
	}
	for _, part := range b.chosen("history", "search", "geth", "follow") {
		map[string]func(){"search": b.searchJournals, "geth": b.searchGeth, "follow": b.followMainnet}[part]()
		stopAll()
	}
}

// searchTable starts a table whose rows are searchRow's.
func (b *bench) searchTable(title string, more ...string) {
	title = fmt.Sprintf("%s: one address in %d blocks, from a cold start (median and range of %d runs)", title, b.historyBlocks, b.rounds)
	table(title, append([]string{"Search", "Items", "CPU", "Time"}, more...)...)
}

func searchRow(name string, runs []search, more ...string) {
	var cpu, took []float64
	for _, s := range runs {
		cpu, took = append(cpu, millis(s.cpu)), append(took, millis(s.took))
	}
	row(append([]string{"`" + name + "`", fmt.Sprint(len(runs[0].items)), spread(cpu, " ms"), spread(took, " ms")}, more...)...)
}

func (b *bench) searchJournals() {
	node := startNode(true)
	defer node.Close()
	recipe, with, without := b.saveDayRecipe(node), b.newDir(), b.newDir()
	log.Print("writing the journals")
	writers := []role{startRole("day", recipe, with, "true"), startRole("day", recipe, without, "false")}
	for _, writer := range writers {
		writer.tell("write", 0)
	}
	for _, writer := range writers {
		writer.answer()
	}
	perBlock := func(writer role) float64 { return millis(writer.cpu()) / float64(b.historyBlocks) }
	table("What summaries add to a day", "", "With", "Without", "Added")
	addedRow("The journal", " MB", withAndWithout{sizeOf(filepath.Join(with, "journal")), sizeOf(filepath.Join(without, "journal"))})
	addedRow("CPU to make and store a block", " ms", withAndWithout{perBlock(writers[0]), perBlock(writers[1])})
	stopAll()

	b.searchTable("ethpush", "CPU without summaries, in one run", "Without ÷ with")
	me := []common.Address{dayWallet}
	for _, r := range []read{
		{"transactionReceipts", map[string]any{"addresses": me}, nil},
		{"transfers", map[string]any{"addresses": me}, nil},
		{"accountUpdate", map[string]any{"nonce": true, "balance": true, "code": true, "preKeccak256StorageKey": me}, me},
		{"logs", map[string]any{"topics": []any{transferTopic, common.BytesToHash(dayWallet[:])}}, nil},
	} {
		evict(without)
		whole := searchCold(startServerRole(node.WSURL(), without, "replay", false, 0), r.all)
		var runs []search
		var cpu []time.Duration
		for range b.rounds {
			evict(with)
			s := searchCold(startServerRole(node.WSURL(), with, "replay", true, 0), r.all)
			if len(s.items) == 0 || fmt.Sprintf("%s", s.items) != fmt.Sprintf("%s", whole.items) {
				panic(fmt.Sprintf("%s: %d items with summaries, and %d without", r.stream, len(s.items), len(whole.items)))
			}
			runs, cpu = append(runs, s), append(cpu, s.cpu)
		}
		searchRow(r.stream, runs, ms(whole.cpu), times(whole.cpu, median(cpu)))
	}
}

// search is the outcome of one.
type search struct {
	items     []json.RawMessage
	cpu, took time.Duration
}

// searchCold makes a server's first request once its start is over, and then stops it.
func searchCold(s *server, ask func(*server) []json.RawMessage) search {
	defer s.stop()
	for spent := time.Duration(0); s.cpu()-spent > 2*time.Millisecond; time.Sleep(cooldown) {
		spent = s.cpu()
	}
	before, began := s.cpu(), time.Now()
	items := ask(s)
	took := time.Since(began)
	time.Sleep(cooldown)
	return search{items, s.cpu() - before, took}
}

// evict takes a folder's files out of the page cache.
func evict(dir string) {
	check(filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		file := must(os.Open(path))
		defer file.Close()
		return unix.Fadvise(int(file.Fd()), 0, 0, unix.FADV_DONTNEED)
	}))
}

// read is the parameters of ethpush_read.
type read struct {
	stream   string
	filter   map[string]any
	accounts []common.Address
}

func (r read) all(s *server) (items []json.RawMessage) {
	filter := map[string]any{"fromBlock": "0x1", "includeCursor": true, "includeRemoved": true} // as both clients read
	maps.Copy(filter, r.filter)
	for {
		page := call[struct {
			Items  []json.RawMessage
			Cursor string
			More   bool
		}](s, "ethpush_read", r.stream, filter, r.accounts)
		if items = append(items, page.Items...); !page.More {
			return items
		}
		filter["fromBlock"], filter["cursor"] = nil, page.Cursor
	}
}

// startServerRole takes zero for no start block.
func startServerRole(upstream, dataDir, source string, summaries bool, startBlock uint64) *server {
	r := startRole("server", upstream, dataDir, source, strconv.FormatBool(summaries), fmt.Sprint(startBlock))
	s := &server{process: r.process, origin: r.url}
	await("ethpush to be ready", s.isReady)
	return s
}

// serverRole is ethpush with a switch for summaries, for which the program has no flag.
func serverRole(args []string) {
	cfg := app.Config{
		Listen: "127.0.0.1:0", Upstream: upstream.Config{URLs: args[:1]}, DataDir: args[1], Retain: dayRetain,
		AccountSource: args[2], NoSummaries: !must(strconv.ParseBool(args[3])),
	}
	if start := must(strconv.ParseUint(args[4], 10, 64)); start > 0 {
		cfg.StartBlock = &start
	}
	server := must(app.Start(context.Background(), cfg))
	defer server.Close()
	serveCommands("http://"+server.Addr(), func(string, int) string { return "" })
}
