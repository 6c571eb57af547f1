package nodes

import (
	"bufio"
	"fmt"
	"net"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/ethpush/ethpush/internal/testkit"
)

// TestNodeDiesWithItsTest kills a test process, which gets no chance to clean up.
func TestNodeDiesWithItsTest(t *testing.T) {
	if os.Getenv("ETHPUSH_TEST_HOLD_NODE") != "" {
		fmt.Println(Anvil(t).addr)
		time.Sleep(time.Minute)
		return
	}
	testkit.NPMPath(t, "@foundry-rs/anvil-*/bin/anvil")
	child := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
	child.Env = append(os.Environ(), "ETHPUSH_TEST_HOLD_NODE=1", "TMPDIR="+t.TempDir())
	stdout, err := child.StdoutPipe()
	if err != nil {
		t.Fatal(err)
	}
	if err := child.Start(); err != nil {
		t.Fatal(err)
	}
	line, _ := bufio.NewReader(stdout).ReadString('\n')
	listens := func() bool {
		conn, err := net.Dial("tcp", strings.TrimSpace(line))
		return err == nil && conn.Close() == nil
	}
	was := listens()
	_ = child.Process.Kill()
	_ = child.Wait()
	if !was {
		t.Fatalf("no node at %q", line)
	}
	for deadline := time.Now().Add(time.Minute); listens(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("the node outlived its test")
		}
	}
}
