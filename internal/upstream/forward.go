package upstream

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/ethpush/ethpush/api"
	"github.com/ethpush/ethpush/internal/jsonrpc"
)

// maxForwarded is how many of the clients' calls one node is asked at a time.
const maxForwarded = 64

// Forward passes a client's call to a node, and returns the node's own result or
// *api.Error. A call that may change something is sent again only if it can't
// have arrived. Nothing that happens here counts against the node's health.
func (c *Client) Forward(ctx context.Context, method string, params json.RawMessage) (json.RawMessage, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(c.ctx, cancel)()

	candidates := c.byPreference()
	if usesFilter(method) {
		var owner *Node
		owner, params = c.filterOwner(params)
		candidates = []*Node{owner}
	}
	var f *failure
	for try := range max(len(candidates), 3) {
		n := candidates[try%len(candidates)]
		result, err := n.forward(ctx, method, params)
		if err == nil && makesFilter(method) {
			result = c.tagFilter(n, result)
		}
		if !errors.As(err, &f) {
			return result, err
		}
		unsent := f.kind == unreachable || f.kind == wrongChain
		if !unsent && (!jsonrpc.ReadOnly(method) || f.kind != broken && f.kind != badReply) {
			break
		}
	}
	switch {
	case f.answer != nil:
		return nil, f.answer
	case f.kind == throttled:
		return nil, api.Errorf(api.CodeLimit, "the upstream is limiting requests; try again later")
	case f.status == http.StatusRequestEntityTooLarge:
		return nil, api.Errorf(api.CodeLimit, "the request is too large for the upstream")
	case f.kind == oversized:
		c.cfg.Metrics.Refusals.WithLabelValues("max-forward-bytes").Inc()
		return nil, api.Errorf(api.CodeLimit, "over the limit of %d bytes in the upstream's reply (--max-forward-bytes)", c.cfg.MaxForwardBytes)
	}
	return nil, f
}

// byPreference lists the active node, then the other healthy ones.
func (c *Client) byPreference() []*Node {
	c.mu.Lock()
	defer c.mu.Unlock()
	nodes := []*Node{c.active}
	for _, n := range c.nodes {
		if n != c.active && !n.health.failed {
			nodes = append(nodes, n)
		}
	}
	return nodes
}

func (n *Node) forward(ctx context.Context, method string, params json.RawMessage) (json.RawMessage, error) {
	select {
	case n.forwardSlots <- struct{}{}:
		defer func() { <-n.forwardSlots }()
	case <-ctx.Done():
		return nil, ctx.Err()
	case <-time.After(n.client.cfg.Timeout):
		return nil, api.Errorf(api.CodeLimit, "the upstream is busy with %d other calls; try again later", maxForwarded)
	}
	if err := n.awaitForwardBackOff(ctx); err != nil {
		return nil, err
	}
	if !n.verified.Load() {
		if err := n.Verify(ctx); err != nil {
			return nil, err
		}
	}
	id := n.lastID.Add(1)
	response, err := n.roundTrip(ctx, n.forwarded, jsonrpc.AppendRequest(nil, id, method, params), n.timeout(isTrace(method)))
	if err != nil {
		var f *failure
		if errors.As(err, &f) && f.kind == throttled {
			n.throttle.holdForwarded(max(f.retryAfter, firstBackOff))
		} else if f != nil && (f.status == http.StatusUnauthorized || f.kind == broken) {
			f.answer = nil // a gateway's complaint about us is no answer to the client's call
		}
		return nil, err
	}
	r, failed := response.only(id)
	switch {
	case failed != nil:
		return nil, n.record(failed)
	case r.Error != nil:
		return nil, r.Error
	case !utf8.Valid(r.Result): // a WebSocket client would have to close its socket
		r.Result = bytes.ToValidUTF8(r.Result, []byte("\uFFFD"))
	}
	return n.client.secrets.hideInResult(r.Result), nil
}

func makesFilter(method string) bool {
	return strings.HasPrefix(method, "eth_new") && strings.HasSuffix(method, "Filter")
}

func usesFilter(method string) bool {
	return method == "eth_getFilterChanges" || method == "eth_getFilterLogs" || method == "eth_uninstallFilter"
}

// filterTag starts the IDs of filters made by any node but the first. An ID that
// names its node needs no table, survives a restart, and can't be mistaken for
// the same ID on another node, as the counters of some would be.
func filterTag(index int) string { return fmt.Sprintf("e7b05eed%02x", index) }

func (c *Client) tagFilter(n *Node, result json.RawMessage) json.RawMessage {
	var id string
	if n == c.nodes[0] || json.Unmarshal(result, &id) != nil || id == "" {
		return result
	}
	digits := strings.TrimPrefix(id, "0x")
	tagged, _ := json.Marshal(id[:len(id)-len(digits)] + filterTag(slices.Index(c.nodes, n)) + digits) // strings always marshal
	return tagged
}

// filterOwner returns the node that made a filter, and the params as it knows them.
func (c *Client) filterOwner(params json.RawMessage) (*Node, json.RawMessage) {
	var ids []string
	if json.Unmarshal(params, &ids) == nil && len(ids) > 0 {
		for i, n := range c.nodes {
			if prefix, digits, ok := strings.Cut(ids[0], filterTag(i)); ok && (prefix == "" || prefix == "0x") {
				ids[0] = prefix + digits
				params, _ = json.Marshal(ids) // strings always marshal
				return n, params
			}
		}
	}
	return c.nodes[0], params
}
