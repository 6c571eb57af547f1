package manual

import (
	"encoding/json"
	"fmt"
	"maps"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/ethereum/go-ethereum/crypto"

	"github.com/ethpush/ethpush/internal/dev/contracts"
	"github.com/ethpush/ethpush/internal/dev/devnet"
	"github.com/ethpush/ethpush/internal/testkit"
	"github.com/ethpush/ethpush/internal/testkit/webhooktest"
)

// This file has the blocks that are not for running: samples of output, and of files.

// outputs returns real JSON for each page that has samples of it.
var outputs = map[string]func(*shell) []any{
	"docs/api.md":                 (*shell).serverOutputs,
	"examples/deposits/README.md": (*shell).depositOutputs,
}

func sampleStep(t *testing.T, b block, sample string) step {
	t.Helper()
	if outputs[b.page] == nil {
		t.Errorf("%s: no test compares this with real output: add the page to outputs", b)
	}
	return func(s *shell) {
		if s.outputs == nil {
			s.outputs = outputs[b.page](s)
		}
		if !someResembles(s.outputs, decode[any](sample)) {
			s.t.Fatalf("nothing that was sent looks like\n%s\nThere was:\n%s", sample, testkit.Must(json.Marshal(s.outputs)))
		}
	}
}

var aWord = regexp.MustCompile(`^[a-z][a-zA-Z0-9]*$`)

// resembles reports whether a value has a sample's keys, types and words. The key "…" stands for more keys, and one with "<" for any.
func resembles(value, sample any) bool {
	if reflect.TypeOf(value) != reflect.TypeOf(sample) {
		return false
	}
	switch sample := sample.(type) {
	case map[string]any:
		object := value.(map[string]any)
		for key, want := range sample {
			if key != "…" && !resembles(object[key], want) && (!strings.Contains(key, "<") || !someResembles(slices.Collect(maps.Values(object)), want)) {
				return false
			}
		}
		return len(object) == len(sample) || sample["…"] != nil
	case []any:
		return !slices.ContainsFunc(sample, func(want any) bool { return !someResembles(value.([]any), want) })
	case string:
		return value == sample || !aWord.MatchString(sample)
	default:
		return true
	}
}

func someResembles(values []any, sample any) bool {
	return slices.ContainsFunc(values, func(value any) bool { return resembles(value, sample) })
}

// serverOutputs returns updates, transfers, markers, pages and a webhook's messages.
func (s *shell) serverOutputs() (all []any) {
	chain := testkit.NewChain(s.t, devnet.Config{})
	server := testkit.Serve(s.t, chain.WSURL(), "--webhook-allow", "127.0.0.1", "--retain", "1s")
	testkit.AwaitHead(s.t, server.Addr, chain.Add())
	hooks, inbox := webhooktest.Server{T: s.t, Addr: server.Addr}, webhooktest.NewInbox(s.t)
	w := hooks.Create(inbox.URL, testkit.Query{Stream: testkit.Transfers})
	testkit.AwaitHead(s.t, server.Addr, chain.Add(
		testkit.Invoke(0, testkit.Token, contracts.Token.Call("mint", wallet, 5)),
		testkit.Invoke(0, testkit.Layouts, contracts.Layouts.Call("setMember", wallet, 5))))
	for _, stream := range []testkit.Stream{testkit.Updates, testkit.Transfers} {
		page := testkit.Result[map[string]any](s.t, server.Addr, "ethpush_read", stream, map[string]any{"fromBlock": 1, "includeCursor": false, "progress": 0})
		all = append(append(all, page), page["items"].([]any)...)
	}

	// While its first message waits, the webhook's place is pruned.
	first := inbox.Next().Defer()
	for *testkit.GetStatus(s.t, server.Addr).Oldest < 5 {
		chain.Grow(64)
		testkit.AwaitHead(s.t, server.Addr, chain.Head())
	}
	hooks.Update(w, webhooktest.Fields{"paused": false})
	inbox.Next().Repeats(first).Accept()
	return append(all, decode[any](string(first.Raw)), decode[any](string(inbox.Next().Accept().Raw)))
}

// depositOutputs returns the wallet's balances, once it has been sent a counterfeit too.
func (s *shell) depositOutputs() []any {
	forger := testkit.Addr(3)
	s.send(map[string]any{"from": forger, "data": contracts.Counterfeit.Creation})
	s.send(map[string]any{"from": forger, "to": crypto.CreateAddress(forger, 0), "data": fmt.Sprintf("%#x", contracts.Counterfeit.Call("transfer", wallet, 5))})
	var body string
	testkit.AwaitText(s.t, func() string {
		_, body = testkit.Get(s.t, s.addr(servicePort), "/"+wallet.Hex())
		return body
	}, "0x")
	return []any{decode[any](body)}
}

// texts says how to check each other block, by something that it has.
var texts = map[string]func(s *shell, text string){
	"name=acme":       (*shell).keyFile,
	"Account updates": (*shell).doctorReport,
	"proxy_pass":      (*shell).nginxLocation,
}

func textStep(t *testing.T, b block) step {
	t.Helper()
	for has, check := range texts {
		if strings.Contains(b.text, has) {
			return func(s *shell) { check(s, b.text) }
		}
	}
	t.Errorf("%s: no test reads this block: add it to texts", b)
	return nil
}

// keyFile checks that each key is let in, and that only one with `manage` has lists.
func (s *shell) keyFile(text string) {
	server := testkit.Serve(s.t, s.node().WSURL(), "--api-keys", testkit.WriteFile(s.t, filepath.Join(s.dir, "keys"), text))
	for line := range strings.Lines(text) {
		words := strings.Fields(comment.ReplaceAllString(line, ""))
		addr := server.Addr + "/" + words[0]
		testkit.GetStatus(s.t, addr)
		if err := testkit.Call(s.t.Context(), testkit.HTTP(addr), nil, "ethpush_getLists"); (err == nil) != slices.Contains(words, "manage") {
			s.t.Errorf("with %s ethpush_getLists gives the error %v", line, err)
		}
	}
}

// doctorReport compares the rows with those for a geth over HTTP, with no debug API.
func (s *shell) doctorReport(text string) {
	chain := testkit.NewChain(s.t, devnet.Config{NoDebug: true})
	chain.Add(testkit.Pay(0, wallet, 1))
	head := chain.Add()
	chain.SetSafe(head)
	chain.SetFinalized(head)
	testkit.Equal(s.t, "the rows", []string{verdicts(s.run("ethpush doctor --upstream " + chain.HTTPURL()))}, verdicts(text))
}

var doctorRow = regexp.MustCompile(`(?m)^  (\S.*?)  +(\w+)  `)

// verdicts returns the first two columns of a report of `ethpush doctor`.
func verdicts(report string) (rows string) {
	for _, row := range doctorRow.FindAllStringSubmatch(report, -1) {
		rows += row[1] + " " + row[2] + "\n"
	}
	return rows
}
