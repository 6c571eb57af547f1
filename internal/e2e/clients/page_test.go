package clients

import (
	"net/http"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ethpush/ethpush/internal/dev/contracts"
	"github.com/ethpush/ethpush/internal/testkit"
)

func TestPage(t *testing.T) {
	testkit.SkipIfShort(t)
	t.Parallel()
	chromium := needChromium(t)
	start(t, "testdata", "node", "page.js", chromium, testkit.Dev(t).Addr, contracts.Token.Creation.String()).finish()
}

func TestPageOfTheDemo(t *testing.T) {
	testkit.SkipIfShort(t)
	t.Parallel()
	chromium := needChromium(t)
	start(t, "testdata", "node", "demo.js", chromium, testkit.Dev(t, "--demo").Addr).finish()
}

func TestPageBehindAnAPIKey(t *testing.T) {
	testkit.SkipIfShort(t)
	t.Parallel()
	chromium := needChromium(t)
	const key = "0123456789abcdef0123456789abcdef"
	keys := filepath.Join(t.TempDir(), "keys")
	testkit.WriteFile(t, keys, key+"\n")
	server := testkit.Dev(t, "--api-keys", keys)
	start(t, "testdata", "node", "key.js", chromium, server.Addr, key).finish()
	watch(t, "--url", "ws://"+server.Addr+"/"+key, me.Hex())
	eachClient(t, func(t *testing.T, follow func(*testing.T, job) *follower, scheme string) {
		want := "401"
		if strings.HasSuffix(t.Name(), "TypeScript/ws") && hasBuiltInWebSocket() {
			want = "could not connect"
		}
		if _, failure := follow(t, job{URLs: []string{scheme + server.Addr}, Stream: testkit.Receipts}).failure(); !strings.Contains(failure.Message, want) {
			t.Errorf("with no key, got %q", failure.Message)
		}
	})
}

// hasBuiltInWebSocket reports whether Node is 22 or later. Its WebSocket, like a browser's, hides the status that refused it.
func hasBuiltInWebSocket() bool {
	return exec.Command("node", "-e", "process.exit(globalThis.WebSocket ? 0 : 1)").Run() == nil
}

func TestPageLogic(t *testing.T) {
	t.Parallel()
	needNode(t)
	testkit.Run(t, "testdata", "node", "logic.js")
}

func TestPageCanBeTurnedOff(t *testing.T) {
	testkit.SkipIfShort(t)
	t.Parallel()
	server := testkit.Dev(t, "--no-page")
	for _, path := range []string{"/", "/assets/main.js"} {
		status, body, err := testkit.HTTP(server.Addr).Do(testkit.Context(t), http.MethodGet, path, nil)
		if err != nil || strings.Contains(string(body), "<html") || path != "/" && status == http.StatusOK {
			t.Errorf("GET %s: status %d, error %v, body %.80s", path, status, err, body)
		}
	}
}
