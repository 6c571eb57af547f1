package access

import (
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestOnlyPublicAndAllowedMethodsReachTheNode(t *testing.T) {
	for method, want := range map[string][3]bool{ // by default, with debug_* and eth_sign*, and with *
		"eth_call":               {true, true, true},
		"eth_sendRawTransaction": {true, true, true},
		"debug_traceCall":        {false, true, true},
		"eth_signTypedData_v4":   {false, true, true},
		"eth_SendTransaction":    {false, false, true},
		"admin_peers":            {false, false, true},
		"debug_subscribe":        {},
		"eth_Unsubscribe":        {},
		"eth_call ":              {},
		"eth_ſign":               {},
	} {
		for i, allow := range []Methods{nil, {"debug_*", "eth_sign*"}, {"*"}} {
			if got := allow.Permit(method); got != want[i] {
				t.Errorf("%q with %q: got %t", method, allow, got)
			}
		}
	}
}

func TestWhichPagesMayConnect(t *testing.T) {
	origins := Origins{"https://*.example.com", "App.test/"}
	for origin, want := range map[string]bool{
		"http://localhost:3000":           true,
		"http://[::1]":                    true,
		"https://push.test:8645":          true, // the server's own
		"https://wallet.EXAMPLE.com":      true,
		"http://app.test":                 true,
		"http://wallet.example.com":       false,
		"https://example.com":             false,
		"https://wallet.example.com.test": false,
		"http://localhost.test":           false,
		"null":                            false,
	} {
		if got := origins.Permit(origin, "push.test:8645"); got != want || !(Origins{"*"}).Permit(origin, "") {
			t.Errorf("%s: got %t", origin, got)
		}
	}
}

func TestByWhichNamesTheServerMayBeCalled(t *testing.T) {
	for header, want := range map[string]bool{
		"LOCALHOST:8645": true, "192.0.2.1": true, "[2001:db8::1]:80": true, "Push.test:443": true,
		"other.test": false, "push.test.other.test": false,
	} {
		if got := (Hosts{"push.test"}).Permit(header); got != want || !(Hosts{"*"}).Permit(header) {
			t.Errorf("%s: got %t", header, got)
		}
	}
}

func TestAClientIsBelievedOnlyAsFarAsTrustedProxiesWrote(t *testing.T) {
	proxies, err := ParseProxies([]string{"10.0.0.0/8", "::ffff:192.0.2.9"})
	if err != nil {
		t.Fatal(err)
	}
	for _, test := range []struct {
		peer    string
		headers []string
		want    string
	}{
		{"203.0.113.1", []string{"198.51.100.1"}, "203.0.113.1"},
		{"10.0.0.1", nil, "10.0.0.1"},
		{"10.0.0.1", []string{"198.51.100.1, 203.0.113.1"}, "203.0.113.1"},
		{"192.0.2.9", []string{"198.51.100.1", "203.0.113.1:443, 10.0.0.2"}, "203.0.113.1"},
		{"10.0.0.1", []string{"203.0.113.1, unknown"}, "10.0.0.1"},
		{"10.0.0.1", []string{"::ffff:203.0.113.1"}, "203.0.113.1"},
	} {
		if got := proxies.Client(netip.MustParseAddr(test.peer), test.headers); got.String() != test.want {
			t.Errorf("%+v: got %s", test, got)
		}
	}
}

func TestAMalformedSettingIsRefusedByItsFlag(t *testing.T) {
	_, proxyErr := ParseProxies([]string{"10.0.0.0/33"})
	for flag, err := range map[string]error{
		"--allow": Methods{"debug_["}.Check(), "--origin": Origins{"https://a.test/path"}.Check(), "--trusted-proxy": proxyErr,
	} {
		if err == nil || !strings.HasPrefix(err.Error(), flag) {
			t.Errorf("%s: got %v", flag, err)
		}
	}
}

func TestAKeyFileIsReadWholeOrNotAtAll(t *testing.T) {
	const first, second = "first-key-0123456789", "second_key_0123456789"
	path := filepath.Join(t.TempDir(), "keys")
	write := func(text string) {
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	write("\ufeff# partners\r\n  " + first + " # acme\r" + second)
	keys, err := LoadKeys(path)
	if err != nil {
		t.Fatal(err)
	}
	has := func(key string) bool {
		_, ok := keys.Find(KeyID(key))
		return ok
	}
	if !has(first) || has(first[1:]) {
		t.Fatalf("the key is known: %t; a near miss is known: %t", has(first), has(first[1:]))
	}

	for text, want := range map[string]string{second + "\ntoo-short": "line 2", "# none": "has no keys"} {
		write(text)
		if err := keys.Reload(); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "too-short") || !has(first) {
			t.Errorf("%q: got %v; the old key stays: %t", text, err, has(first))
		}
	}
	write(second)
	if err := keys.Reload(); err != nil || has(first) {
		t.Errorf("got %v; the revoked key stays: %t", err, has(first))
	}
}
