package main

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"
)

// figures are the outcome of a series of blocks.
type figures struct {
	// cpu is the mean for each block, of each process that was measured.
	cpu []time.Duration
	// typical is the first process's CPU for the median block.
	typical time.Duration
	// median and last are the medians, over the blocks, of those two deliveries.
	median, last time.Duration
	// memory is the most that the first process had resident after a block, in MB.
	// own is the same, less the files that it has mapped.
	memory, own float64
	received
}

// cooldown follows each block, so that a server's deferred work counts towards that block.
const cooldown = 150 * time.Millisecond

// series runs the warm-up blocks and then the measured ones. prepare readies a
// block, unmeasured, and returns what announces it and waits for its deliveries.
func (b *bench) series(prepare func(n int) func() []time.Duration, measured ...*process) figures {
	f := figures{cpu: make([]time.Duration, len(measured))}
	var spent, medians, lasts []time.Duration
	for n := 1; n <= warmUp+b.blocks; n++ {
		deliver := prepare(n)
		before := make([]time.Duration, len(measured))
		for i, p := range measured {
			before[i] = p.cpu()
		}
		waits := deliver()
		if time.Sleep(cooldown); n <= warmUp {
			continue
		}
		for i, p := range measured {
			f.cpu[i] += (p.cpu() - before[i]) / time.Duration(b.blocks)
		}
		spent = append(spent, measured[0].cpu()-before[0])
		medians, lasts = append(medians, median(waits)), append(lasts, slices.Max(waits))
		resident := measured[0].resident()
		f.memory, f.own = max(f.memory, resident), max(f.own, resident-measured[0].mapped())
	}
	f.typical, f.median, f.last = median(spent), median(medians), median(lasts)
	return f
}

// announced is a series' prepare, for blocks that come from a role and go to clients.
func announced(chain role, c *clients, due func(block, socket int) int) func(int) func() []time.Duration {
	return func(n int) func() []time.Duration {
		hash := chain.ask("prepare", n)
		return func() []time.Duration {
			defer chain.answer()
			return c.expect(hash, func(socket int) int { return due(n, socket) }, func() { chain.tell("announce", n) })
		}
	}
}

func median[T cmp.Ordered](values []T) T {
	return slices.Sorted(slices.Values(values))[len(values)/2]
}

func millis(d time.Duration) float64 { return d.Seconds() * 1000 }

func ms(d time.Duration) string {
	if d >= 100*time.Millisecond {
		return fmt.Sprintf("%.0f ms", millis(d))
	}
	return fmt.Sprintf("%.1f ms", millis(d))
}

func mb(size float64) string { return fmt.Sprintf("%.0f MB", size) }

func times[T time.Duration | float64](a, b T) string { return rounded(float64(a)/float64(b)) + "×" }

func table(title string, columns ...string) {
	fmt.Printf("\n### %s\n\n", title)
	row(columns...)
	fmt.Println("|---" + strings.Repeat("|--:", len(columns)-1) + "|")
}

func row(cells ...string) { fmt.Println("| " + strings.Join(cells, " | ") + " |") }
