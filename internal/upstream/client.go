// Package upstream asks Ethereum nodes, over WebSocket, HTTP or IPC, and keeps the
// keys in their URLs out of all that it returns or logs. It knows JSON-RPC, and
// nothing of blocks.
//
// This is the one layer that retries a call. Batch repeats what got no answer,
// backs off when throttled, and fails over. Ask also repeats what got an answer
// that the caller's check turns down. So an error from here is final: a caller
// may start its work over, but doesn't loop on the call. Only the probe
// does, to find out whether a method is what goes unanswered.
//
// The transports are its own because go-ethereum's client decodes each reply
// several times. Here a reply is read into one buffer, and results are slices of it.
package upstream

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/ethpush/ethpush/internal/metrics"
)

// DefaultTimeout stands for a Config.Timeout of zero.
const DefaultTimeout = 20 * time.Second

// Config says which nodes to ask. Only URLs is required.
type Config struct {
	// URLs are ws, wss, http or https URLs, or paths of IPC sockets, best first.
	URLs []string
	// Headers go to every node with each HTTP request and WebSocket handshake.
	Headers http.Header
	// JWTSecret signs a fresh bearer token for each of those.
	JWTSecret []byte
	// Timeout bounds one round trip; traces get ten times as long.
	Timeout time.Duration
	// HealthInterval is how often several nodes are compared, and a third of the
	// time between pings of a subscription's socket. Default 5 s.
	HealthInterval time.Duration
	// MaxForwardBytes bounds the reply to a forwarded call. Default 32 MiB.
	MaxForwardBytes int64

	Log     *slog.Logger
	Metrics *metrics.Metrics
}

// Request is one call of a batch. Sending it sets Result or Err.
type Request struct {
	Method string
	Params []any
	// Check, which only Ask calls, may turn a result down. Its error then becomes Err.
	Check func(result json.RawMessage) error

	Result json.RawMessage
	Err    error
}

// Client asks the best of several nodes of one chain. It is safe for concurrent use.
type Client struct {
	cfg     Config
	nodes   []*Node
	secrets *secrets
	chainID uint64

	ctx     context.Context // ends with Close
	cancel  context.CancelFunc
	running sync.WaitGroup

	mu       sync.Mutex // also guards each node's health
	active   *Node
	switched chan struct{} // closed when active changes
}

// Dial checks that at least one node answers, and that all that do are on one
// chain. The others are checked before they are first used.
func Dial(ctx context.Context, cfg Config) (*Client, error) {
	if len(cfg.URLs) == 0 {
		return nil, errors.New("no upstream: give a node's URL with --upstream")
	}
	cfg.Timeout = cmp.Or(cfg.Timeout, DefaultTimeout)
	cfg.HealthInterval = cmp.Or(cfg.HealthInterval, 5*time.Second)
	cfg.MaxForwardBytes = cmp.Or(cfg.MaxForwardBytes, 32<<20)
	cfg.Log = cmp.Or(cfg.Log, slog.New(slog.DiscardHandler))
	if cfg.Metrics == nil {
		cfg.Metrics = metrics.New()
	}
	endpoints, err := parseEndpoints(cfg)
	if err != nil {
		return nil, err
	}
	c := &Client{cfg: cfg, secrets: findSecrets(endpoints, cfg.Headers), switched: make(chan struct{})}
	c.ctx, c.cancel = context.WithCancel(context.Background())
	for _, e := range endpoints {
		c.nodes = append(c.nodes, newNode(c, e))
	}
	if err := c.identify(ctx); err != nil {
		c.Close()
		return nil, err
	}
	if len(c.nodes) > 1 {
		c.running.Go(c.watchHealth)
	}
	return c, nil
}

// identify learns the chain ID and chooses the first node to ask.
func (c *Client) identify(ctx context.Context) error {
	ids, errs := make([]uint64, len(c.nodes)), make([]error, len(c.nodes))
	var asking sync.WaitGroup
	for i, n := range c.nodes {
		asking.Go(func() {
			if ids[i], errs[i] = n.quantity(ctx, "eth_chainId"); errs[i] == nil {
				n.detectFork(ctx)
			}
		})
	}
	asking.Wait()
	for i, n := range c.nodes {
		switch {
		case errs[i] != nil:
			continue
		case c.active == nil:
			c.active, c.chainID = n, ids[i]
		case ids[i] != c.chainID:
			return fmt.Errorf("upstream %s is on chain %d, but %s is on chain %d: give nodes of one chain",
				n, ids[i], c.active, c.chainID)
		}
		n.verified.Store(true)
	}
	if c.active == nil {
		return fmt.Errorf("%w; %s", errs[0], advice(errs[0]))
	}
	for i, n := range c.nodes {
		if errs[i] != nil {
			n.Fail(errs[i])
		}
	}
	return nil
}

// ChainID returns the chain that the nodes are on.
func (c *Client) ChainID() uint64 { return c.chainID }

// Len returns how many nodes there are.
func (c *Client) Len() int { return len(c.nodes) }

// Nodes returns them all, best first.
func (c *Client) Nodes() []*Node { return slices.Clone(c.nodes) }

// Active returns the node that is asked now. Work that must see one node's view
// of the chain from start to end asks it directly.
func (c *Client) Active() *Node {
	n, _ := c.watchActive()
	return n
}

func (c *Client) watchActive() (*Node, <-chan struct{}) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.active, c.switched
}

// Call makes one call, which must be safe to repeat. A null result is returned
// as null. A node's own error is an *api.Error; any other is transport trouble
// or throttling that outlasted the retries on every node.
func (c *Client) Call(ctx context.Context, method string, params ...any) (json.RawMessage, error) {
	return call(ctx, c.Batch, method, params)
}

// Batch makes the calls in one round trip where the node allows, and in several
// where it doesn't. One node answers them all. If it returns nil, each
// request's Err is nil or the node's own *api.Error.
func (c *Client) Batch(ctx context.Context, requests []Request) (err error) {
	for range c.nodes {
		n := c.Active()
		if err = n.Batch(ctx, requests); err == nil || ctx.Err() != nil || c.Active() == n {
			break
		}
	}
	return err
}

func call(ctx context.Context, send func(context.Context, []Request) error, method string, params []any) (json.RawMessage, error) {
	one := []Request{{Method: method, Params: params}}
	if err := send(ctx, one); err != nil {
		return nil, err
	}
	return one[0].Result, one[0].Err
}

// Close ends all calls and subscriptions, and waits for them.
func (c *Client) Close() {
	c.mu.Lock() // so that no subscription starts after the wait below has begun
	c.cancel()
	c.mu.Unlock()
	c.running.Wait()
	for _, n := range c.nodes {
		for _, p := range n.pools() {
			p.close()
		}
	}
}
