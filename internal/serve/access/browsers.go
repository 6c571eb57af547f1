package access

import (
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"path"
	"slices"
	"strings"
)

// Origins are patterns for the web pages that may connect, such as
// "https://*.example.com", "app.example.com" (any scheme) or "*".
type Origins []string

// Check reports a malformed pattern.
func (o Origins) Check() error {
	for _, pattern := range o {
		_, host := splitOrigin(pattern)
		if _, err := path.Match(host, ""); err != nil || host == "" || strings.Contains(host, "/") {
			return fmt.Errorf("--origin %q is not an origin or a pattern such as https://*.example.com", pattern)
		}
	}
	return nil
}

func splitOrigin(pattern string) (scheme, host string) {
	pattern = strings.TrimSuffix(strings.ToLower(pattern), "/")
	if scheme, host, ok := strings.Cut(pattern, "://"); ok {
		return scheme, host
	}
	return "", pattern
}

// Permit reports whether a page of that origin may use a server that it calls
// host. Pages on localhost may, and so may the server's own.
func (o Origins) Permit(origin, host string) bool {
	if slices.Contains(o, "*") {
		return true
	}
	u, err := url.Parse(strings.ToLower(origin))
	if err != nil || u.Host == "" {
		return false
	}
	if IsLoopback(u.Hostname()) || strings.EqualFold(u.Host, host) {
		return true
	}
	return slices.ContainsFunc(o, func(pattern string) bool {
		scheme, host := splitOrigin(pattern)
		return (scheme == "" || scheme == u.Scheme) && (host == u.Host || matchesAny([]string{host}, u.Host))
	})
}

// IsLoopback reports whether a host name or address stands for this machine alone.
func IsLoopback(host string) bool {
	addr, err := netip.ParseAddr(host)
	return strings.EqualFold(host, "localhost") || err == nil && addr.IsLoopback()
}

// Hosts are the names, besides localhost, by which the server may be called, or "*".
type Hosts []string

// Permit checks a Host header. An address always passes: the check is against
// DNS rebinding, which needs a name.
func (h Hosts) Permit(header string) bool {
	host, _, err := net.SplitHostPort(header)
	if err != nil {
		host = header
	}
	if _, err := netip.ParseAddr(strings.Trim(host, "[]")); err == nil || host == "" || IsLoopback(host) {
		return true
	}
	return slices.ContainsFunc(h, func(name string) bool { return name == "*" || strings.EqualFold(name, host) })
}
