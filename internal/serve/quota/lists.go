package quota

import (
	"maps"
	"slices"
	"strings"

	"github.com/ethpush/ethpush/internal/store/lists"
)

// A list's owner is stored as its client's label, followed by the ID of a key that has no name.
func (h holder) owner() string { return h.label + h.key }

// holderOfOwner needs mu.
func (g *Guard) holderOfOwner(owner string) holder {
	if id, isKey := strings.CutPrefix(owner, keyLabel); isKey {
		return g.holderOfKey(id)
	}
	return holder{label: owner}
}

// ownersByName returns whose lists each name has: its own, and those that its keys made before they had one.
func ownersByName(keys map[string]Key) map[string]lists.Owners {
	owners := map[string]lists.Owners{}
	for _, id := range slices.Sorted(maps.Keys(keys)) {
		name := keys[id].Name
		if owners[name] == nil {
			owners[name] = lists.Owners{name}
		}
		owners[name] = append(owners[name], holder{label: keyLabel, key: id}.owner())
	}
	return owners
}

// ListOwners returns whose lists the client has. It must be a name, a key or loopback.
func (c *Client) ListOwners() lists.Owners {
	c.guard.mu.Lock()
	defer c.guard.mu.Unlock()
	if owners := c.guard.listOwners[c.label]; owners != nil {
		return owners
	}
	return lists.Owners{c.owner()}
}

// AdmitToLists is lists.Edit's Admit. Removed addresses take memory for as long as they are
// kept, so they count too, once they are more than the limit: churn can at most double it.
func (c *Client) AdmitToLists(more, own, total lists.Usage) error {
	addresses := func(u lists.Usage, l Limit) int { return u.Addresses + max(u.Removed-c.Max(l), 0) }
	own, total = own.Plus(more), total.Plus(more)
	switch pools := &c.guard.pools; {
	case more.Lists > 0 && own.Lists > c.Max(ClientLists):
		return c.Refuse(ClientLists)
	case more.Lists > 0 && !pools.allows(c.holder, Lists, own.Lists, total.Lists):
		return c.Refuse(Lists)
	case more.Addresses == 0:
	case addresses(own, ClientListAddresses) > c.Max(ClientListAddresses):
		return c.Refuse(ClientListAddresses)
	case !pools.allows(c.holder, ListAddresses, addresses(own, ListAddresses), addresses(total, ListAddresses)):
		return c.Refuse(ListAddresses)
	}
	return nil
}

// WatchLists has the metrics say what each client's lists hold.
func (g *Guard) WatchLists(usages func() map[string]lists.Usage) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.listUsages = usages
}

// listsByLabel needs mu.
func (g *Guard) listsByLabel() map[string]lists.Usage {
	byLabel := map[string]lists.Usage{}
	if g.listUsages != nil {
		for owner, u := range g.listUsages() {
			label := g.holderOfOwner(owner).label
			g.usage(label) // it is reported even if its client hasn't come since the start, or has left the key file
			byLabel[label] = byLabel[label].Plus(u)
		}
	}
	return byLabel
}
