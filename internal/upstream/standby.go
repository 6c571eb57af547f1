package upstream

import "slices"

// Standbys returns the healthy nodes that are not in use, best first.
func (c *Client) Standbys() []*Node {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(c.nodes), func(n *Node) bool { return n == c.active || n.health.failed })
}
