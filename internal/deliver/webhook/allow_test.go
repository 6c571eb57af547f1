package webhook

import (
	"net/netip"
	"strings"
	"testing"

	"github.com/ethpush/ethpush/internal/testkit"
)

// No connection is made: the dialler's check is called as a function.
func TestWhichAddressesAreAllowed(t *testing.T) {
	const (
		internet = "1.1.1.1 172.32.0.1 100.128.0.1 ::ffff:1.1.1.1 2606:4700::1"
		office   = "10.1.0.0 10.1.255.255 ::ffff:10.1.2.3 fd00::7"
		special  = "0.0.0.0 0.1.2.3 10.0.0.1 10.2.0.0 100.64.0.1 100.100.100.200 127.0.0.1 127.255.0.1 169.254.169.254 172.16.0.1 172.31.255.255 192.0.0.192 " +
			"192.168.0.1 198.18.0.1 224.0.0.1 240.0.0.1 255.255.255.255 :: ::1 ::127.0.0.1 ::ffff:127.0.0.1 ::ffff:169.254.169.254 64:ff9b::a00:1 " +
			"2001::1 2002:a00:1:: fd00::8 fd00:ec2::254 fe80::1 fe80::1%eth0 fec0::1 ff02::1"
	)
	for flags, want := range map[string]string{"": "", "public": internet, "10.1.2.3/16 fd00::7": office, "fd00::7 public 10.1.0.0/16": internet + " " + office} {
		allowed := testkit.Must(ParseAllowed(strings.Fields(flags)))
		var dialled, created []string
		for _, text := range strings.Fields(internet + " " + office + " " + special) {
			address := netip.AddrPortFrom(netip.MustParseAddr(text), 8080).String()
			if allowed.control("tcp", address, nil) == nil {
				dialled = append(dialled, text)
			}
			if allowed.checkURL("https://"+strings.Replace(address, "%", "%25", 1)) == nil {
				created = append(created, text)
			}
		}
		testkit.Equal(t, "dialled with "+flags, dialled, strings.Fields(want)...)
		testkit.Equal(t, "taken in a URL with "+flags, created, strings.Fields(want)...)
	}
}
