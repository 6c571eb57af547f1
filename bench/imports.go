package main

import (
	"slices"
	"sync"
	"time"

	"github.com/ethereum/go-ethereum/common"

	"github.com/ethpush/ethpush/api"
)

// imports times bystanders while ten million addresses are added. Those come in no order, which is the most work for the server.
func (b *bench) imports() {
	var edits [][]byte
	for first := 0; first < largeList; first += api.MaxListEdit {
		edits = append(edits, addMembers("deposits", first, api.MaxListEdit))
	}
	table("Bystanders during an import", "Server", "The bystander", "Usually", "Under load", "At worst", "Budget", "Addresses a second", "Peak memory", "From `kill -9` to ready", "Verdict")
	for _, name := range b.chosen("Imports", "Alone", "In a cluster") {
		b.importBeside(name, edits)
		stopAll()
	}
}

func addMembers(list string, first, n int) []byte {
	addresses := make([]common.Address, n)
	for i := range addresses {
		addresses[i] = member(first + i)
	}
	return request("ethpush_addToList", list, addresses)
}

func (b *bench) importBeside(name string, edits [][]byte) {
	node, flags, dataDir := startRole("geth", b.sample().file), []string{"--account-source", "off"}, b.newDir()
	if name != "Alone" {
		flags = append(flags, "--nats", startRole("nats", b.newDir()).url)
	}
	importer := b.serve(node.url, dataDir, flags...)
	watched := importer
	if name != "Alone" {
		watched = b.serve(node.url, b.newDir(), flags...)
	}
	mustChange(importer.post(addMembers("small", 0, smallList)), smallList)
	var everyBlock []any
	for i := range smallList {
		everyBlock = append(everyBlock, map[string]any{"topic": member(i)})
	}
	bystanders := []struct {
		name string
		*client
		delays
	}{
		{name: "names addresses", client: dial(watched.url(), clientsForm.of("transactionReceipts", map[string]any{"addresses": everyBlock}))},
		{name: "names another list", client: dial(watched.url(), listSubscriptions("small")["Receipts"])},
	}
	for _, by := range bystanders {
		by.takeMarker("")
	}
	const usualBlocks, pause = 10, 500 * time.Millisecond
	var took time.Duration
	done := make(chan struct{})
	for n := 1; n <= len(b.sample().Blocks) && !isClosed(done); n++ {
		if n == usualBlocks+1 {
			go func() {
				defer close(done)
				began := time.Now()
				for _, edit := range edits {
					mustChange(importer.post(edit), api.MaxListEdit)
				}
				took = time.Since(began)
			}()
		}
		hash := node.ask("prepare", n)
		time.Sleep(pause)
		var waiting sync.WaitGroup
		for i := range bystanders {
			into := &bystanders[i].usual
			if n > usualBlocks {
				into = &bystanders[i].loaded
			}
			waiting.Go(func() { record(into, func() { bystanders[i].takeMatches(hash) }) })
		}
		node.ask("announce", n)
		waiting.Wait()
	}
	<-done
	peak := max(importer.peak(), watched.peak())
	importer.stop()
	began := time.Now()
	importer = b.serve(node.url, dataDir, flags...)
	whole := []string{rounded(largeList / took.Seconds()), mb(max(peak, importer.peak())), ms(time.Since(began))}
	for _, by := range bystanders {
		verdict := "passes"
		if slices.Max(by.loaded) > by.budget() || peak > memoryBudget {
			verdict, b.failed = "**fails**", true
		}
		row(slices.Concat([]string{name, by.name, ms(median(by.usual)), ms(median(by.loaded)), ms(slices.Max(by.loaded)), ms(by.budget())}, whole, []string{verdict})...)
		name, whole = "", make([]string, len(whole))
	}
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}
