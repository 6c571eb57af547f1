// Package access decides who may connect, who a client is, and which methods
// reach the upstream. It only decides: the server does the refusing.
package access

import (
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"
)

// Methods is the allow rule: patterns such as "debug_*" that add to what is
// forwarded by default.
type Methods []string

var (
	// A name is plain ASCII, so that no node can read it as another.
	plainName = regexp.MustCompile(`^[A-Za-z0-9]+[_.][A-Za-z0-9_]{1,100}$`)

	publicPrefixes = []string{"eth_", "net_", "web3_"}
	// These are compared in lower case, since some nodes ignore case.
	keyPrefixes   = []string{"eth_sendtransaction", "eth_sendunsignedtransaction", "eth_sign", "eth_resend", "eth_accounts", "eth_requestaccounts"}
	neverSuffixes = []string{"_subscribe", "_unsubscribe"}
)

// Check reports a malformed pattern.
func (m Methods) Check() error {
	for _, pattern := range m {
		if _, err := path.Match(pattern, ""); err != nil || pattern == "" {
			return fmt.Errorf("--allow %q is not a method name or a pattern such as debug_*", pattern)
		}
	}
	return nil
}

// Forwardable reports whether any rule could let method reach the upstream.
func Forwardable(method string) bool {
	lower := strings.ToLower(method)
	return plainName.MatchString(method) && !slices.ContainsFunc(neverSuffixes, func(s string) bool { return strings.HasSuffix(lower, s) })
}

// Permit reports whether method may reach the upstream.
func (m Methods) Permit(method string) bool {
	if !Forwardable(method) {
		return false
	}
	if hasPrefix(method, publicPrefixes) && !hasPrefix(strings.ToLower(method), keyPrefixes) {
		return true
	}
	return matchesAny(m, method)
}

func hasPrefix(s string, prefixes []string) bool {
	return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(s, prefix) })
}

func matchesAny(patterns []string, name string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		ok, _ := path.Match(pattern, name) // patterns are checked at start-up
		return ok
	})
}
