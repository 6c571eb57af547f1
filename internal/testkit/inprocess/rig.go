package inprocess

import (
	"testing"

	"github.com/ethpush/ethpush/internal/app"
	"github.com/ethpush/ethpush/internal/dev/devnet"
	"github.com/ethpush/ethpush/internal/testkit"
)

// Rig is a chain with a server in front of it. Both end with the test.
type Rig struct {
	*testkit.Chain
	*Server
}

// NewRig starts a chain that has only its genesis, and a server with the defaults.
func NewRig(t testing.TB) *Rig {
	t.Helper()
	return Serve(t, testkit.NewChain(t, devnet.Config{}), app.Config{})
}

// Serve starts a server, and returns once it has caught up with the chain. The
// upstream defaults to the chain's socket.
func Serve(t testing.TB, chain *testkit.Chain, cfg app.Config) *Rig {
	t.Helper()
	if len(cfg.Upstream.URLs) == 0 {
		cfg.Upstream.URLs = []string{chain.WSURL()}
	}
	r := &Rig{chain, Start(t, cfg)}
	r.Sync()
	return r
}

// Sync waits until the server has the chain's head, and returns it.
func (r *Rig) Sync() testkit.Block {
	r.t.Helper()
	head := r.Head()
	testkit.AwaitHead(r.t, r.Addr, head)
	return head
}

// Follow moves the head, and waits for the server to do the same.
func (r *Rig) Follow(head testkit.Block) testkit.Block {
	r.t.Helper()
	r.Move(head)
	return r.Sync()
}

// Extend makes a new head on the current one, and waits for the server to have it.
func (r *Rig) Extend(txs ...testkit.Tx) testkit.Block {
	r.t.Helper()
	return r.Follow(r.On(r.Head(), txs...))
}
