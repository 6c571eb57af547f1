package lists

import (
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"testing"

	"github.com/ethereum/go-ethereum/common"
)

func randomAddresses(source *rand.ChaCha8, n int) []common.Address {
	addresses := make([]common.Address, n)
	for i := range addresses {
		_, _ = source.Read(addresses[i][:]) // it never fails
	}
	return addresses
}

func heapInUse() float64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapInuse)
}

// It looks for as many addresses as a preimage of 64 bytes has. None is a member, as nearly none in a block is.
func BenchmarkLookUp(b *testing.B) {
	for _, size := range []int{1000, 10_000_000} {
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			source := rand.NewChaCha8([32]byte{})
			strangers, s := randomAddresses(source, 1<<20), newSet()
			before := heapInUse()
			for s.len() < size {
				s.add(slices.SortedFunc(slices.Values(randomAddresses(source, min(size, 100_000))), compare))
			}
			used := heapInUse() - before
			const inPreimage = 45
			for name, has := range map[string]func([]common.Address) bool{
				"one by one": func(some []common.Address) bool { return slices.ContainsFunc(some, s.has) }, "together": s.hasAny,
			} {
				b.Run(name, func(b *testing.B) {
					for i := 0; b.Loop(); i = (i + inPreimage) % (len(strangers) - inPreimage) {
						if has(strangers[i : i+inPreimage]) {
							b.Fatal("a stranger is a member")
						}
					}
					b.ReportMetric(used/float64(size), "B/address")
				})
			}
		})
	}
}
