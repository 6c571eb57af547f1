package quota

import (
	"crypto/sha256"
	"encoding/binary"
	"net/netip"

	"github.com/ethpush/ethpush/internal/deliver/poll"
)

// Peer is what is known of who is behind a connection.
type Peer struct {
	// Key is the ID of the API key, once one has been shown. It then stands for the address.
	Key  string
	Addr netip.Addr
	// Exempt lifts the limits on each client, except those that the key's line sets.
	Exempt bool
}

// Loopback is the server's own machine, where no key is asked for. Each of its
// connections is a client of its own, and it may empty the pools.
var Loopback = Peer{Exempt: true}

// Key is what the key file says of an API key's client.
type Key struct {
	// Name is empty for a key that is a client by itself.
	Name string
	// Limits override the flags, where they aren't zero. Keys of one name have the same.
	Limits Limits
}

// The labels under which metrics gather the clients that have no name. No name has brackets.
const (
	keyLabel      = "(key)"
	addressLabel  = "(address)"
	loopbackLabel = "(loopback)"
	// unknownLabel is whoever made the filters that have neither an owner nor a tag.
	unknownLabel = "(unknown)"
)

// holder is a client as the pools know it: by no more than a stored filter can tell.
type holder struct {
	label string   // its name, or else its kind
	key   string   // the ID of a key without a name
	tag   poll.Tag // without a key
}

var loopbackHolder = holder{label: loopbackLabel, tag: 1}

// identity tells one client from another.
type identity struct {
	holder
	network netip.Prefix // of a client that is an address
}

// String is how logs name the client.
func (id identity) String() string {
	switch {
	case id.key != "":
		return "key:" + id.key[:min(len(id.key), 8)]
	case id.network.IsSingleIP():
		return id.network.Addr().String()
	case id.network.IsValid():
		return id.network.String()
	}
	return id.label
}

// Network returns the addresses that count as one client with addr. An IPv6 host can choose any of its /64.
func Network(addr netip.Addr) netip.Prefix {
	addr = addr.Unmap()
	network, _ := addr.Prefix(min(addr.BitLen(), 64)) // the length is in range
	return network
}

// identify needs mu, as do holderOf and holderOfKey.
func (g *Guard) identify(p Peer) identity {
	switch {
	case p.Key != "":
		return identity{holder: g.holderOfKey(p.Key)}
	case p == Loopback:
		return identity{holder: loopbackHolder}
	}
	network := Network(p.Addr)
	// Every server must find the same tag, now and after an upgrade.
	digest := sha256.Sum256(network.Addr().AsSlice())
	tag := max(poll.Tag(binary.BigEndian.Uint32(digest[:])), loopbackHolder.tag+1)
	return identity{holder{label: addressLabel, tag: tag}, network}
}

func (g *Guard) holderOf(m poll.Maker) holder {
	switch {
	case m.Owner != "":
		return g.holderOfKey(m.Owner)
	case m.Tag == 0:
		return holder{label: unknownLabel}
	case m.Tag == loopbackHolder.tag:
		return loopbackHolder
	}
	return holder{label: addressLabel, tag: m.Tag}
}

func (g *Guard) holderOfKey(id string) holder {
	if name := g.keys[id].Name; name != "" {
		return holder{label: name}
	}
	return holder{label: keyLabel, key: id}
}
