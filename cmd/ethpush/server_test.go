package main

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/coder/websocket"
	"github.com/urfave/cli/v3"

	"github.com/ethpush/ethpush/internal/dev/devnet"
	"github.com/ethpush/ethpush/internal/testkit"
)

func TestTheBannerGivesAnAddressThatABrowserOpens(t *testing.T) {
	l := new(launch)
	l.Server.Page = http.NotFoundHandler()
	for listening, want := range map[string]string{"[::]:8545": "127.0.0.1:8545", "0.0.0.0:80": "127.0.0.1:80", "[::1]:8545": "[::1]:8545"} {
		var banner strings.Builder
		printBanner(&banner, l, listening)
		testkit.Contains(t, banner.String(), "Live page  http://"+want+"/")
	}
}

func TestARefusedOriginIsToldTheFlagThatLetsItIn(t *testing.T) {
	node := testkit.NewChain(t, devnet.Config{}).WSURL()
	post := func(addr, origin string) (status int, advice string) {
		request := testkit.Must(http.NewRequestWithContext(testkit.Context(t), http.MethodPost, "http://"+addr,
			strings.NewReader(`{"jsonrpc":"2.0","id":1,"method":"eth_chainId"}`)))
		request.Header.Set("Origin", origin)
		response, err := http.DefaultClient.Do(request)
		testkit.OK(t, err)
		defer response.Body.Close()
		var reply struct{ Error testkit.Error }
		testkit.OK(t, json.NewDecoder(response.Body).Decode(&reply))
		_, advice, _ = strings.Cut(reply.Error.Message, "can add it with ")
		return response.StatusCode, advice
	}
	origins := []string{
		"chrome-extension://abcdefghijklmnopabcdefghijklmnop", "moz-extension://0b1c2d3e-4f50-4617-8293-a4b5c6d7e8f9",
		"safari-web-extension://0B1C2D3E-4F50-4617-8293-A4B5C6D7E8F9", "https://app.example.com:8443",
	}
	strict := testkit.Serve(t, node)
	var flags []string
	for _, origin := range origins {
		status, advice := post(strict.Addr, origin)
		if status != http.StatusForbidden || advice != "--origin "+origin {
			t.Fatalf("%s got %d, and the advice %q", origin, status, advice)
		}
		flags = append(flags, strings.Fields(advice)...)
	}
	lenient := testkit.Serve(t, node, flags...)
	for _, origin := range origins {
		if status, _ := post(lenient.Addr, origin); status != http.StatusOK {
			t.Errorf("with its flag, %s got %d", origin, status)
		}
	}
	for _, origin := range []string{"null", "moz-extension://*", "https://a,*", "https://a --allow debug_*", "https://$HOME", "https://" + strings.Repeat("a", 999)} {
		if status, advice := post(lenient.Addr, origin); status != http.StatusForbidden || advice != "--origin" {
			t.Errorf("%s got %d, and the advice %q", origin, status, advice)
		}
	}
}

func TestSIGHUPReadsTheKeysAgain(t *testing.T) {
	const revoked, kept, added = "revoked-0123456789", "kept-0123456789abc", "added-0123456789ab"
	keys := testkit.WriteFile(t, filepath.Join(t.TempDir(), "keys"), revoked+"\n"+kept)
	p := testkit.Serve(t, testkit.NewChain(t, devnet.Config{}).WSURL(), "--api-keys", keys)
	works := func(key string) bool {
		socket, err := testkit.Dial(testkit.Context(t), p.Addr+"/"+key)
		if err == nil {
			socket.Close()
		}
		return err == nil
	}
	doomed, spared := testkit.Connect(t, p.Addr+"/"+revoked), testkit.Connect(t, p.Addr+"/"+kept)

	testkit.WriteFile(t, keys, added+"\nnot a key")
	p.Signal(syscall.SIGHUP)
	testkit.AwaitText(t, p.Output, "line 2")
	if !works(revoked) || works(added) {
		t.Error("a file with a mistake took effect")
	}

	testkit.WriteFile(t, keys, added+"\n"+kept)
	p.Signal(syscall.SIGHUP)
	testkit.AwaitText(t, p.Output, "msg=reloaded")
	if works(revoked) || !works(added) {
		t.Error("the new file did not take effect")
	}
	if code, _ := testkit.Closed(testkit.Call(testkit.Context(t), doomed, nil, "ethpush_status")); code != 1008 {
		t.Errorf("the revoked key's socket has close code %d", code)
	}
	testkit.OK(t, testkit.Call(testkit.Context(t), spared, nil, "ethpush_status"))
	if strings.Contains(p.Output(), "0123456789") {
		t.Errorf("a key is in the log: %s", p.Output())
	}
}

func TestConnectionsLeaveTheServerItsOwnFiles(t *testing.T) {
	t.Parallel()
	const files = 400
	node := testkit.NewChain(t, devnet.Config{})
	p := testkit.NewProcess(t, "-c", fmt.Sprintf(`ulimit -n %d && exec "$0" "$@"`, files), testkit.Binary(t),
		"serve", "--upstream", node.WSURL(), "--data-dir", t.TempDir(), "--trusted-proxy", "127.0.0.1")
	p.Binary = "sh"
	p.Start()
	p.AwaitListening()
	for range files {
		defer testkit.Must(net.Dial("tcp", p.Addr)).Close()
	}
	testkit.AwaitText(t, p.Output, "limit=max-connections")
	testkit.AwaitHead(t, p.Addr, node.Add())
	testkit.Contains(t, p.Output(), "lowered --max-connections")
}

// certify writes a new certificate for 127.0.0.1, and returns a client that trusts only it.
func certify(t *testing.T, certFile, keyFile string) *http.Client {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	testkit.OK(t, err)
	template := &x509.Certificate{IPAddresses: []net.IP{{127, 0, 0, 1}}, NotAfter: time.Now().Add(time.Hour)}
	cert, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	testkit.OK(t, err)
	private, err := x509.MarshalPKCS8PrivateKey(key)
	testkit.OK(t, err)
	certPEM := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert})
	testkit.WriteFile(t, certFile, string(certPEM))
	testkit.WriteFile(t, keyFile, string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private})))
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(certPEM)
	return &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}, DisableKeepAlives: true}}
}

func TestAStreamOverTLSOutlivesItsCertificate(t *testing.T) {
	testkit.SkipIfShort(t)
	node, dir := testkit.NewChain(t, devnet.Config{}), t.TempDir()
	certFile, keyFile := filepath.Join(dir, "cert.pem"), filepath.Join(dir, "key.pem")
	trusting := certify(t, certFile, keyFile)
	p := testkit.Serve(t, node.WSURL(), "--tls-cert", certFile, "--tls-key", keyFile)
	ctx, q := testkit.Context(t), testkit.Query{Stream: testkit.Receipts}
	socket, _, err := websocket.Dial(ctx, "wss://"+p.Addr, &websocket.DialOptions{HTTPClient: trusting})
	testkit.OK(t, err)
	defer socket.CloseNow() //nolint:errcheck // the server has closed it
	testkit.OK(t, socket.Write(ctx, websocket.MessageText, []byte(`{"jsonrpc":"2.0","id":1,"method":"eth_subscribe","params":["transactionReceipts",{"includeRemoved":true}]}`)))
	_, _, err = socket.Read(ctx)
	testkit.OK(t, err)

	renewed := certify(t, certFile, keyFile)
	p.Signal(syscall.SIGHUP)
	testkit.AwaitText(t, p.Output, "msg=reloaded")
	response, err := renewed.Get("https://" + p.Addr + "/healthz")
	testkit.OK(t, err)
	testkit.OK(t, response.Body.Close())

	// Each block takes several writes.
	for _, want := range node.Want(q, node.Grow(3, slices.Repeat([]testkit.Tx{testkit.Pay(0, testkit.Addr(1), 1)}, 300)...)...) {
		var notification testkit.Reply
		_, message, err := socket.Read(ctx)
		testkit.OK(t, err)
		testkit.OK(t, json.Unmarshal(message, &notification))
		got, err := testkit.ParseItem(notification.Params.Result)
		testkit.OK(t, err)
		testkit.Same(t, []testkit.Item{got}, []testkit.Item{want})
	}
	p.Signal(syscall.SIGTERM)
	if _, _, err := socket.Read(ctx); websocket.CloseStatus(err) != 1012 || p.Wait() != 0 {
		t.Errorf("the shutdown gave %v", err)
	}
}

func TestAClientsTextCannotForgeALogLine(t *testing.T) {
	const forgery = "x\ntime=0 level=ERROR msg=forged\r\n{\"msg\":\"forged\"}\x1b[2J"
	node := testkit.NewChain(t, devnet.Config{})
	for format, wellFormed := range map[string]func(string) bool{
		"text": func(line string) bool { return strings.HasPrefix(line, "time=2") },
		"json": func(line string) bool { return json.Valid([]byte(line)) && strings.HasPrefix(line, `{"time"`) },
	} {
		p := testkit.Serve(t, node.WSURL(), "--log-format", format, "--log-level", "debug")
		socket := testkit.Connect(t, p.Addr)
		for _, method := range []string{forgery, "eth_subscribe", "eth_getBalance", "eth_getFilterChanges"} {
			if testkit.Call(testkit.Context(t), socket, nil, method, forgery) == nil {
				t.Errorf("%q was accepted", method)
			}
		}
		p.Signal(syscall.SIGTERM)
		socket.Close()
		p.Wait()
		testkit.Contains(t, p.Output(), "serving", "shutting down")
		for line := range strings.Lines(p.Output()) {
			if !wellFormed(line) {
				t.Errorf("%s: the line %q", format, line)
			}
		}

		// Whatever does get logged goes through this logger.
		var out strings.Builder
		cmd := &cli.Command{Flags: logFlags("info"), ErrWriter: &out, Action: func(_ context.Context, cmd *cli.Command) error {
			log, err := newLog(cmd)
			log.Warn(forgery, "err", errors.New(forgery), forgery, 1)
			return err
		}}
		testkit.OK(t, cmd.Run(t.Context(), []string{"ethpush", "--log-format", format}))
		if line := strings.TrimSuffix(out.String(), "\n"); !wellFormed(line) || strings.ContainsAny(line, "\n\r\x1b") {
			t.Errorf("%s: logged %q", format, line)
		}
	}
}
