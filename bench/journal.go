package main

import (
	"bytes"
	"fmt"
	"io/fs"
	"net"
	"path/filepath"
	"slices"
	"time"

	"github.com/gobwas/ws"
)

// journal measures what depends on stored blocks: starting up, catching up, and readers who have stalled.
func (b *bench) journal() {
	const blocks = 1000
	node := startRole("geth")
	for n := 1; n <= blocks; n++ {
		node.ask("announce", n)
	}
	table("A journal ten times as large", "Blocks", "On disk", "From start to ready", "Longest of 9", "Memory")
	var server *server
	for _, size := range []int{blocks / 10, blocks} {
		dir, flags := b.newDir(), []string{"--account-source", "off", "--start-block", fmt.Sprint(blocks - size + 1)}
		server = b.serve(node.url, dir, flags...)
		var starts []time.Duration
		for range 9 {
			server.stop()
			began := time.Now()
			server = b.serve(node.url, dir, flags...)
			starts = append(starts, time.Since(began))
		}
		row(fmt.Sprint(size), mb(sizeOf(dir)), ms(median(starts)), ms(slices.Max(starts)), mb(server.resident()))
	}
	stall(server, blocks)

	table("Catching up on every receipt", "Sender", "Receipts a second", "Bytes a second")
	const receipts = blocks * receiptsPerBlock
	everything := []any{"transactionReceipts", map[string]any{"fromBlock": "earliest"}}
	var frames bytes.Buffer
	drain(dial(server.url(), everything), receipts, func(message []byte) { check(ws.WriteFrame(&frames, ws.NewTextFrame(message))) })
	report := func(name string, connect func() *client) {
		var took []time.Duration
		for range 5 {
			took = append(took, drain(connect(), receipts, func([]byte) {}))
		}
		seconds := median(took).Seconds()
		row(name, fmt.Sprintf("%.0f", receipts/seconds), mb(float64(frames.Len())/1e6/seconds))
	}
	b.profileDuring(server, "catch-up", func() { report("ethpush", func() *client { return dial(server.url(), everything) }) })
	report("a bare copy of the same bytes", func() *client { return copyOf(frames.Bytes()) })
}

func drain(c *client, receipts int, visit func([]byte)) time.Duration {
	defer c.Close()
	c.enlargeBuffer()
	began := time.Now()
	for range receipts {
		message := must(c.next())
		if !bytes.Contains(message, receiptKey) {
			panic(fmt.Sprintf("not a receipt: %.300s", message))
		}
		visit(message)
	}
	return time.Since(began)
}

// copyOf returns a socket on which frames arrive from one write.
func copyOf(frames []byte) *client {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	defer listener.Close()
	sent := make(chan net.Conn, 1)
	go func() {
		conn := must(listener.Accept())
		must(ws.Upgrade(conn))
		sent <- conn
	}()
	c := dial("ws://" + listener.Addr().String())
	go func() {
		conn := <-sent
		defer conn.Close()
		must(conn.Write(frames))
	}()
	return c
}

// stall opens sockets that ask for the last blocks and never read.
func stall(s *server, head int) {
	const sockets, blocks = 200, 29
	subscription := []any{"transactionReceipts", map[string]any{"fromBlock": head - blocks + 1}}
	before, most := s.resident(), 0.0
	for range sockets {
		defer dial(s.url(), subscription).Close()
		most = max(most, s.resident())
	}
	for spent := time.Duration(0); s.cpu()-spent > 5*time.Millisecond; { // until the server can write no more
		spent = s.cpu()
		time.Sleep(cooldown)
		most = max(most, s.resident())
	}
	behind := 0
	drain(dial(s.url(), subscription), blocks*receiptsPerBlock, func(message []byte) { behind += len(message) })
	fmt.Printf("\n%d stalled sockets, each %s behind, add at most %s.\n", sockets, mb(float64(behind)/1e6), mb(most-before))
}

func sizeOf(dir string) (megabytes float64) {
	check(filepath.WalkDir(dir, func(_ string, entry fs.DirEntry, err error) error {
		if err == nil {
			if info, err := entry.Info(); err == nil { // compaction may have just removed it
				megabytes += float64(info.Size()) / 1e6
			}
		}
		return err
	}))
	return megabytes
}
