package quota

import "github.com/ethpush/ethpush/internal/deliver/webhook"

// AdmitWebhook is webhook.Caller's Admit.
func (c *Client) AdmitWebhook(more, own, total webhook.Usage) error {
	own, total = own.Plus(more), total.Plus(more)
	switch pools := &c.guard.pools; {
	case own.Webhooks > c.Max(ClientWebhooks):
		return c.Refuse(ClientWebhooks)
	case !pools.allows(c.holder, Webhooks, own.Webhooks, total.Webhooks):
		return c.Refuse(Webhooks)
	case more.Entries > 0 && !pools.allows(c.holder, WebhookEntries, own.Entries, total.Entries):
		return c.Refuse(WebhookEntries)
	}
	return nil
}

// ClientOf is webhook.Config's Client. Webhooks have the owners that lists have.
func (g *Guard) ClientOf(owner string) (label string, known bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	h := g.holderOfOwner(owner)
	if g.keys == nil {
		return h.label, h.label == loopbackLabel
	}
	return h.label, g.overrides[h] != nil
}
