package rpc

import (
	"net/http"
	"net/http/httptest"
	"net/netip"
	"path/filepath"
	"testing"

	"github.com/ethpush/ethpush/internal/deliver/fanout"
	"github.com/ethpush/ethpush/internal/metrics"
	"github.com/ethpush/ethpush/internal/serve/access"
	"github.com/ethpush/ethpush/internal/serve/quota"
	"github.com/ethpush/ethpush/internal/testkit"
)

func TestWhoMayManage(t *testing.T) {
	t.Parallel()
	const manager, page = "manager-0123456789", "web-page-0123456789"
	path := testkit.WriteFile(t, filepath.Join(t.TempDir(), "keys"), manager+" name=acme manage\n"+page+" name=acme")
	keyed, proxied := Options{Keys: testkit.Must(access.LoadKeys(path))}, Options{Proxies: testkit.Must(access.ParseProxies([]string{"127.0.0.1"}))}
	identify := func(opts Options, remote, header, value string) (*Server, *connection, caller) {
		s := &Server{Options: opts, Parts: Parts{Guard: quota.NewGuard(quota.Limits{}, quota.Timeouts{}, metrics.New())}}
		c := &connection{server: s, remote: netip.MustParseAddr(remote)}
		c.count, _ = s.Guard.Connect(s.peerOf(c))
		r := httptest.NewRequestWithContext(withConnection(t.Context(), c), http.MethodPost, "/", nil)
		r.Header.Set(header, value)
		who, _, refusal := s.identify(r)
		if refusal != nil {
			t.Fatal(refusal)
		}
		return s, c, who
	}
	for i, c := range []struct {
		opts                  Options
		remote, header, value string
		want                  bool
	}{
		{keyed, "192.0.2.1", "X-API-Key", manager, true},
		{keyed, "127.0.0.1", "X-API-Key", page, false},
		{Options{}, "127.0.0.1", "Accept", "*/*", true},
		{Options{}, "::1", "Accept", "*/*", true},
		{Options{}, "192.0.2.1", "X-Forwarded-For", "127.0.0.1", false},
		{Options{}, "127.0.0.1", "X-Forwarded-For", "192.0.2.1", false},
		{Options{}, "127.0.0.1", "Forwarded", "for=192.0.2.1", false},
		{proxied, "127.0.0.1", "X-Forwarded-For", "127.0.0.2", false},
		{proxied, "127.0.0.1", "Accept", "*/*", false},
	} {
		if _, _, who := identify(c.opts, c.remote, c.header, c.value); who.mayManage != c.want {
			t.Errorf("case %d: got %t", i, who.mayManage)
		}
	}

	s, c, who := identify(keyed, "192.0.2.1", "X-API-Key", manager)
	ws := &webSocket{count: c.count, session: new(fanout.Session)}
	ws.caller.Store(&who)
	s.webSockets = map[*webSocket]struct{}{ws: {}}
	testkit.WriteFile(t, path, manager+" name=acme")
	if testkit.OK(t, s.ReloadKeys()); ws.caller.Load().mayManage {
		t.Error("an open socket keeps what its key has lost")
	}
}
