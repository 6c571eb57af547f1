package clients

import (
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/ethpush/ethpush/internal/dev/contracts"
	"github.com/ethpush/ethpush/internal/dev/devnet"
	"github.com/ethpush/ethpush/internal/testkit"
)

var payments = []testkit.Tx{testkit.Pay(0, me, 1), testkit.Pay(1, testkit.Addr(2), 2), testkit.Invoke(0, testkit.Token, contracts.Token.Call("mint", me, 3))}

// eachMode runs a test with a chain, its server, and the arguments of a watcher that has a cursor file.
func eachMode(t *testing.T, test func(t *testing.T, m mode, chain *testkit.Chain, server *testkit.Process, file string, args []string)) {
	t.Parallel()
	for _, m := range []mode{defaultMode, transfersMode} {
		t.Run(string(m), func(t *testing.T) {
			t.Parallel()
			chain, server := serve(t)
			file := filepath.Join(t.TempDir(), "cursor")
			test(t, m, chain, server, file, append(m.flags(server.Addr), "--cursor-file", file))
		})
	}
}

func readFile(path string) string { return string(testkit.Must(os.ReadFile(path))) }

func (p *program) stop(signal os.Signal) {
	p.t.Helper()
	testkit.OK(p.t, p.Process.Signal(signal))
	if signal == os.Kill {
		_ = p.wait()
	} else {
		p.finish()
	}
}

func TestWatchResumesAcrossAReorg(t *testing.T) {
	eachMode(t, func(t *testing.T, m mode, chain *testkit.Chain, server *testkit.Process, file string, args []string) {
		watch(t, args...).stop(os.Kill) // it has printed nothing, but has its place
		fork, args := chain.Head(), append(args, "--from-block", "1000")

		var abandoned byStream
		for i, signal := range []os.Signal{os.Interrupt, syscall.SIGTERM, os.Kill, os.Interrupt} {
			branch := chain.Branch(fork, i+1, append(payments, testkit.Pay(0, me, int64(10+i)))...)
			testkit.AwaitHead(t, server.Addr, chain.Move(branch[i]))
			want := wantOfMe(chain, m, branch...)
			for stream, items := range abandoned {
				want[stream] = append(testkit.Removals(items), want[stream]...)
			}
			p := watch(t, args...)
			p.expectItems(want)
			for stream := range want {
				if signal == os.Kill { // only what has been saved is sure to be taken back
					end := testkit.Read(t, server.Addr, testkit.Query{Stream: stream, Nonce: stream == testkit.Updates}).Cursor
					testkit.AwaitText(t, func() string { return readFile(file) }, end)
				}
			}
			p.stop(signal)
			p.expectItems(want)
			abandoned = wantOfMe(chain, m, branch...)
		}
	})
}

func TestWatchLosesNothingWhenStoppedInABacklog(t *testing.T) {
	eachMode(t, func(t *testing.T, m mode, chain *testkit.Chain, server *testkit.Process, file string, args []string) {
		watch(t, args...).stop(os.Interrupt)
		first := readFile(file)
		want := wantOfMe(chain, m, chain.Grow(10, slices.Repeat(payments, 10)...)...) // more than a pipe holds
		testkit.AwaitHead(t, server.Addr, chain.Head())

		for _, signal := range []os.Signal{os.Kill, syscall.SIGTERM} {
			testkit.WriteFile(t, file, first)
			stalled := exec.CommandContext(t.Context(), testkit.Binary(t), append([]string{"watch"}, args...)...)
			pipe := testkit.Must(stalled.StdoutPipe())
			testkit.OK(t, stalled.Start())
			testkit.Eventually(t, "a save", func() bool { return readFile(file) != first })
			testkit.OK(t, stalled.Process.Signal(signal))
			before := parseLines(t, slices.Collect(strings.Lines(string(testkit.Must(io.ReadAll(pipe))))))
			_ = stalled.Wait()

			p := watch(t, args...)
			last := wantOfMe(chain, m, chain.Add(payments...))
			for stream := range want {
				want[stream] = append(want[stream], last[stream]...)
				testkit.Eventually(t, "the last item", func() bool {
					got := parseLines(t, p.lines())[stream]
					return len(got) > 0 && got[len(got)-1].Key() == want[stream][len(want[stream])-1].Key()
				})
			}
			p.stop(os.Interrupt)
			for stream, all := range want {
				before, after := before[stream], parseLines(t, p.lines())[stream]
				testkit.Same(t, before, all[:len(before)])
				testkit.Same(t, after, all[len(all)-len(after):])
				if repeats := len(before) + len(after) - len(all); repeats < 0 || repeats > 0 && signal != os.Kill {
					t.Errorf("%s, %s: %d items before and %d after, of %d", signal, stream, len(before), len(after), len(all))
				}
			}
		}
	})
}

func TestWatchKeepsAStartThatHasNoCursor(t *testing.T) {
	t.Parallel()
	chain := testkit.NewChain(t, devnet.Config{})
	chain.Move(chain.OnAt(chain.Head(), uint64(time.Now().Add(-3*time.Hour).Unix())))
	server := testkit.Serve(t, chain.WSURL())
	testkit.AwaitHead(t, server.Addr, chain.Head())
	args := append(defaultMode.flags(server.Addr), "--cursor-file", t.TempDir()+"/cursor")
	watch(t, append(args, "--since", "2h")...).stop(os.Kill)
	block := chain.Move(chain.OnAt(chain.Head(), uint64(time.Now().Add(-time.Hour).Unix()), payments...))
	watch(t, append(args, "--since", "1m")...).expectItems(wantOfMe(chain, defaultMode, block))
}

func TestWatchSavesMarkersAndStartsAStreamThatWasOff(t *testing.T) {
	t.Parallel()
	chain, off := serve(t, "--account-source", "off")
	file := filepath.Join(t.TempDir(), "cursor")
	chain.Grow(3)
	testkit.AwaitHead(t, off.Addr, chain.Head())
	p := watch(t, append(defaultMode.flags(off.Addr), "--cursor-file", file, "--from-block", "2")...)
	testkit.AwaitText(t, func() string { return readFile(file) }, testkit.Read(t, off.Addr, testkit.Query{Stream: testkit.Receipts}).Cursor)
	p.stop(os.Kill)

	on := testkit.Serve(t, chain.WSURL())
	testkit.AwaitHead(t, on.Addr, chain.Head())
	p = watch(t, append(defaultMode.flags(on.Addr), "--cursor-file", file)...)
	p.await("no cursor for the account updates, so they start now")
	p.expectItems(wantOfMe(chain, defaultMode, chain.Add(payments...)))
}

func TestWatchResumesWithoutEtherOnlyIfItHadNone(t *testing.T) {
	t.Parallel()
	chain, on := serve(t)
	off := testkit.Serve(t, chain.WSURL(), "--account-source", "off")
	testkit.AwaitHead(t, off.Addr, chain.Head())
	file := filepath.Join(t.TempDir(), "cursor")
	at := func(server *testkit.Process) []string {
		return append(transfersMode.flags(server.Addr), "--cursor-file", file)
	}
	for _, server := range []*testkit.Process{off, off, on} {
		watch(t, at(server)...).stop(os.Interrupt)
	}
	watchFails(t, "to do without that, delete "+file, at(off)...)
}

func TestWatchWithACursorFileWaitsForTheServer(t *testing.T) {
	t.Parallel()
	const key = "0123456789abcdef0123456789abcdef"
	dir := t.TempDir()
	server := testkit.NewProcess(t, "dev", "--api-keys", testkit.WriteFile(t, dir+"/keys", key))
	sidecar := func(url, file string) *program {
		p := start(t, dir, testkit.Binary(t), "watch", "--url", url, "--cursor-file", file, me.Hex())
		p.await("Waiting for the server")
		return p
	}
	socket, reader, wrong := sidecar("ws://"+server.Addr+"/"+key, "a"), sidecar("http://"+server.Addr+"/"+key, "b"), sidecar("ws://"+server.Addr+"/wrong", "c")
	server.Start()
	socket.await("Watching")
	reader.await("Watching")
	if wrong.await("401"); wrong.wait() == nil {
		t.Error("a wrong key ended with status 0")
	}
}

func TestWatchRefusesACursorFileThatItCannotUse(t *testing.T) {
	t.Parallel()
	_, server := serve(t)
	file := filepath.Join(t.TempDir(), "cursor")
	with := func(m mode, file string) []string { return append(m.flags(server.Addr), "--cursor-file", file) }
	p := watch(t, with(transfersMode, file)...)
	watchFails(t, "another watcher is using it", with(transfersMode, file)...)
	p.stop(os.Interrupt)
	watchFails(t, "made with --transfers", with(defaultMode, file)...)
	watchFails(t, "folder must exist", with(defaultMode, file+".gone/cursor")...)
	watchFails(t, "--cursor-file is empty", with(defaultMode, "")...)
	testkit.WriteFile(t, file, strings.Replace(readFile(file), `"AQ`, `"A`, 1))
	watchFails(t, "cut short or changed (code -32602); to start again, delete "+file, with(transfersMode, file)...)
}

func TestWatchEndsWhenItCannotSave(t *testing.T) {
	t.Parallel()
	chain, server := serve(t)
	dir := t.TempDir()
	p := watch(t, append(transfersMode.flags(server.Addr), "--cursor-file", dir+"/cursor")...)
	testkit.OK(t, os.Rename(dir, t.TempDir()+"/moved"))
	chain.Add(payments...)
	if p.await("cannot save --cursor-file"); p.wait() == nil {
		t.Error("it ended with status 0")
	}
}
