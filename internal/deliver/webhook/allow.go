package webhook

import (
	"errors"
	"fmt"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"syscall"

	"code.dny.dev/ssrf"
)

// Allowed is the addresses that webhooks may be sent to. With none, webhooks are off.
type Allowed struct {
	Public bool
	Ranges []netip.Prefix
}

// Loopback is the ranges of this machine's own addresses.
var Loopback = []netip.Prefix{netip.MustParsePrefix("127.0.0.0/8"), netip.MustParsePrefix("::1/128")}

// ParseAllowed reads the values of --webhook-allow.
func ParseAllowed(values []string) (a Allowed, _ error) {
	for _, value := range values {
		if value == "public" {
			a.Public = true
		} else if prefix, err := netip.ParsePrefix(value); err == nil {
			a.Ranges = append(a.Ranges, prefix)
		} else if addr, err := netip.ParseAddr(value); err == nil {
			a.Ranges = append(a.Ranges, netip.PrefixFrom(addr, addr.BitLen()))
		} else {
			return a, fmt.Errorf("--webhook-allow has %q; want public, an address, or a range such as 10.1.0.0/16", value)
		}
	}
	return a, nil
}

// Any reports whether webhooks are on.
func (a Allowed) Any() bool { return a.Public || len(a.Ranges) > 0 }

var public = ssrf.New()

// Has reports whether a webhook may be sent to addr, on any port.
func (a Allowed) Has(addr netip.Addr) bool {
	addr = addr.Unmap().WithZone("")
	return a.Public && public.SafeAddr(addr) == nil || slices.ContainsFunc(a.Ranges, func(r netip.Prefix) bool { return r.Contains(addr) })
}

// errRefused doesn't name the address, which would let a client look up the operator's private names.
var errRefused = errors.New("the receiver's address is not one that --webhook-allow permits")

// control is a net.Dialer's. It sees the very address that is about to be dialled, so no answer of a resolver gets around it.
func (a Allowed) control(_, address string, _ syscall.RawConn) error {
	if dialled, err := netip.ParseAddrPort(address); err != nil || !a.Has(dialled.Addr()) {
		return errRefused
	}
	return nil
}

const maxURL = 2048

// checkURL returns what is wrong with a receiver's URL. That never quotes it, since it may hold a credential.
func (a Allowed) checkURL(text string) error {
	u, err := url.Parse(text)
	switch {
	case len(text) > maxURL:
		return fmt.Errorf("want at most %d characters, got %d", maxURL, len(text))
	case err != nil, u.Scheme != "http" && u.Scheme != "https", u.Hostname() == "":
		return errors.New("want an http or https URL, such as https://example.com/hook, with a password's punctuation percent-encoded")
	}
	if port, err := strconv.ParseUint(u.Port(), 10, 16); u.Port() != "" && (err != nil || port == 0) {
		return errors.New("want a port from 1 to 65535")
	}
	if addr, err := netip.ParseAddr(u.Hostname()); err == nil && !a.Has(addr) { // a name is checked at each connection
		return errRefused
	}
	return nil
}
