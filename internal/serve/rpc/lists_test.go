package rpc_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/ethereum/go-ethereum/common"
	"github.com/gobwas/ws"

	"github.com/ethpush/ethpush/api"
	"github.com/ethpush/ethpush/internal/serve/quota"
	"github.com/ethpush/ethpush/internal/serve/rpc"
	"github.com/ethpush/ethpush/internal/testkit"
)

// edit returns a request with n addresses, from that number on.
func edit(method, name string, first, n int) string {
	return request(method, string(testkit.Must(json.Marshal([]any{name, testkit.Addresses(first, n)}))))
}

func add(name string, first, n int) string    { return edit("ethpush_addToList", name, first, n) }
func remove(name string, first, n int) string { return edit("ethpush_removeFromList", name, first, n) }

var getLists = request("ethpush_getLists", "[]")

// usesOf returns every request that needs a list of that name to exist.
func usesOf(name string) []string {
	ref := `["list:` + name + `"]`
	return []string{
		remove(name, 0, 1), request("ethpush_getList", `["`+name+`"]`), request("ethpush_deleteList", `["`+name+`"]`),
		request("eth_subscribe", `["transfers",{"addresses":`+ref+`}]`), request("ethpush_newFilter", `["transfers",{"tokens":`+ref+`}]`),
		request("eth_newTransactionReceiptFilter", `[{"addresses":`+ref+`}]`), request("eth_newStorageUpdateFilter", `[{},`+ref+`]`),
	}
}

func TestEditsSayWhatTheyChangedAndAListIsReadInPages(t *testing.T) {
	t.Parallel()
	r := newRig(t, rpc.Options{})
	one := testkit.Addresses(0, 1)[0].Hex()
	for _, step := range []struct{ request, result string }{
		{getLists, `[]`},
		{add("b", 0, 0), `{"size":0,"changed":0}`},
		{request("ethpush_getList", `["b"]`), `{"size":0,"addresses":[]}`},
		{request("ethpush_addToList", fmt.Sprintf(`["a",[%q,%q]]`, one, strings.ToLower(one))), `{"size":1,"changed":1}`},
		{add("a", 0, 10_005), `{"size":10005,"changed":10004}`},
		{remove("a", 10_002, 10), `{"size":10002,"changed":3}`},
		{remove("a", 10_002, 10), `{"size":10002,"changed":0}`},
		{getLists, `[{"name":"a","size":10002},{"name":"b","size":0}]`},
		{request("ethpush_deleteList", `["b"]`), `true`},
		{getLists, `[{"name":"a","size":10002}]`},
	} {
		testkit.Contains(t, r.post(step.request), `"result":`+step.result+"}")
	}
	members := slices.SortedFunc(slices.Values(testkit.Addresses(0, 10_002)), common.Address.Cmp)
	for options, want := range map[string][]common.Address{
		`null`: members[:10_000], `{"limit":50000}`: members[:10_000], `{"limit":"0x2"}`: members[:2],
		fmt.Sprintf(`{"after":%q,"limit":3}`, members[4]): members[5:8], fmt.Sprintf(`{"after":%q}`, members[9999]): members[10_000:],
	} {
		if got := result[api.ListPage](t, r.post(request("ethpush_getList", `["a",`+options+`]`))); got.Size != len(members) || !slices.Equal(got.Addresses, want) {
			t.Errorf("%s gives %d of %d; want %d", options, len(got.Addresses), got.Size, len(want))
		}
	}
}

func TestABadEditNamesItsCauseAndChangesNothing(t *testing.T) {
	t.Parallel()
	r, good := newRig(t, rpc.Options{}), `"`+testkit.Addr(1).Hex()+`"`
	many := func(n int, entry string) string { return strings.Repeat(entry+",", n-1) + entry }
	for _, bad := range []struct{ method, params, want string }{
		{"ethpush_addToList", `[]`, "name"},
		{"ethpush_addToList", `["a"]`, "addresses: missing"},
		{"ethpush_addToList", `["a",7]`, "addresses: want"},
		{"ethpush_addToList", `["a",[` + good + `,"0x12"]]`, "addresses[1]"},
		{"ethpush_addToList", `["a",["list:b"]]`, "addresses[0]"},
		{"ethpush_addToList", `["a",[` + many(100_001, good) + `]]`, "at most 100000"},
		{"ethpush_addToList", `["",[]]`, "1 to 64"},
		{"ethpush_addToList", `["A",[]]`, "1 to 64"},
		{"ethpush_addToList", `["a\n",[]]`, "1 to 64"},
		{"ethpush_addToList", `["` + strings.Repeat("a", 65) + `",[]]`, "1 to 64"},
		{"ethpush_getList", `["a",{"limit":0}]`, "limit: want a number above zero"},
		{"ethpush_getList", `["a",{"before":1}]`, "before"},
		{"ethpush_newFilter", `["transfers",{"addresses":[{"to":"list:"}]}]`, "addresses[0].to: want a list's name"},
		{"ethpush_newFilter", `["transfers",{"addresses":[` + many(101, `"list:a"`) + `]}]`, "at most 100 places"},
		{"ethpush_newFilter", `["logs",{"address":"list:a"}]`, "address"},
	} {
		testkit.Contains(t, r.post(request(bad.method, bad.params)), `"code":-32602`, bad.want)
	}
	testkit.Contains(t, r.post(getLists), `"result":[]`)
}

func TestOneClientCannotReadNameOrInferAnothersList(t *testing.T) {
	t.Parallel()
	r, _ := keyedAs(t, quota.Limits{}, "name=acme manage", "name=rival manage")
	acme, rival := r.socket(apiKey+": "+firstKey), r.socket(apiKey+": "+secondKey)
	ask := func() (replies []string) {
		for _, use := range append(usesOf("hot"), getLists) {
			replies = append(replies, rival.call(use))
		}
		return replies
	}
	before := ask()
	for _, reply := range before[:len(usesOf(""))] {
		testkit.Contains(t, reply, `"code":-32000`, "list not found")
	}
	accepted(t, acme.call(add("hot", 0, 5)))
	testkit.Equal(t, "the replies once another has the list", ask(), before...)

	// The same request of each is matched against its own list, in a block whose matches are worth sharing.
	testkit.Contains(t, rival.call(add("hot", 4, 2)), `{"size":2,"changed":2}`)
	var txs []testkit.Tx
	for _, a := range testkit.Addresses(0, 80) {
		txs = append(txs, testkit.Withdraw(a, 1))
	}
	testkit.AwaitHead(t, r.Addr+"/"+firstKey, r.chain.Add(txs...))
	for key, want := range map[string]int{firstKey: 5, secondKey: 2} {
		id := result[string](t, r.post(request("ethpush_newFilter", `["transfers",{"addresses":["list:hot"],"fromBlock":1}]`), apiKey, key))
		testkit.Equal(t, "transfers", []int{len(result[[]any](t, r.post(withID("eth_getFilterChanges", id), apiKey, key)))}, want)
	}
	accepted(t, rival.call(request("ethpush_deleteList", `["hot"]`)))
	testkit.Contains(t, acme.call(getLists), `[{"name":"hot","size":5}]`)
}

func TestOnlyAKeyThatManagesOrPlainLoopbackHasLists(t *testing.T) {
	t.Parallel()
	keyed, _ := keyedAs(t, quota.Limits{}, "name=acme manage", "name=acme")
	accepted(t, keyed.post(add("hot", 0, 1), apiKey, firstKey))
	open := newRig(t, rpc.Options{})
	accepted(t, open.post(add("hot", 0, 1)))
	for want, socket := range map[string]*wire{
		"manage": keyed.socket(apiKey + ": " + secondKey), "through no proxy": open.socket("X-Forwarded-For: 192.0.2.1"),
	} {
		for _, use := range slices.Concat(usesOf("hot"), usesOf("none"), []string{add("hot", 1, 1), getLists}) {
			testkit.Contains(t, socket.call(use), `"code":-32601`, want)
		}
	}
}

func TestAKeyThatLosesAListLosesItsStreamsOfIt(t *testing.T) {
	t.Parallel()
	r, rewrite := keyedAs(t, quota.Limits{}, "manage", "name=acme manage")
	const named = `["transfers",{"addresses":["list:hot"]}]`
	accepted(t, r.post(add("hot", 0, 3), apiKey, firstKey))
	socket := r.socket(apiKey + ": " + firstKey)
	accepted(t, socket.call(request("eth_subscribe", named)))

	// What a key made without a name goes with it to one.
	rewrite("name=acme manage", "name=acme manage")
	accepted(t, socket.call(status))
	testkit.Contains(t, r.post(add("hot", 0, 4), apiKey, secondKey), `{"size":4,"changed":1}`)
	r.awaitUsage("acme", map[string]float64{"lists": 1, "list_addresses": 4})

	poll := withID("eth_getFilterChanges", result[string](t, r.post(request("ethpush_newFilter", named), apiKey, secondKey)))
	others := r.socket(apiKey + ": " + secondKey)
	accepted(t, others.call(request("eth_subscribe", named)))
	rewrite("name=new manage", "name=acme manage")
	testkit.Contains(t, others.closedWith(ws.StatusPolicyViolation), "may no longer name the list hot")
	accepted(t, r.post(add("hot", 0, 1), apiKey, secondKey))
	testkit.Contains(t, r.post(poll, apiKey, secondKey), "list not found")

	accepted(t, socket.call(status))
	rewrite("name=new", "name=acme manage")
	socket.closedWith(ws.StatusPolicyViolation)
}

func TestListsAreBoundedForEachClientAndInAll(t *testing.T) {
	t.Parallel()
	limits := quota.Limits{quota.ListAddresses: 100, quota.Lists: 4}
	r, rewrite := keyedAs(t, limits, "name=acme manage client-lists=2 client-list-addresses=10", "name=rival manage")
	acme, rival := r.socket(apiKey+": "+firstKey), r.socket(apiKey+": "+secondKey)
	accepted(t, acme.call(add("a", 0, 6)))
	r.refused(acme.call(add("b", 0, 5)), "max-client-list-addresses")
	testkit.Contains(t, acme.call(getLists), `[{"name":"a","size":6}]`)
	accepted(t, acme.call(add("b", 0, 4)))
	r.refused(acme.call(add("c", 0, 0)), "max-client-lists")

	r.refused(rival.call(add("a", 0, 91)), "max-list-addresses")
	accepted(t, rival.call(add("a", 0, 50)))
	accepted(t, rival.call(add("b", 0, 0)))
	r.refused(rival.call(add("c", 0, 0)), "max-lists")

	// Removed addresses are kept for walks back, and so churn has an end too.
	for first := 0; first < 8; first += 4 {
		accepted(t, acme.call(remove("b", first, 4)))
		accepted(t, acme.call(add("b", first+4, 4)))
	}
	accepted(t, acme.call(remove("b", 8, 4)))
	r.refused(acme.call(add("b", 12, 4)), "max-client-list-addresses")

	// A client that is over a lowered limit can still repeat an edit, and make room.
	rewrite("name=acme manage client-lists=1 client-list-addresses=1", "name=rival manage")
	accepted(t, acme.call(add("a", 0, 6)))
	accepted(t, acme.call(remove("a", 0, 1)))
	accepted(t, acme.call(request("ethpush_deleteList", `["b"]`)))
}
