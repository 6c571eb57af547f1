package clients

import (
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ethpush/ethpush/internal/testkit"
)

func TestClientsBehindAnAPIKey(t *testing.T) {
	testkit.SkipIfShort(t)
	t.Parallel()
	const key = "0123456789abcdef0123456789abcdef"
	server := testkit.Dev(t, "--api-keys", testkit.WriteFile(t, filepath.Join(t.TempDir(), "keys"), key+"\n"))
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
