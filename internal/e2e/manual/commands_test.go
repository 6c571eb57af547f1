package manual

import (
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/ethpush/ethpush/internal/testkit"
	"github.com/ethpush/ethpush/internal/testkit/natstest"
	"github.com/ethpush/ethpush/internal/testkit/webhooktest"
)

// commands says how to run a line of any page, and what it must do. The first whose pattern fits the line's start is taken.
var commands = []struct {
	pattern string
	run     func(s *shell, line string)
}{
	{`(export )?[A-Z_]+=`, (*shell).assign},
	{`ethpush dev\b`, (*shell).ethpushDev},
	{`ethpush serve\b`, (*shell).ethpushServe},
	{`ethpush doctor\b`, (*shell).ethpushDoctor},
	{`ethpush backup\b`, (*shell).ethpushBackup},
	{`ethpush watch\b`, (*shell).ethpushWatch},
	{`ethpush list add\b`, (*shell).listAdd},
	{`ethpush webhook add\b`, (*shell).webhookAdd},
	{`ethpush webhook listen\b`, (*shell).webhookListen},
	{`nats-server\b`, (*shell).natsServer},
	{`go install\b`, (*shell).goInstall},
	{`python3 examples/deposits/`, (*shell).depositService},
	{`curl http://127.0.0.1:` + servicePort, (*shell).depositBalances},
	{`(node|sh|python3) examples/`, (*shell).example},

	// TestGoPrograms and TestTypeScriptPrograms set their projects up with these.
	{goSetup, func(*shell, string) {}},
	{npmSetup, func(*shell, string) {}},

	// These are not run, since they would run this test again.
	{`make test(-short)?$`, func(s *shell, line string) { testkit.Contains(s.t, dryRun(s.t, line), "go test", "./...") }},
	{`\.ci/run$`, func(s *shell, line string) { s.run(fmt.Sprintf("test -x %q && bash -n %[1]q", testkit.RepoPath(line))) }},
}

var (
	comment = regexp.MustCompile(`(^|\s)#.*`)
	aList   = regexp.MustCompile(`list:([a-z0-9._-]+)`)
)

// commands returns the lines of a block without their comments, and with `ethpush` for `go run ./cmd/ethpush`.
func (b block) commands() (lines []string) {
	for line := range strings.Lines(strings.NewReplacer("\\\n", "", "go run ./cmd/ethpush", "ethpush").Replace(b.text)) {
		line, prompted := strings.CutPrefix(line, "$ ")
		if line = strings.Join(strings.Fields(comment.ReplaceAllString(line, "")), " "); line != "" && (prompted || b.lang == "sh") {
			lines = append(lines, line)
		}
	}
	return lines
}

func startsWith(pattern, line string) bool {
	return regexp.MustCompile("^" + pattern).MatchString(line)
}

func commandStep(t *testing.T, b block, line string) step {
	t.Helper()
	for _, c := range commands {
		if startsWith(c.pattern, line) {
			return func(s *shell) { c.run(s, s.localize(line)) }
		}
	}
	t.Errorf("%s: no test runs `%s`: add it to commands", b, line)
	return nil
}

// flagValue returns the word after a flag, or "" if the line hasn't that flag.
func flagValue(line, flag string) string {
	_, rest, _ := strings.Cut(line, " "+flag+" ")
	value, _, _ := strings.Cut(rest, " ")
	return value
}

// fillLists puts the wallet in each list that a line or a request names.
func (s *shell) fillLists(text string) {
	for _, found := range aList.FindAllStringSubmatch(text, -1) {
		testkit.AddToList(s.t, s.devAddr(), found[1], wallet)
	}
}

func (s *shell) assign(line string) {
	name, _, _ := strings.Cut(strings.TrimPrefix(line, "export "), "=")
	s.env = append(s.env, name+"="+s.run(line+`; printf %s "$`+name+`"`))
}

func (s *shell) ethpushDev(line string) {
	s.dev.stop()
	s.dev = s.startEthpush(devPort, line)
	_, html := testkit.Get(s.t, s.devAddr(), "/")
	testkit.Contains(s.t, html, "<html")
	if strings.Contains(line, "--demo") {
		testkit.AwaitText(s.t, s.follows(s.dev).output.String, "bob") // the demo's own traffic
	}
	if strings.Contains(line, "--finality-depth") && strings.Contains(line, "--block-time") {
		s.streams(request{"ethpush_read", []any{"transfers", map[string]any{"finality": "finalized"}}})
	}
}

func (s *shell) ethpushServe(line string) {
	addr := s.addr(servePort)
	if file := flagValue(line, "--api-keys"); file != "" {
		keys := testkit.Must(findBlock("docs/operations.md", "name=acme")).text
		testkit.WriteFile(s.t, filepath.Join(s.dir, file), keys)
		addr += "/" + strings.Fields(keys)[0]
	}
	s.server.stop()
	s.server = s.startEthpush(servePort, line)
	q := testkit.Query{Stream: testkit.Transfers, Addresses: []testkit.Entry{{To: wallet}}}
	feed := testkit.Reading.Open(s.t, addr, q)
	feed.Expect(s.t, s.node().Want(q, s.node().Add(testkit.Pay(0, wallet, 2)))...)
}

func (s *shell) ethpushDoctor(line string) {
	testkit.Contains(s.t, verdicts(s.run(line)), "Receipts ok", "Account updates ok")
}

// ethpushBackup backs the page's server up, and then restores a list that was deleted, with the command in the page's text.
func (s *shell) ethpushBackup(line string) {
	addr := s.addr(servePort)
	testkit.AddToList(s.t, addr, "kept", wallet)
	s.run(line)
	testkit.Result[bool](s.t, addr, "ethpush_deleteList", "kept")
	operations, _ := pageAt("docs/operations.md")
	s.run(s.localize(regexp.MustCompile("ethpush restore --[^`]+").FindString(operations.prose)))
	testkit.Equal(s.t, "the restored list", testkit.Must(testkit.GetList(s.t.Context(), addr, "kept")), wallet)
}

func (s *shell) ethpushWatch(line string) {
	s.devAddr()
	s.fillLists(line)
	if strings.Contains(line, "--since") {
		s.follows(s.recalls(line)).stop()
	} else {
		s.follows(s.start(line)).stop()
	}
}

// listAdd takes the wallet to be what the line adds.
func (s *shell) listAdd(line string) {
	addr := s.devAddr()
	if file := flagValue(line, "--file"); file != "" {
		testkit.WriteFile(s.t, filepath.Join(s.dir, file), wallet.Hex())
	}
	name, _, _ := strings.Cut(s.run(line), ":")
	testkit.Equal(s.t, "the list", testkit.Must(testkit.GetList(s.t.Context(), addr, name)), wallet)
}

func (s *shell) webhookAdd(line string) {
	server := webhooktest.Server{T: s.t, Addr: s.devAddr()}
	s.fillLists(line)
	output := s.run(line)
	i := slices.IndexFunc(server.All(), func(w webhooktest.Webhook) bool { return strings.Contains(output, w.ID) })
	if i < 0 {
		s.t.Fatal("it printed no ID of a webhook")
	}
	s.posts(server.All()[i])
}

func (s *shell) webhookListen(line string) {
	s.follows(s.listen(receiverPort, line+" --listen "+s.addr(receiverPort))).stop()
}

// natsServer runs the server that go.mod names, which has the program's own flags.
func (s *shell) natsServer(line string) {
	nats := natstest.Start(s.t, strings.Fields(line)[1:]...)
	s.addrs[natsPort] = strings.TrimPrefix(nats.URL, "nats://")
	s.t.Cleanup(func() {
		if account := testkit.Must(nats.JetStream().AccountInfo(testkit.Context(s.t))); account.Streams == 0 {
			s.t.Error("no server has used NATS")
		}
	})
}

func (s *shell) goInstall(line string) {
	s.run(fmt.Sprintf(`cd %q && GOBIN=%q GOFLAGS="-buildvcs=false -ldflags=-w" %s`, testkit.RepoPath(), s.dir, line))
	testkit.Contains(s.t, s.run("./ethpush --version"), "ethpush version")
}

func (s *shell) example(line string) {
	program, _, _ := strings.Cut(line, " ")
	if testkit.Program(s.t, program); program == "node" {
		testkit.NPMPath(s.t, "viem")
	}
	s.devAddr()
	s.follows(s.start(line)).stop()
}

func (s *shell) depositService(line string) {
	testkit.Program(s.t, "python3")
	testkit.AwaitText(s.t, s.start(line).output.String, "listening")
}

func (s *shell) depositBalances(line string) {
	testkit.Program(s.t, "curl")
	paid := s.pay()
	testkit.Eventually(s.t, "a payment is credited", func() bool { return paid.isIn(s.run(line)) })
}
