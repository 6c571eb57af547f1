package main

import (
	"bytes"
	"context"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/urfave/cli/v3"

	"github.com/ethpush/ethpush/internal/dev/devnet"
	"github.com/ethpush/ethpush/internal/testkit"
	"github.com/ethpush/ethpush/internal/testkit/natstest"
)

func TestMain(m *testing.M) {
	natstest.Main()
	m.Run()
}

func runArgs(t testing.TB, args ...string) (status int, stdout, stderr string) {
	var out, errs bytes.Buffer
	status = run(testkit.Context(t), append([]string{"ethpush"}, args...), &out, &errs)
	return status, out.String(), errs.String()
}

func TestWhatStopsTheStartGetsOneLineThatSaysWhatToDo(t *testing.T) {
	node, dir := testkit.NewChain(t, devnet.Config{}), t.TempDir()
	busy, err := net.Listen("tcp", "127.0.0.1:0")
	testkit.OK(t, err)
	defer busy.Close()
	locked, lockedDev := t.TempDir(), t.TempDir()
	testkit.Serve(t, node.WSURL(), "--data-dir", locked)
	testkit.Dev(t, "--data-dir", lockedDev)

	serve := func(args ...string) []string {
		return append([]string{"serve", "--upstream", node.WSURL(), "--listen", "127.0.0.1:0", "--data-dir", t.TempDir()}, args...)
	}
	for _, c := range []struct{ args, want []string }{
		{[]string{"serve", "--upstream", "ws://" + testkit.FreeAddr(t), "--listen", "127.0.0.1:0", "--data-dir", t.TempDir()}, []string{"refused", "--upstream"}},
		{serve("--listen", busy.Addr().String()), []string{"already in use", "--listen"}},
		{serve("--admin", busy.Addr().String()), []string{"already in use", "--admin"}},
		{serve("--data-dir", locked), []string{"in use by another ethpush", "--data-dir"}},
		{[]string{"dev", "--listen", "127.0.0.1:0", "--data-dir", lockedDev}, []string{"another development chain is using", "--data-dir"}},
		{serve("--data-dir", testkit.WriteFile(t, filepath.Join(dir, "file"), "")), []string{"cannot create the data folder"}},
		{serve("--wrapped-native", "weth"), []string{"--wrapped-native", "20 bytes"}},
		{[]string{"serve"}, []string{"name a node with --upstream"}},
		{[]string{"serve", "ws://localhost/secret"}, []string{"takes only flags"}},
		{[]string{"server"}, []string{`no command "server"`}},
		{serve("--upstreams", "x"), []string{"upstreams", "ethpush serve --help"}},
		{serve("--listen", "8645"), []string{"--listen a host and port"}},
		{serve("--retain", "7d"), []string{"retain", "7d"}},
		{serve("--start-block", "-1"), []string{"start-block"}},
		{serve("--max-filters", "0"), []string{"--max-filters is 0; want more than zero"}},
		{serve("--account-source", "both"), []string{"want one of auto, replay, trace, off"}},
		{serve("--log-level", "loud"), []string{"--log-level"}},
		{serve("--allow", "debug_["), []string{`--allow "debug_["`}},
		{serve("--origin", "https://example.com/app"), []string{"--origin"}},
		{serve("--trusted-proxy", "nginx"), []string{`--trusted-proxy "nginx"`}},
		{serve("--webhook-allow", "example.com"), []string{`--webhook-allow has "example.com"`, "public"}},
		{serve("--webhook-proxy", "user:secret@proxy"), []string{"--webhook-proxy wants"}},
		{serve("--nats-webhook-bytes", "1000"), []string{"--nats-webhook-bytes is 1000; want at least"}},
		{serve("--tls-cert", "cert.pem"), []string{"go together"}},
		{serve("--genesis", filepath.Join(dir, "none.json")), []string{"none.json"}},
		{serve("--upstream-header", "secret"), []string{`"Name: value"`}},
		{serve("--api-keys", testkit.WriteFile(t, filepath.Join(dir, "short"), "# keys\n\nsecret\n")), []string{"short, line 3", "16 to 256"}},
		{serve("--api-keys", testkit.WriteFile(t, filepath.Join(dir, "empty"), "# none\n")), []string{"has no keys"}},
		{[]string{"dev", "--listen", "0.0.0.0:0"}, []string{"--expose"}},
		{[]string{"dev", "--listen", ":0"}, []string{"--expose"}},
	} {
		status, stdout, stderr := runArgs(t, c.args...)
		if testkit.Contains(t, stderr, c.want...); status != 1 || stdout != "" || strings.Count(stderr, "\n") != 1 || strings.Contains(stderr, "secret") {
			t.Errorf("%q: status %d, with %q and %q", c.args, status, stdout, stderr)
		}
	}
}

// The upstream isn't there, so the port is closed again before it serves anything.
func TestListeningBeyondLoopbackWithoutKeysIsWarnedOf(t *testing.T) {
	keys := testkit.WriteFile(t, filepath.Join(t.TempDir(), "keys"), strings.Repeat("k", 16))
	for flags, want := range map[string]bool{"--listen=0.0.0.0:0": true, "--listen=127.0.0.1:0": false, "--listen=0.0.0.0:0 --api-keys=" + keys: false} {
		_, _, log := runArgs(t, append(strings.Fields("serve "+flags), "--upstream", "http://"+testkit.FreeAddr(t), "--data-dir", t.TempDir())...)
		if strings.Contains(log, "no API keys") != want {
			t.Errorf("%s logged: %s", flags, log)
		}
	}
}

func TestEveryFlagIsAVariableAndIsDocumented(t *testing.T) {
	pages, err := filepath.Glob(testkit.RepoPath("docs/*.md"))
	testkit.OK(t, err)
	var docs []byte
	for _, page := range pages {
		text, err := os.ReadFile(page)
		testkit.OK(t, err)
		docs = append(docs, text...)
	}
	for _, cmd := range []*cli.Command{devCommand(), serveCommand(), watchCommand(), doctorCommand()} {
		for _, flag := range cmd.Flags {
			name := flag.Names()[0]
			if want := "ETHPUSH_" + strings.ToUpper(strings.ReplaceAll(name, "-", "_")); !slices.Contains(flag.(cli.DocGenerationFlag).GetEnvVars(), want) {
				t.Errorf("%s --%s doesn't read %s", cmd.Name, name, want)
			}
			if !bytes.Contains(docs, []byte("`--"+name+"`")) && !bytes.Contains(docs, []byte("`--"+name+" ")) {
				t.Errorf("%s --%s is not in the docs", cmd.Name, name)
			}
		}
	}
}

func TestListsInVariablesKeepTheirOwnCommas(t *testing.T) {
	t.Setenv("ETHPUSH_UPSTREAM", "https://a.example/v1?tags=x,y, wss://b.example,/run/geth.ipc")
	t.Setenv("ETHPUSH_UPSTREAM_HEADER", "Accept: a, b\nX-Key: c:d")
	cmd := &cli.Command{Flags: upstreamFlags(), DisableSliceFlagSeparator: true}
	cmd.Action = func(context.Context, *cli.Command) error { return nil }
	testkit.OK(t, cmd.Run(t.Context(), []string{"ethpush"}))
	cfg, err := upstreamConfig(cmd)
	testkit.OK(t, err)
	got := append(cfg.URLs, cfg.Headers.Get("Accept"), cfg.Headers.Get("X-Key"))
	if want := []string{"https://a.example/v1?tags=x,y", "wss://b.example", "/run/geth.ipc", "a, b", "c:d"}; !slices.Equal(got, want) {
		t.Errorf("got %q; want %q", got, want)
	}
}

func TestVersionAndCompletion(t *testing.T) {
	for args, want := range map[string]string{
		"--version":       "ethpush version " + currentVersion(),
		"completion bash": "complete ",
		"completion zsh":  "#compdef ethpush",
		"completion fish": "complete -c ethpush",
	} {
		status, stdout, stderr := runArgs(t, strings.Fields(args)...)
		if testkit.Contains(t, stdout, want); status != 0 {
			t.Errorf("%s: status %d: %s", args, status, stderr)
		}
	}
	// This is how those scripts ask. The library reads it from the process's own arguments.
	offered, err := exec.Command(testkit.Binary(t), "serve", "--max-fi", "--generate-shell-completion").Output()
	testkit.OK(t, err)
	testkit.Contains(t, string(offered), "--max-filters", "--max-filter-entries")
}
