package main

import (
	"bytes"
	"compress/gzip"
	"math/big"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/rlp"

	"github.com/ethpush/ethpush/internal/app"
	"github.com/ethpush/ethpush/internal/deliver/webhook"
	"github.com/ethpush/ethpush/internal/dev/devnet"
	"github.com/ethpush/ethpush/internal/testkit"
	"github.com/ethpush/ethpush/internal/testkit/inprocess"
	"github.com/ethpush/ethpush/internal/testkit/natstest"
	"github.com/ethpush/ethpush/internal/testkit/webhooktest"
)

// operator runs `ethpush backup` and `ethpush restore` on one server.
type operator struct {
	*testing.T
	*inprocess.Rig
}

func newOperator(t *testing.T, chain *testkit.Chain, cfg app.Config) operator {
	return operator{t, inprocess.Serve(t, chain, cfg)}
}

func (o operator) does(command, file, want string) {
	o.Helper()
	if status, stdout, stderr := runArgs(o.T, command, "--data-dir", o.Config.DataDir, file); status != 0 || !strings.Contains(stdout, want) {
		o.Fatalf("%s: status %d, with %q and %q; want %q", command, status, stdout, stderr, want)
	}
}

func (o operator) isRefused(command, file, want string) {
	o.Helper()
	if status, stdout, stderr := runArgs(o.T, command, "--data-dir", o.Config.DataDir, file); status != 1 || stdout != "" || !strings.Contains(stderr, want) {
		o.Errorf("%s: status %d, with %q and %q; want %q", command, status, stdout, stderr, want)
	}
}

func (o operator) hasList(name string, want ...common.Address) {
	o.Helper()
	got, err := testkit.GetList(testkit.Context(o.T), o.Addr, name)
	if !slices.Equal(got, slices.SortedFunc(slices.Values(want), common.Address.Cmp)) || err != nil {
		o.Errorf("%s has %d addresses, not the %d that it should: %v", name, len(got), len(want), err)
	}
}

func TestABackupRestoresOnAnEmptyMachine(t *testing.T) {
	t.Parallel()
	for name, config := range map[string]func(*testing.T) app.Config{
		"alone": func(*testing.T) app.Config { return app.Config{} },
		"in a cluster": func(t *testing.T) (cfg app.Config) {
			testkit.SkipIfShort(t)
			cfg.NATS.URLs = []string{natstest.Start(t, "-js").URL}
			return cfg
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			chain, file, who := testkit.NewChain(t, devnet.Config{}), filepath.Join(t.TempDir(), "backup"), testkit.Addresses(0, 10_500)
			serve := func() operator {
				cfg := config(t)
				cfg.Webhooks.Allow.Ranges = webhook.Loopback
				return newOperator(t, chain, cfg)
			}
			old, inbox := serve(), webhooktest.NewInbox(t)
			testkit.AddToList(t, old.Addr, "deposits", who...)
			testkit.AddToList(t, old.Addr, "empty")
			testkit.RemoveFromList(t, old.Addr, "deposits", who[0])
			q := testkit.Query{Stream: testkit.Transfers, Addresses: []testkit.Entry{{To: who[1]}}, Lists: map[common.Address]string{who[1]: "deposits"}}
			filter := testkit.Polling.Open(t, old.Addr, q)
			hook := webhooktest.Server{T: t, Addr: old.Addr}.Create(inbox.URL, q)
			filter.Expect(t, chain.Want(q, old.Extend(testkit.Pay(0, who[1], 1)))...)
			inFlight := inbox.Next()
			old.does("backup", file, "Wrote")
			old.Stop()

			missed := chain.Add(testkit.Pay(0, who[0], 2), testkit.Pay(0, who[1], 3))
			fresh := serve()
			fresh.does("restore", file, "Lists: 2. Addresses in them: 10499. HTTP filters that the server lacked: 1.\nWebhooks that it lacked: 1.")
			fresh.Restart()
			fresh.hasList("deposits", who[1:]...)
			fresh.hasList("empty")
			filter.Conn = testkit.HTTP(fresh.Addr)
			filter.Expect(t, chain.Want(q, missed)...)
			hooks, newInbox := webhooktest.Server{T: t, Addr: fresh.Addr}, webhooktest.NewInbox(t)
			testkit.Contains(t, hooks.AwaitState(hook, "paused").LastError, "restored from a backup")
			hooks.Update(hook, webhooktest.Fields{"url": newInbox.URL, "paused": false})
			if !newInbox.Next().Repeats(inFlight).Accept().SignedWith(hook.Secret) {
				t.Error("the webhook has lost its secret")
			}
			newInbox.Expect(chain.Want(q, missed)...)

			// A second time takes away no address, and moves no filter or webhook back.
			testkit.AddToList(t, fresh.Addr, "empty", who[2])
			fresh.does("restore", file, "lacked: 0.")
			fresh.hasList("empty", who[2])
			newInbox.Expect(filter.Expect(t, chain.Want(q, fresh.Extend(testkit.Pay(0, who[1], 4)))...)...)
		})
	}
}

func TestABackupIsOnlyForTheServersOwnUser(t *testing.T) {
	t.Parallel()
	o, file := newOperator(t, testkit.NewChain(t, devnet.Config{}), app.Config{Admin: testkit.FreeAddr(t)}), filepath.Join(t.TempDir(), "backup")
	o.does("backup", file, "Wrote")
	for _, path := range []string{file, filepath.Join(o.Config.DataDir, "control")} {
		if mode := testkit.Must(os.Stat(path)).Mode(); mode&0o077 != 0 {
			t.Errorf("%s has the mode %s", path, mode)
		}
	}
	for _, addr := range []string{o.Addr, o.Config.Admin} {
		if status, _ := testkit.Get(t, addr, "/backup"); status < 400 {
			t.Errorf("a port answers with %d", status)
		}
	}
}

func TestABadBackupIsRefusedAndChangesNothing(t *testing.T) {
	t.Parallel()
	o, dir := newOperator(t, testkit.NewChain(t, devnet.Config{}), app.Config{}), t.TempDir()
	file := filepath.Join(dir, "backup")
	testkit.AddToList(t, o.Addr, "deposits", testkit.Addresses(0, 500)...)
	o.does("backup", file, "Wrote")
	o.does("backup", file, "Wrote") // over the last
	testkit.Result[bool](t, o.Addr, "ethpush_deleteList", "deposits")

	whole := testkit.Must(os.ReadFile(file))
	flipped := slices.Clone(whole)
	flipped[len(flipped)/2] ^= 1
	withHeader := func(format uint64, chainID *big.Int) []byte {
		var packed bytes.Buffer
		w := gzip.NewWriter(&packed)
		testkit.OK(t, rlp.Encode(w, []any{"ethpush backup", format, chainID}))
		testkit.OK(t, w.Close())
		return packed.Bytes()
	}
	for _, bad := range []struct {
		content []byte
		want    string
	}{
		{whole[:len(whole)/2], "cut short"}, {whole[:len(whole)-1], "cut short"}, {flipped, "damaged"},
		{nil, "not a backup"}, {[]byte("0x1234\n"), "not a backup"},
		{withHeader(3, big.NewInt(1337)), "upgrade ethpush"}, {withHeader(1, big.NewInt(5)), "it is of chain 5"},
	} {
		o.isRefused("restore", testkit.WriteFile(t, filepath.Join(dir, "bad"), string(bad.content)), bad.want)
	}
	testkit.Equal(t, "the lists", testkit.Result[[]any](t, o.Addr, "ethpush_getLists"))

	o.isRefused("backup", testkit.WriteFile(t, filepath.Join(dir, "bad"), "notes"), "will not replace")
	o.isRefused("backup", dir, "not a plain file")
	o.Stop()
	o.isRefused("backup", file, "give the --data-dir of one that is running")
	if left := testkit.Must(os.ReadDir(dir)); len(left) != 2 || !bytes.Equal(testkit.Must(os.ReadFile(file)), whole) {
		t.Errorf("a failed backup has left %v, or has changed the last", left)
	}
}
