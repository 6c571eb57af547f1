package clients

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/ethpush/ethpush/internal/dev/contracts"
	"github.com/ethpush/ethpush/internal/testkit"
)

// TestTerminalManual runs each command of docs/terminal.md, which must print what the page shows.
func TestTerminalManual(t *testing.T) {
	t.Parallel()
	chain, server := serve(t)
	alice, carol := testkit.Addr(7), testkit.Addr(9)
	made := deploy(chain, contracts.Token.Creation, contracts.Forwarder.Creation, contracts.Counterfeit.Creation)
	token, forwarder, counterfeit := made[0], made[1], made[2]
	chain.Add(testkit.Pay(8, alice, 15e17), testkit.Invoke(8, token, contracts.Token.Call("mint", alice, int(9e18))))
	chain.Add(testkit.Invoke(8, forwarder, contracts.Forwarder.Call("pay", alice)).Paying(35e15))
	chain.Add(testkit.Invoke(7, token, contracts.Token.Call("transfer", testkit.Addr(8), int(25e17))))
	chain.Add(testkit.Invoke(8, counterfeit, contracts.Counterfeit.Call("transfer", alice, int(5e18))))
	testkit.AwaitHead(t, server.Addr, chain.Add(testkit.Pay(8, testkit.Addr(6), 1e18)))
	dir := t.TempDir()
	testkit.WriteFile(t, filepath.Join(dir, "deposits.csv"), "name,address\nalice,"+alice.Hex()+"\ncarol,"+carol.Hex()+"\n")

	// What depends on the clock is masked. The lines are sorted, as two streams may overtake each other.
	clock := regexp.MustCompile(`\d{4}-\d\d-\d\d \d\d:\d\d:\d\d|"(id|blockHash|blockTimestamp|cursor)":"[^"]+"`)
	comparable := func(text string) []string { return slices.Sorted(strings.Lines(clock.ReplaceAllString(text, "$1"))) }

	blocks := regexp.MustCompile("(?s)```\\w*(\n.*?)```").FindAllStringSubmatch(readFile(testkit.RepoPath("docs/terminal.md")), -1)
	if len(blocks) == 0 {
		t.Fatal("the page has no commands")
	}
	for _, block := range blocks {
		for _, example := range strings.Split(strings.TrimSuffix(block[1], "\n"), "\n$ ethpush ")[1:] {
			command, shown, _ := strings.Cut(example+"\n", "\n")
			p := start(t, dir, testkit.Binary(t), append(strings.Fields(command), "--url", "ws://"+server.Addr)...)
			if strings.HasPrefix(command, "watch") {
				p.await("Watching")
				p.awaitLines(strings.Count(shown, "\n") - 1)
				testkit.OK(t, p.Process.Signal(os.Interrupt))
			}
			p.finish()
			if got := p.stderr.String() + p.stdout.String(); !slices.Equal(comparable(got), comparable(shown)) {
				t.Errorf("ethpush %s printed:\n%s", command, got)
			}
		}
	}
}
