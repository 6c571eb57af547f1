package upstream

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"reflect"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/time/rate"

	"github.com/ethpush/ethpush/api"
	"github.com/ethpush/ethpush/internal/metrics"
	"github.com/ethpush/ethpush/internal/retry"
	"github.com/ethpush/ethpush/internal/testkit"
	"github.com/ethpush/ethpush/internal/testkit/nodes"
)

func code(err error) int {
	var e *api.Error
	if errors.As(err, &e) {
		return e.Code
	}
	return 0
}

func TestForwardPassesErrorsOnUnchanged(t *testing.T) {
	throughProxy(t, Config{}, func(t *testing.T, p *nodes.Proxy, c *Client) {
		for _, want := range []*api.Error{
			{Code: 3, Message: "execution reverted: <é>", Data: json.RawMessage(`"0x08c379a0"`)},
			{Code: -32005, Message: "query returned more than 10000 results", Data: json.RawMessage(`{"to":"0x1"}`)},
			{Code: -32000, Message: "nonce too low"},
		} {
			p.SetFault(func(x *nodes.Exchange) { x.Calls[0].Error = testkit.Must(json.Marshal(want)) })
			_, err := c.Forward(t.Context(), "eth_call", nil)
			if trips := p.TakeTraffic().RoundTrips; !reflect.DeepEqual(err, want) || trips != 1 {
				t.Errorf("got %#v in %d round trips, want %#v", err, trips, want)
			}
		}
	})
}

func TestForwardRepeatsOnlyWhatIsHarmless(t *testing.T) {
	throughProxy(t, Config{}, func(t *testing.T, p *nodes.Proxy, c *Client) {
		for method, want := range map[string]int{
			"eth_getEcho": 2, "eth_sendRawTransaction": 1, "eth_getFilterChanges": 1, "eth_newBlockFilter": 1, "evm_mine": 1,
		} {
			p.SetFault(firstTimes(1, func(x *nodes.Exchange) { x.HangUp = true }))
			_, err := c.Forward(t.Context(), method, json.RawMessage(`["0x1"]`))
			if got := p.TakeTraffic().Calls[method]; got != want || (err == nil) != (want == 2) {
				t.Errorf("%s was sent %d times, want %d: %v", method, got, want, err)
			}
		}
	})
}

func TestForwardTakesAnUnsentCallToTheNextNode(t *testing.T) {
	t.Parallel()
	first, second := nodes.Anvil(t), nodes.Anvil(t)
	c := dial(t, Config{HealthInterval: time.Hour}, first.WSURL(), second.HTTPURL())
	first.Kill()
	if _, err := c.Forward(t.Context(), "evm_mine", nil); err != nil {
		t.Fatal(err)
	}
	var head string
	if second.Call(t, &head, "eth_blockNumber"); head != "0x1" {
		t.Errorf("the second node is at %s", head)
	}
}

func TestFiltersStayWithTheirNode(t *testing.T) {
	t.Parallel()
	a, b := testkit.NewChainWithID(t, 7), testkit.NewChainWithID(t, 7)
	p := dialPair(t, a.HTTPURL(), b.HTTPURL())
	forward := func(method string, id []byte) string {
		t.Helper()
		result, err := p.Forward(t.Context(), method, fmt.Appendf(nil, "[%s]", id))
		if err != nil {
			t.Fatal(err)
		}
		return string(result)
	}
	onA := []byte(forward("eth_newBlockFilter", nil))
	p.first.SetFault(nodes.Without("eth_blockNumber"))
	p.awaitActive(t, 1)
	onB := []byte(forward("eth_newBlockFilter", nil))
	sees := func(id []byte, hash string) {
		testkit.Eventually(t, "the filter has "+hash, func() bool { return strings.Contains(forward("eth_getFilterChanges", id), hash) })
	}
	sees(onA, testkit.Must(a.Mine()).Hash().Hex())
	p.first.SetFault(nil)
	p.awaitActive(t, 0)
	sees(onB, testkit.Must(b.Mine()).Hash().Hex())
	if got := forward("eth_uninstallFilter", onB) + forward("eth_uninstallFilter", onB); got != "truefalse" {
		t.Errorf("uninstalling twice gave %s", got)
	}
}

func TestForwardedRepliesAreBounded(t *testing.T) {
	t.Parallel()
	for name, url := range startServer(t, nil).urls {
		c := dial(t, Config{MaxForwardBytes: 100_000}, url)
		if _, err := c.Forward(t.Context(), "eth_getLong", json.RawMessage("[100000]")); code(err) != api.CodeLimit {
			t.Errorf("%s: got %v", name, err)
		}
		if got := testkit.Must(c.Forward(t.Context(), "eth_getLong", json.RawMessage("[99000]"))); len(got) != 99_002 {
			t.Errorf("%s: then got %d bytes", name, len(got))
		}
	}
}

func TestClientsCannotStarveOrFailOverTheServer(t *testing.T) {
	t.Parallel()
	url := startServer(t, nil).urls["http"]
	p := dialPair(t, url, url)
	ctx, cancel := context.WithCancel(t.Context())
	var clients sync.WaitGroup
	for range 2 * maxForwarded {
		clients.Go(func() { _, _ = p.Forward(ctx, "eth_getNothing", nil) })
	}
	hanging := 0
	count := func() bool { hanging += p.first.TakeTraffic().Calls["eth_getNothing"]; return hanging >= maxForwarded }
	testkit.Eventually(t, "the node is as busy as clients can make it", count)
	echo(t, p.Client, 3)
	if count(); hanging != maxForwarded {
		t.Errorf("%d calls reached the node, want %d", hanging, maxForwarded)
	}
	cancel()
	clients.Wait()

	p.first.SetFault(func(x *nodes.Exchange) { x.HangUp = x.Calls[0].Method == "eth_sendRawTransaction" })
	for range 10 {
		_, _ = p.Forward(t.Context(), "eth_sendRawTransaction", nil)
	}
	if strings.Contains(p.log.String(), "failed") {
		t.Error(&p.log)
	}
}

func TestThrottledClientsWaitAndTheServerDoesNot(t *testing.T) {
	t.Parallel()
	p := nodes.NewProxy(t, startServer(t, nil).urls["http"])
	c := dial(t, Config{}, p.HTTPURL())
	p.SetFault(firstTimes(1, func(x *nodes.Exchange) { x.Status, x.RetryAfter = http.StatusTooManyRequests, "600" }))
	for range 3 {
		if _, err := c.Forward(t.Context(), "eth_blockNumber", nil); code(err) != api.CodeLimit {
			t.Errorf("got %v", err)
		}
	}
	echo(t, c, 3)
	if asked := p.TakeTraffic().Calls["eth_blockNumber"]; asked != 1 {
		t.Errorf("the node was asked %d times during its Retry-After", asked)
	}
}

func TestKeysNeverShow(t *testing.T) {
	testkit.SkipIfShort(t)
	t.Parallel()
	const tail = "/v3/pathSECRETpathSECRET?network=base&key=query%2FSECRETquerySECRET"
	for _, scheme := range []string{"http", "ws"} {
		var seen transcript
		note := func(values ...any) { fmt.Fprintf(&seen, "%s\n", values) }
		p, m := nodes.NewProxy(t, startServer(t, nil).urls["http"]), metrics.New()
		address := strings.TrimPrefix(p.HTTPURL(), "http://")
		url := scheme + "://userSECRETuserSECRET:passSECRETpassSECRET@" + address + tail
		cfg := Config{
			Headers: http.Header{"X-Key": {"Token headerSECRETheaderSECRET"}}, Metrics: m, HealthInterval: 10 * time.Millisecond,
			Log: slog.New(slog.NewTextHandler(&seen, &slog.HandlerOptions{Level: slog.LevelDebug})),
		}
		c := dial(t, cfg, url, url)
		var token string
		var once sync.Once // also orders the proxy's write of token before the read below
		echoed := func(x *nodes.Exchange) string {
			user, password, _ := x.Request.BasicAuth()
			once.Do(func() { token = strings.TrimPrefix(x.Request.Header.Get("Authorization"), "Basic ") })
			return fmt.Sprintln("base fee", x.Request.RequestURI, x.Request.URL.Query(), user, password, x.Request.Header)
		}
		for _, fault := range []nodes.Fault{
			func(x *nodes.Exchange) { x.Calls[0].Result = testkit.Must(json.Marshal(echoed(x))) },
			func(x *nodes.Exchange) {
				x.Calls[0].Error = testkit.Must(json.Marshal(api.Error{Code: 1, Message: echoed(x), Data: testkit.Must(json.Marshal(echoed(x)))}))
			},
			func(x *nodes.Exchange) { x.Body = testkit.Must(json.Marshal(map[string]string{"error": echoed(x)})) },
			func(x *nodes.Exchange) {
				x.Status, x.Body = http.StatusForbidden, testkit.Must(json.Marshal(map[string]string{"error": echoed(x)}))
			},
			func(x *nodes.Exchange) { x.Body = []byte(echoed(x)) },
			func(x *nodes.Exchange) { x.HangUp = true },
		} {
			p.SetFault(fault)
			result, err := c.Forward(t.Context(), "web3_clientVersion", nil)
			note(result, err, testkit.Must(json.Marshal(err)))
			_, err = c.Call(t.Context(), "eth_blockNumber")
			note(err)
		}
		c.Close()
		p.SetOutage(true)
		for _, url := range []string{url, address + tail, scheme + "://" + address + ":x" + tail, "wws://" + address + tail} {
			cfg.URLs = []string{url}
			_, err := Dial(t.Context(), cfg)
			note(err)
		}
		note(fmt.Sprint(testkit.Must(m.Registry.Gather())))
		text := seen.String()
		once.Do(func() {})
		if strings.Contains(text, "SECRET") || strings.Contains(text, token) {
			t.Errorf("a key shows:\n%s", text)
		}
		for _, want := range []string{"base fee " + redacted, "upstream_errors_total", address + "#2", "has failed"} {
			if !strings.Contains(text, want) {
				t.Errorf("%q is missing:\n%s", want, text)
			}
		}
	}
}

func TestTokensAreHidden(t *testing.T) {
	if got := new(secrets).hide("bad token " + signJWT([]byte("secret"), time.Now()) + "!"); got != "bad token [redacted]!" {
		t.Error(got)
	}
}

func TestChainDataInAURLStaysInResults(t *testing.T) {
	t.Parallel()
	const params = `["0x00000000000000000000000000000000000a11ce"]`
	c := dial(t, Config{}, startServer(t, nil).urls["http"]+"/?refund="+strings.Trim(params, `["]`))
	if got := testkit.Must(c.Forward(t.Context(), "eth_getEcho", json.RawMessage(params))); string(got) != strings.Trim(params, "[]") {
		t.Errorf("got %s", got)
	}
}

func TestClientsThatUseUpTheAllowanceYieldToTheServer(t *testing.T) {
	t.Parallel()
	url := startServer(t, nil).urls["http"]
	p := nodes.NewProxy(t, url)
	c := dial(t, Config{HealthInterval: time.Hour}, p.HTTPURL(), url)
	allowance, refusals := rate.NewLimiter(20, 2), atomic.Int32{}
	p.SetFault(func(x *nodes.Exchange) {
		if !allowance.Allow() {
			refusals.Add(1)
			x.Calls[0].Fail(-32005, "limit exceeded")
		}
	})
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	var clients sync.WaitGroup
	for range 8 {
		clients.Go(func() {
			for retry.Sleep(ctx, time.Millisecond) == nil {
				_, _ = c.Forward(ctx, "eth_blockNumber", nil)
			}
		})
	}
	testkit.Eventually(t, "the clients are being refused", func() bool { return refusals.Load() > 20 })
	for range 10 {
		echo(t, c, 1)
	}
	cancel()
	clients.Wait()
	if c.Active() != c.nodes[0] {
		t.Error("it failed over")
	}
}
