package upstream

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/ethpush/ethpush/api"
	"github.com/ethpush/ethpush/internal/retry"
)

const (
	// filterTimeout is how long a call waits for a node before its filter counts
	// as lost. It outlasts a blip, and is well within viem's time-out of 10 s.
	filterTimeout = 3 * time.Second
	// ownIDLength is that of the IDs of the server's own filters, which come here once they have expired.
	ownIDLength = len("0x") + 32
)

// ErrNoFilter has the very code and words on which client libraries install a filter again.
var ErrNoFilter = api.Errorf(api.CodeNotFound, "filter not found")

// MakesFilter reports whether a method's result is the ID of a new filter at the node.
func MakesFilter(method string) bool {
	return strings.HasPrefix(method, "eth_new") && strings.HasSuffix(method, "Filter")
}

func usesFilter(method string) bool {
	return method == "eth_getFilterChanges" || method == "eth_getFilterLogs" || method == "eth_uninstallFilter"
}

// filterTag starts the IDs of a node's filters. An ID that names its node needs no table, survives
// a restart, and can't be mistaken for the same ID on another node, as the counters of some would be.
func filterTag(index int) string { return fmt.Sprintf("e7b05eed%02x", index) }

// tagFilter leaves the first node's IDs as they are, unless they could be taken for the server's own.
func (c *Client) tagFilter(n *Node, result json.RawMessage) json.RawMessage {
	var id string
	if json.Unmarshal(result, &id) != nil || id == "" || n == c.nodes[0] && len(id) != ownIDLength {
		return result
	}
	digits := strings.TrimPrefix(id, "0x")
	tagged, _ := json.Marshal(id[:len(id)-len(digits)] + filterTag(slices.Index(c.nodes, n)) + digits) // strings always marshal
	return tagged
}

// untagFilter returns the node that made a filter, and the ID as it knows it.
func (c *Client) untagFilter(id string) (*Node, string) {
	for i, n := range c.nodes {
		if prefix, digits, ok := strings.Cut(id, filterTag(i)); ok && (prefix == "" || prefix == "0x") {
			return n, prefix + digits
		}
	}
	return c.nodes[0], id
}

// useFilter passes a call on to the node that made the filter it names. A client
// drops a filter on ErrNoFilter, so trouble that may pass stays the error that it is.
func (c *Client) useFilter(ctx context.Context, method string, params json.RawMessage) (json.RawMessage, error) {
	var ids []string
	if json.Unmarshal(params, &ids) != nil || len(ids) == 0 {
		return nil, ErrNoFilter
	}
	n, id := c.untagFilter(ids[0])
	params, _ = json.Marshal([]string{id}) // strings always marshal
	// The node is still asked about such an ID, since earlier releases hand out its own without a tag.
	likelyExpired := id == ids[0] && len(id) == ownIDLength
	if likelyExpired {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, filterTimeout)
		defer cancel()
	} else if c.hasReplaced(n) && n.staysAway(ctx) {
		return nil, ErrNoFilter
	}
	result, err := c.forwardTo(ctx, []*Node{n}, method, params)
	if err != nil && likelyExpired || saysNoFilter(result, err) {
		return nil, ErrNoFilter
	}
	return result, err
}

func saysNoFilter(result json.RawMessage, err error) bool {
	if e, ok := errors.AsType[*api.Error](err); ok {
		return Unsupported(e) || mentions(e, "filter") && mentions(e, "not found", "not exist", "expired")
	}
	return string(result) == "null"
}

// hasReplaced reports whether n has failed, and a new filter would go to a node that hasn't.
func (c *Client) hasReplaced(n *Node) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return n.health.failed && !c.active.health.failed
}

// staysAway reports whether the node gives no answer for all of filterTimeout.
func (n *Node) staysAway(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, filterTimeout)
	defer cancel()
	return retry.NewBackoff(firstReconnect, filterTimeout/4).Until(ctx, func() error {
		_, err := n.forward(ctx, "eth_chainId", nil)
		if errors.As(err, new(*api.Error)) { // a refusal is an answer too
			return nil
		}
		return err
	}) != nil
}

func mentions(e *api.Error, phrases ...string) bool {
	message := strings.ToLower(e.Message)
	return slices.ContainsFunc(phrases, func(phrase string) bool { return strings.Contains(message, phrase) })
}
