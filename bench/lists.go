package main

import (
	"bufio"
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/ethereum/go-ethereum/common"
)

const (
	smallList, largeList = 1000, 10_000_000
	// Every list has one in so many of the recipients, so a block has as many matches whatever its size.
	listedRecipients = recipients / smallList
	listMatches      = receiptsPerBlock / listedRecipients
)

// member returns the address at an index of the list.
func member(i int) common.Address {
	if i < smallList {
		return addressOf(i * listedRecipients)
	}
	return addressOf(recipients + i)
}

// listSubscriptions are what the clients send to hear of all that happens to the members of a list.
func listSubscriptions(name string) map[string][]any {
	list := []any{"list:" + name}
	return map[string][]any{
		"Receipts":        clientsForm.of("transactionReceipts", map[string]any{"addresses": []any{list[0], map[string]any{"topic": list[0]}}}),
		"Account updates": clientsForm.of("accountUpdate", map[string]any{"nonce": true, "balance": true, "code": true, "preKeccak256StorageKey": list}, list),
		"Transfers":       clientsForm.of("transfers", map[string]any{"addresses": list}),
	}
}

// takeMatches reads a block's items for a list, and the marker after them.
func (c *client) takeMatches(hash string) {
	for range listMatches {
		c.takeItem(hash)
	}
	c.takeMarker(hash)
}

// lists compares a list of ten million with one of a thousand.
func (b *bench) lists() {
	small, large := fmt.Sprint(smallList), fmt.Sprint(largeList)
	dirs := map[string]string{small: b.newDir(), large: b.newDir()}
	table("A list, imported by `ethpush list add` from a file of checksummed addresses",
		"Addresses", "Import", "Addresses a second", "The server's peak memory", "From `kill -9` to ready", "Adding one", "Its CPU", "On disk")
	for _, size := range []int{smallList, largeList} {
		b.fillList(dirs[fmt.Sprint(size)], size)
	}
	for _, stream := range b.chosen("Lists", "Receipts", "Account updates", "Transfers") {
		runs := b.inRounds([]string{small, large}, func(size string) (f figures) {
			defer stopAll()
			check(os.RemoveAll(filepath.Join(dirs[size], "journal"))) // the chain starts again
			node, source := startRole("geth", b.sample().file), map[bool]string{true: "off", false: "replay"}[stream == "Receipts"]
			server := b.serve(node.url, dirs[size], "--account-source", source)
			c := dial(server.url(), listSubscriptions("deposits")[stream])
			c.takeMarker("")
			b.profileDuring(server, stream+" "+size, func() { f = b.series(timed(node, c.takeMatches), server.process) })
			return f
		})
		b.tableOfRuns(stream+", for a list", "Addresses", []string{small, large}, runs, cpuPerBlock, lastDelivery, residentMemory)
		ratioRow("Large ÷ small", runs[large], runs[small], cpuPerBlock, lastDelivery)
	}
}

func (b *bench) fillList(dataDir string, size int) {
	defer stopAll()
	node, file := startRole("geth", b.sample().file), b.listFile(size)
	defer os.Remove(file)
	server := b.serve(node.url, dataDir)
	command, began := exec.Command(b.ethpush, "list", "add", "--url", server.origin, "--file", file, "deposits"), time.Now()
	if output, err := command.CombinedOutput(); err != nil || !bytes.Contains(server.post(request("ethpush_getLists")), fmt.Appendf(nil, `"size":%d}`, size)) {
		panic(fmt.Sprintf("the import gave %v: %s", err, output))
	}
	took, peak := time.Since(began), server.peak()

	server.stop()
	began = time.Now()
	server = b.serve(node.url, dataDir)
	restart := time.Since(began)

	const edits = 500
	var waits []time.Duration
	time.Sleep(10 * time.Second) // a start leaves garbage to collect, and perhaps a snapshot to write
	cpu := server.cpu()
	for i := range edits {
		body := request("ethpush_addToList", "deposits", []any{member(size + i)})
		record(&waits, func() { mustChange(server.post(body), 1) })
	}
	cpu = (server.cpu() - cpu) / edits
	row(fmt.Sprint(size), ms(took), rounded(float64(size)/took.Seconds()), mb(max(peak, server.peak())), ms(restart),
		fmt.Sprintf("%.2f ms", millis(median(waits))), fmt.Sprintf("%.2f ms", millis(cpu)), mb(sizeOf(filepath.Join(dataDir, "registry"))))
}

func (b *bench) listFile(size int) string {
	file := must(os.CreateTemp(b.dir, ""))
	out := bufio.NewWriter(file)
	for i := range size {
		must(fmt.Fprintln(out, member(i).Hex()))
	}
	check(out.Flush())
	check(file.Close())
	return file.Name()
}

func mustChange(reply []byte, n int) {
	if !bytes.Contains(reply, fmt.Appendf(nil, `"changed":%d}`, n)) {
		panic(fmt.Sprintf("want %d changed, got %.300s", n, reply))
	}
}
