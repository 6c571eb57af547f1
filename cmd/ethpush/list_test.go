package main

import (
	"fmt"
	"math/big"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ethereum/go-ethereum/common"

	"github.com/ethpush/ethpush/api"
	"github.com/ethpush/ethpush/internal/dev/devnet"
	"github.com/ethpush/ethpush/internal/testkit"
	"github.com/ethpush/ethpush/internal/testkit/inprocess"
)

// Examples in EIP-55, in ascending order.
const (
	alice = "0x5aAeb6053F3E94C9b9A09f33669435E7Ef1BeAed"
	bob   = "0xdbF03B407c01E7cD3CBea99509d93f8DDDC8C6FB"
	carol = "0xfB6916095ca1df60bB79Ce92cE3Ea74c37c5d359"
)

// listUser runs `ethpush list` against one URL.
type listUser struct {
	*testing.T
	url string
}

func (u listUser) run(args ...string) (status int, stdout, stderr string) {
	return runArgs(u, append(append([]string{"list"}, args...), "--url", u.url)...)
}

func (u listUser) sees(want string, args ...string) {
	u.Helper()
	if status, stdout, stderr := u.run(args...); status != 0 || stdout != want || stderr != "" {
		u.Errorf("%q: status %d, with %.300q and %q; want %.300q", args, status, stdout, stderr, want)
	}
}

// isRefused wants one line, which has no key.
func (u listUser) isRefused(want string, args ...string) {
	u.Helper()
	status, stdout, stderr := u.run(args...)
	if status != 1 || stdout != "" || !strings.Contains(stderr, want) || strings.Count(stderr, "\n") != 1 || strings.Contains(stderr, "secret") {
		u.Errorf("%q: status %d, with %.300q and %q; want %q", args, status, stdout, stderr, want)
	}
}

func (u listUser) file(text string) string {
	return testkit.WriteFile(u, filepath.Join(u.TempDir(), "addresses.csv"), text)
}

// countdown returns the lines of the addresses n to 1.
func countdown(n int) string {
	var text strings.Builder
	for ; n > 0; n-- {
		fmt.Fprintf(&text, "0x%040x\n", n)
	}
	return text.String()
}

func TestAListIsMadeEditedShownAndDeleted(t *testing.T) {
	for _, scheme := range []string{"ws://", "http://"} {
		rig := inprocess.NewRig(t)
		u := listUser{t, scheme + rig.Addr}
		u.sees("NAME  SIZE\n")
		u.sees("help: 0 added, 0 there already, 0 in all\n", "add", "help")
		u.sees("", "show", "help")
		u.sees("deposits: 2 added, 0 there already, 2 in all\n", "add", "deposits", carol+","+alice, strings.ToLower(alice))
		u.sees("deposits: 1 added, 1 there already, 3 in all\n", "add", "list:deposits", "--file", u.file("b,"+bob+"\n"), alice, bob)
		u.sees(alice+"\n"+bob+"\n"+carol+"\n", "show", "deposits")
		u.sees("NAME      SIZE\ndeposits  3\nhelp      0\n")
		u.sees("deposits: 1 removed, 1 not there, 2 left\n", "remove", "deposits", bob, common.MaxAddress.Hex())
		page := testkit.Result[struct{ Addresses []string }](t, rig.Addr, "ethpush_getList", "deposits")
		testkit.Equal(t, "the server's list", page.Addresses, strings.ToLower(alice), strings.ToLower(carol))

		u.sees("deposits: deleted\n", "delete", "deposits")
		for _, args := range [][]string{{"show", "deposits"}, {"delete", "deposits"}, {"remove", "deposits", alice}} {
			u.isRefused(`list not found: "deposits"`, args...)
		}
	}
}

func TestALongListIsSentInEditsAndReadBack(t *testing.T) {
	u := listUser{t, "ws://" + inprocess.NewRig(t).Addr}
	u.sees("long: 200001 added, 0 there already, 200001 in all\n", "add", "long", "--file", u.file(countdown(2*api.MaxListEdit+1)+countdown(5)))
	_, shown, _ := u.run("show", "long")
	u.sees("long: 200001 removed, 0 not there, 0 left\n", "remove", "long", "--file", u.file(shown))
}

func TestABadLineSendsNothing(t *testing.T) {
	u := listUser{t, "ws://" + inprocess.NewRig(t).Addr}
	u.sees("old: 1 added, 0 there already, 1 in all\n", "add", "old", common.BigToAddress(big.NewInt(1)).Hex())
	file := u.file(countdown(api.MaxListEdit+1) + alice[:41] + "c\n")
	u.isRefused("addresses.csv: line 100002: ", "add", "new", "--file", file)
	u.isRefused("addresses.csv: line 100002: ", "remove", "old", "--file", file)
	u.sees("NAME  SIZE\nold   1\n")
}

// serveLimited returns a server's address and key. On loopback, only a key's own limits hold.
func serveLimited(t *testing.T, limit string) string {
	const key = "secret-with-a-limit"
	keys := testkit.WriteFile(t, filepath.Join(t.TempDir(), "keys"), key+" manage "+limit)
	return testkit.Serve(t, testkit.NewChain(t, devnet.Config{}).WSURL(), "--api-keys", keys).Addr + "/" + key
}

func TestAnImportThatStopsSaysHowFarItGot(t *testing.T) {
	u := listUser{t, "ws://" + serveLimited(t, "client-list-addresses=100001")}
	u.isRefused("(--max-client-list-addresses) (code -32005); 100000 of 200001 addresses were done, and it is safe to run the command again",
		"add", "long", "--file", u.file(countdown(2*api.MaxListEdit+1)))
	u.sees("NAME  SIZE\nlong  100000\n")
}

func TestListWaitsOutTheRateLimit(t *testing.T) {
	for _, scheme := range []string{"ws://", "http://"} {
		server := serveLimited(t, "client-rate=2")
		for range 4 {
			listUser{t, scheme + server}.sees("a: 0 added, 0 there already, 0 in all\n", "add", "a")
		}
	}
}

func TestListIgnoresTheFileThatWasSetForWatch(t *testing.T) {
	u := listUser{t, "ws://" + inprocess.NewRig(t).Addr}
	t.Setenv("ETHPUSH_FILE", u.file(alice))
	u.sees("a: 1 added, 0 there already, 1 in all\n", "add", "a", bob)
	u.sees(bob+"\n", "show", "a")
	u.isRefused("give an address to remove", "remove", "a")
}

func TestListRefusesBadArgumentsBeforeItSends(t *testing.T) {
	u := listUser{t, "ws://" + inprocess.NewRig(t).Addr}
	u.isRefused("after list comes add", "ws://localhost/secret")
	u.isRefused("give the list's name; see ethpush list add --help", "add")
	u.isRefused("give the list's name before the addresses", "add", strings.ToLower(alice), bob)
	for _, name := range []string{"Deposits", "list:", strings.Repeat("a", 65), "localhost/secret"} {
		u.isRefused("1 to 64", "add", name, "--file", "missing")
	}
	u.isRefused("a URL goes after --url", "show", "ws://localhost/secret")
	u.isRefused("a URL goes after --url", "add", "a", "ws://localhost/secret")
	u.isRefused("EIP-55", "add", "a", bob, alice[:41]+"c")
	u.isRefused("--file is empty", "add", "a", "--file", "")
	u.isRefused("see ethpush list add --help", "add", "a", "--file", u.file(alice), "--file", u.file(bob))
	u.isRefused("no address", "add", "a", "--file", u.file(""))
	u.isRefused("see ethpush list delete --help", "delete", "a", "--file", u.file(alice))
	u.isRefused("takes one name and no address", "delete", "a", alice)
	u.sees("NAME  SIZE\n")
}

func TestListSaysWhatIsWrongWithAURLButNotItsKey(t *testing.T) {
	const manager, reader = "secret-that-manages", "secret-that-only-reads"
	node := testkit.NewChain(t, devnet.Config{})
	keys := testkit.WriteFile(t, filepath.Join(t.TempDir(), "keys"), manager+" manage\n"+reader)
	server := testkit.Serve(t, node.WSURL(), "--api-keys", keys)
	other := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		http.Error(w, "Cannot POST "+r.RequestURI, http.StatusNotFound)
	}))
	defer other.Close()

	listUser{t, "ws://" + server.Addr + "/" + manager}.sees("NAME  SIZE\n")
	for url, want := range map[string]string{
		"ws://" + server.Addr + "/" + reader:        "manage",
		"http://" + server.Addr + "/secret-unknown": "HTTP 401",
		"ws://" + testkit.FreeAddr(t) + "/secret":   "that ethpush is running",
		server.Addr + "/secret":                     "ws://host:port",
		other.URL + "/secret1?key=secret2":          "HTTP 404",
		node.WSURL():                                "is an ethpush server",
	} {
		listUser{t, url}.isRefused(want, "add", "a", alice)
	}
}
