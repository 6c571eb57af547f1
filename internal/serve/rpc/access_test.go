package rpc_test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/ethpush/ethpush/internal/serve/access"
	"github.com/ethpush/ethpush/internal/serve/quota"
	"github.com/ethpush/ethpush/internal/serve/rpc"
	"github.com/ethpush/ethpush/internal/testkit"
	"github.com/ethpush/ethpush/internal/testkit/nodes"
	"github.com/ethpush/ethpush/web"
)

// spy returns a function that takes the methods which have reached the node with "probe" in their parameters.
func (r *rig) spy() func() []string {
	var (
		mu      sync.Mutex
		methods []string
	)
	r.node.SetFault(func(x *nodes.Exchange) {
		mu.Lock()
		defer mu.Unlock()
		for _, call := range x.Calls {
			if strings.Contains(string(call.Params), "probe") {
				methods = append(methods, call.Method)
			}
		}
	})
	return func() (taken []string) {
		mu.Lock()
		defer mu.Unlock()
		taken, methods = methods, nil
		return taken
	}
}

func TestNothingReachesTheUpstreamButWhatIsAllowed(t *testing.T) {
	r := newRig(t, rpc.Options{Allow: access.Methods{"txpool_*", "debug_getRawHeader"}})
	reached, socket := r.spy(), r.socket()
	probe := func(members string) string { return `{"jsonrpc":"2.0","id":1,"params":["probe"],` + members + "}" }
	var forbidden []string
	for _, method := range []string{
		`debug_setHead`, `admin_peers`, `personal_sign`, `dev_reorg`, `debug_getRawHeaders`, `Debug_getRawHeader`,
		`eth_sendTransaction`, `eth_sendtransaction`, `ETH_sendTransaction`, `eth_send\u0054ransaction`, `eth_sendTransactionSync`,
		`eth_sendUnsignedTransaction`, `eth_sign`, `eth_SignTypedData_v4`, `eth_ſign`, `eth_resend`, `eth_Accounts`,
		`eth_ sign`, ` eth_sign`, `eth_chainId\u0000`, `eth_chainId\n`, `eth_chainId\",\"method\":\"debug_setHead`, `\u0064ebug_setHead`,
		`txpool_subscribe`, `eth_Subscribe`, `net_unsubscribe`, `eth_getfilterchanges`,
	} {
		forbidden = append(forbidden, probe(`"method":"`+method+`"`))
	}
	for _, key := range []string{"method", "Method", `\u006dethod`} {
		forbidden = append(forbidden,
			probe(`"method":"eth_chainId","`+key+`":"debug_setHead"`), probe(`"`+key+`":"debug_setHead","method":"eth_chainId"`))
	}
	forbidden = append(forbidden, "["+probe(`"method":"debug_setHead"`)+"]")
	for _, sent := range forbidden {
		testkit.Contains(t, r.post(sent), `"code":-3260`)
		testkit.Contains(t, socket.call(sent), `"code":-3260`)
		r.post(strings.Replace(sent, `"id":1,`, "", 1))
	}
	r.post("[" + strings.Join(forbidden, ",") + "]")
	testkit.Contains(t, r.post(probe(`"method":"eth_accounts"`)), `"result":[]`)
	if got := reached(); len(got) > 0 {
		t.Errorf("%q reached the node", got)
	}

	allowed := []string{"eth_chainId", "eth_sendRawTransaction", "net_version", "web3_sha3", "txpool_status", "debug_getRawHeader"}
	for _, method := range allowed {
		r.post(probe(fmt.Sprintf(`"method":%q`, method)))
	}
	if got := reached(); !slices.Equal(got, allowed) {
		t.Errorf("%q reached the node; want %q", got, allowed)
	}
}

func TestAllowingTheNodesKeysShowsItsAccounts(t *testing.T) {
	r := newRig(t, rpc.Options{Allow: access.Methods{"eth_sendTransaction"}})
	if accounts := result[[]string](t, r.post(request("eth_accounts", "[]"))); len(accounts) != 10 {
		t.Errorf("got %q", accounts)
	}
	testkit.Contains(t, r.post(request("eth_sign", "[]")), "-32601", "--allow")
}

func TestOriginsAndHosts(t *testing.T) {
	r := newRig(t, rpc.Options{
		Origins: access.Origins{"https://*.example.com", "Wallet.example.org/"}, Hosts: access.Hosts{"rpc.example.net"},
	})
	for origin, want := range map[string]bool{
		"http://localhost:5173": true, "https://127.0.0.1": true, "http://[::1]:3000": true,
		"https://app.example.com": true, "http://wallet.example.org": true,
		"http://app.example.com": false, "https://example.com": false, "https://app.example.com.example.net": false,
		"https://app.example.com:8443": false, "https://localhost.example.net": false, "null": false,
	} {
		post, _ := r.do(http.MethodPost, "/", status, "Origin", origin)
		preflight, _ := r.do(http.MethodOptions, "/", "", "Origin", origin, "Access-Control-Request-Method", "POST")
		upgrade, _ := connect(t, r.Addr).write(handshake("/", "Origin: "+origin)).response()
		got := []any{post.StatusCode, preflight.StatusCode, upgrade, post.Header.Get("Access-Control-Allow-Origin")}
		if wanted := map[bool][]any{true: {200, 204, 101, origin}, false: {403, 403, 403, ""}}[want]; !slices.Equal(got, wanted) {
			t.Errorf("origin %s got %v; want %v", origin, got, wanted)
		}
	}
	for host, want := range map[string]int{
		"localhost:1": 200, "LOCALHOST": 200, "192.0.2.7:8645": 200, "[2001:db8::1]": 200, "RPC.example.net:443": 200,
		"example.net": 403, "localhost.example.net": 403,
	} {
		if response, body := r.do(http.MethodPost, "/", status, "Host", host); response.StatusCode != want {
			t.Errorf("host %s got %s: %s", host, response.Status, body)
		}
	}
	accepted(t, r.post(status, "Host", "rpc.example.net", "Origin", "https://rpc.example.net"))
	_, health := r.do(http.MethodGet, "/healthz", "", "Host", "some-pod")
	testkit.Contains(t, health, "ok")
}

func TestAPreflightMayNameAnyHeader(t *testing.T) {
	r := newRig(t, rpc.Options{})
	const asked = "content-type,user-agent,x-request-id"
	response, _ := r.do(http.MethodOptions, "/", "", "Origin", "http://localhost:3000", "Access-Control-Request-Method", "POST", "Access-Control-Request-Headers", asked)
	testkit.Equal(t, "the allowed headers", response.Header.Values("Access-Control-Allow-Headers"), asked)
	testkit.Equal(t, "Vary", response.Header.Values("Vary"), "Origin", "Access-Control-Request-Headers")
}

const firstKey, secondKey = "first-key-0123456789", "second_KEY_0123456789"

func twoKeys(t *testing.T) *access.Keys {
	path := filepath.Join(t.TempDir(), "keys")
	testkit.OK(t, os.WriteFile(path, []byte("\ufeff# customers\r\n"+firstKey+"  # the first\r\n\r\n\t"+secondKey), 0o600))
	return testkit.Must(access.LoadKeys(path))
}

func keyed(t *testing.T, opts rpc.Options) *rig {
	opts.Keys = twoKeys(t)
	return newRig(t, opts)
}

func TestAKeyComesInAHeaderOrThePath(t *testing.T) {
	r := keyed(t, rpc.Options{Page: web.Handler(web.Options{})})
	for _, c := range []struct {
		method, path string
		header       []string
		want         int
	}{
		{"POST", "/", []string{"Authorization", "Bearer " + firstKey}, 200},
		{"POST", "/", []string{"X-API-Key", secondKey}, 200},
		{"POST", "/" + firstKey, nil, 200},
		{"GET", "/" + firstKey + "/", nil, 200},
		{"GET", "/readyz", nil, 200},
		{"POST", "/", nil, 401},
		{"GET", "/", nil, 401},
		{"POST", "/assets/", nil, 401},
		{"POST", "/" + firstKey[:19], nil, 401},
		{"POST", "/", []string{"Authorization", "Bearer " + strings.ToUpper(firstKey)}, 401},
	} {
		if response, body := r.do(c.method, c.path, status, c.header...); response.StatusCode != c.want {
			t.Errorf("%v got %s: %.80s", c, response.Status, body)
		}
	}
	for accept, want := range map[string]string{"text/html,*/*": "<!doctype html>", "*/*": "missing or unknown API key"} {
		if response, body := r.do("GET", "/wrong", "", "Accept", accept, "If-None-Match", "*"); response.StatusCode != http.StatusUnauthorized || !strings.Contains(body, want) {
			t.Errorf("one who accepts %s got %s: %.80s", accept, response.Status, body)
		}
	}
	for path, want := range map[string]int{"/" + secondKey: 101, "/": 401} {
		if code, _ := connect(t, r.Addr).write(handshake(path)).response(); code != want {
			t.Errorf("a socket at %s got %d", path, code)
		}
	}
}

func TestAFilterBelongsToItsKey(t *testing.T) {
	r := keyed(t, rpc.Options{})
	for _, create := range []string{newFilter(""), request("eth_newBlockFilter", "[]")} {
		id := result[string](t, r.post(create, "X-API-Key", firstKey))
		for _, spelling := range []string{id, strings.ToUpper(id)} {
			testkit.Contains(t, r.post(withID("eth_getFilterChanges", spelling), "X-API-Key", secondKey), "filter not found")
			testkit.Contains(t, r.post(withID("eth_uninstallFilter", spelling), "X-API-Key", secondKey), `"result":false`)
		}
		testkit.Contains(t, r.post(withID("eth_getFilterChanges", id), "X-API-Key", firstKey), `"result":[]`)
	}
}

func TestAKeyIsOneClientWhereverItComesFrom(t *testing.T) {
	r := keyed(t, rpc.Options{Proxies: loopback, Limits: quota.Limits{quota.ClientConnections: 1}})
	r.socket("X-API-Key: "+firstKey, forwardedFor+": "+alice)
	r.refused(r.post(status, "X-API-Key", firstKey, forwardedFor, bob), "max-client-connections")
	accepted(t, r.post(status, "X-API-Key", secondKey, forwardedFor, alice))
}
