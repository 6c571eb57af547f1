package e2e

import (
	"encoding/json"
	"math/rand/v2"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"

	"github.com/ethpush/ethpush/internal/app"
	"github.com/ethpush/ethpush/internal/chain"
	"github.com/ethpush/ethpush/internal/chain/summary"
	"github.com/ethpush/ethpush/internal/dev/devnet"
	"github.com/ethpush/ethpush/internal/store"
	"github.com/ethpush/ethpush/internal/store/journal"
	"github.com/ethpush/ethpush/internal/testkit"
	"github.com/ethpush/ethpush/internal/testkit/inprocess"
	"github.com/ethpush/ethpush/internal/testkit/mainnet"
	"github.com/ethpush/ethpush/internal/testkit/shareddata"
)

// search is a read's parameters.
type search struct {
	stream   string
	filter   map[string]any
	accounts []hexutil.Bytes
}

func (s search) in(t *testing.T, server *inprocess.Server, block uint64) string {
	s.filter["fromBlock"] = block
	return string(testkit.Result[struct{ Items json.RawMessage }](t, server.Addr, "ethpush_read", s.stream, s.filter, s.accounts).Items)
}

// searchesFor returns each way to ask for a value of that length.
func searchesFor(value hexutil.Bytes) map[string]search {
	type keys = map[string]any
	one := []hexutil.Bytes{value}
	searches := map[string]search{"key": {"accountUpdate", keys{"preKeccak256StorageKey": one}, nil}}
	switch len(value) {
	case common.AddressLength:
		searches["party"] = search{"transactionReceipts", keys{"addresses": one}, nil}
		searches["address in a topic"] = search{"transactionReceipts", keys{"addresses": []keys{{"topic": value}}}, nil}
		searches["account"] = search{"accountUpdate", keys{}, one}
		searches["payments"] = search{"transfers", keys{"addresses": one}, nil}
		searches["token"] = search{"transfers", keys{"tokens": one, "kinds": []string{"erc20"}}, nil}
		searches["contract"] = search{"logs", keys{"address": one}, nil}
	case common.HashLength:
		searches["transaction"] = search{"transactionReceipts", keys{"transactionHashes": one}, nil}
		searches["slot"] = search{"accountUpdate", keys{"storageSlots": one}, nil}
		searches["topic"] = search{"logs", keys{"topics": []any{nil, value}}, nil}
	}
	return searches
}

func TestMainnetBlocksGiveTheSameWithSummariesAsWithout(t *testing.T) {
	testkit.SkipIfShort(t)
	t.Parallel()
	if testkit.RanWithoutRaceDetector(t) {
		return
	}
	hex, random, found := regexp.MustCompile(`"(0x(?:[0-9a-f]{2}){20,128})"`), rand.New(rand.NewPCG(1, 1)), map[string]int{}
	for _, block := range testkit.Must(mainnet.LoadAll(shareddata.Path(t, "mainnet"))) {
		t.Run(block.Number().String(), func(t *testing.T) {
			node, number := httptest.NewServer(mainnet.NewNode(block)), block.NumberU64()
			t.Cleanup(node.Close)
			start := func(noSummaries bool) *inprocess.Server {
				server := inprocess.Start(t, app.Config{NoSummaries: noSummaries, StartBlock: &number, FS: vfs.NewMem()}, node.URL)
				awaitAccountHead(t, server.Addr, block.Block)
				return server
			}
			with, without := start(false), start(true)
			var values []string
			for _, stream := range []string{"transactionReceipts", "accountUpdate", "transfers"} {
				for _, match := range hex.FindAllStringSubmatch(search{stream, map[string]any{}, nil}.in(t, without, number), -1) {
					values = append(values, match[1])
				}
			}
			slices.Sort(values)
			values = slices.Compact(values)
			for range 40 {
				value := hexutil.MustDecode(values[random.IntN(len(values))])
				if len(value) > common.HashLength && random.IntN(2) == 0 {
					value = value[random.IntN(len(value)-common.AddressLength):][:common.AddressLength]
				}
				for name, s := range searchesFor(value) {
					want := s.in(t, without, number)
					if got := s.in(t, with, number); got != want {
						t.Fatalf("%v:\ngot  %.500s\nwant %.500s", s, got, want)
					} else if want != "[]" {
						found[name]++
					}
				}
			}
		})
	}
	if len(found) != 10 {
		t.Errorf("only these found anything: %v", found)
	}
}

func TestAServerSummarizesTheBlocksThatItFinds(t *testing.T) {
	t.Parallel()
	r := inprocess.Serve(t, testkit.NewChain(t, devnet.Config{}), app.Config{NoSummaries: true})
	blocks := []testkit.Block{r.Extend(busy...), r.Extend(), r.Extend(busy...)}
	r.Config.NoSummaries = false
	r.Restart()
	testkit.AwaitText(t, r.Log.String, "every stored block has its summary")
	q := testkit.Query{Stream: testkit.Transfers, Addresses: []testkit.Entry{{To: alice}}}
	testkit.Polling.Open(t, r.Addr, q.With("fromBlock", 1)).Expect(t, r.Want(q, blocks...)...)
}

func TestReleasedJournalsGainSummaries(t *testing.T) {
	t.Parallel()
	for _, fixture := range []string{"format-1/journal", "format-2/data", "lists/data", "transfers/data"} {
		dir := t.TempDir()
		testkit.OK(t, os.CopyFS(dir, os.DirFS(filepath.Join("testdata", "released", fixture))))
		s := testkit.Must(store.Open(t.Context(), dir, journal.Options{}))
		j, head := s.Journal, s.Journal.View().Head.Number
		firstToRead := func(account common.Address) uint64 {
			return testkit.Must(j.PassOver(1, head+1, func(b *summary.Block) bool { return b.HasAddress(account) || b.HasChange(account, chain.Balance) }))
		}
		before := firstToRead(stranger)
		j.Summarize(t.Context())
		testkit.Equal(t, fixture, []uint64{before, firstToRead(stranger), firstToRead(alice), firstToRead(carol)}, 1, head+1, 1, 1)
		testkit.OK(t, s.Close())
	}
}
