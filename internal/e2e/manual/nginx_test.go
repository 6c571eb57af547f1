package manual

import (
	"fmt"
	"path/filepath"
	"strings"

	"github.com/ethpush/ethpush/api"
	"github.com/ethpush/ethpush/internal/testkit"
)

const proxyPort = "80"

// nginxConfig keeps all of nginx in one process, and its files in the shell's folder.
const nginxConfig = `daemon off; master_process off; pid nginx.pid; events {}
http {
	client_body_temp_path tmp; proxy_temp_path tmp; fastcgi_temp_path tmp; uwsgi_temp_path tmp; scgi_temp_path tmp; access_log off;
	server { listen %s; %s }
}`

// nginxLocation puts nginx in front of the server in the block's comment. A subscription must get through, and not pass for loopback's.
func (s *shell) nginxLocation(text string) {
	nginx := testkit.Program(s.t, "nginx")
	s = newShell(s.t) // the page's later commands want its first server
	serve := strings.TrimSuffix(aRemark.FindStringSubmatch(text)[1], "…")
	s.startEthpush(servePort, serve+"--upstream "+s.node().WSURL())
	config := testkit.WriteFile(s.t, filepath.Join(s.dir, "nginx.conf"), fmt.Sprintf(nginxConfig, s.addr(proxyPort), s.localize(text)))
	s.listen(proxyPort, fmt.Sprintf("%q -e stderr -p %q -c %q", nginx, s.dir, config))

	q := testkit.Query{Stream: testkit.Transfers, Addresses: []testkit.Entry{{To: wallet}}}
	feed := testkit.WebSocket.Open(s.t, s.addr(proxyPort), q)
	feed.Expect(s.t, s.node().Want(q, s.node().Add(testkit.Pay(0, wallet, 3)))...)
	err := testkit.Call(s.t.Context(), testkit.HTTP(s.addr(proxyPort)), nil, "ethpush_getLists")
	testkit.Equal(s.t, "the error of ethpush_getLists", []int{testkit.Code(err)}, api.CodeMethodNotFound)
}
