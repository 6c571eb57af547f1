package cluster_test

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/jwt/v2"
	"github.com/nats-io/nkeys"

	"github.com/ethpush/ethpush/internal/testkit"
	"github.com/ethpush/ethpush/internal/testkit/natstest"
)

func writeFile(t *testing.T, content []byte) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	testkit.OK(t, os.WriteFile(path, content, 0o600))
	return path
}

// selfSigned returns the files of a certificate for loopback that is its own authority.
func selfSigned(t *testing.T) (cert, key string) {
	private, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	testkit.OK(t, err)
	template := &x509.Certificate{NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}}
	certDER, err := x509.CreateCertificate(rand.Reader, template, template, &private.PublicKey, private)
	testkit.OK(t, err)
	keyDER, err := x509.MarshalPKCS8PrivateKey(private)
	testkit.OK(t, err)
	return writeFile(t, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certDER})),
		writeFile(t, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER}))
}

// operated returns the configuration of a NATS that wants a credentials file,
// and such a file. Its user may do only what docs/cluster.md lists.
func operated(t *testing.T) (config, credentials string) {
	pair := func(create func() (nkeys.KeyPair, error)) (nkeys.KeyPair, string) {
		keys, err := create()
		testkit.OK(t, err)
		public, err := keys.PublicKey()
		testkit.OK(t, err)
		return keys, public
	}
	sign := func(claims jwt.Claims, by nkeys.KeyPair) string {
		token, err := claims.Encode(by)
		testkit.OK(t, err)
		return token
	}
	operator, operatorID := pair(nkeys.CreateOperator)
	_, systemID := pair(nkeys.CreateAccount)
	account, accountID := pair(nkeys.CreateAccount)
	user, userID := pair(nkeys.CreateUser)
	accountClaims, userClaims := jwt.NewAccountClaims(accountID), jwt.NewUserClaims(userID)
	accountClaims.Limits.DiskStorage = jwt.NoLimit
	userClaims.Pub.Allow.Add("ethpush.>", "$JS.API.>")
	userClaims.Sub.Allow.Add("ethpush.>", "_INBOX.>")
	seed, err := user.Seed()
	testkit.OK(t, err)
	file, err := jwt.FormatUserConfig(sign(userClaims, account), seed)
	testkit.OK(t, err)
	return writeFile(t, fmt.Appendf(nil, "operator: %q\nsystem_account: %q\nresolver: MEMORY\nresolver_preload: {%[2]s: %[3]q, %[4]s: %[5]q}\n",
		sign(jwt.NewOperatorClaims(operatorID), operator), systemID, sign(jwt.NewAccountClaims(systemID), operator),
		accountID, sign(accountClaims, operator))), writeFile(t, file)
}

func TestCredentialsAndTLS(t *testing.T) {
	testkit.SkipIfShort(t)
	t.Parallel()
	r := newRig(t, 9)
	cert, key := selfSigned(t)
	config, credentials := operated(t)
	broker := natstest.Start(t, "-js", "-c", config, "-tlsverify", "-tlscert", cert, "-tlskey", key, "-tlscacert", cert)
	for range 2 {
		s := r.serve(r.WSURL(), "--nats", strings.Replace(broker.URL, "nats:", "tls:", 1),
			"--nats-creds", credentials, "--nats-tls-ca", cert, "--nats-tls-cert", cert, "--nats-tls-key", key)
		testkit.AwaitHead(t, s.Addr, r.head)
	}
}

func TestBadSettingsAreExplainedWithoutSecrets(t *testing.T) {
	testkit.SkipIfShort(t)
	t.Parallel()
	const secret = "hunter2"
	r := newRig(t, 10)
	guarded, plain := natstest.Start(t, "-js", "-user", "ethpush", "-pass", secret), natstest.Start(t)
	host, closed := strings.TrimPrefix(guarded.URL, "nats://"), testkit.FreeAddr(t)
	good := "nats://ethpush:" + secret + "@" + host
	for _, c := range []struct{ flags, want string }{
		{"--nats nats://other:" + secret + "@" + host, "Authorization Violation"},
		{"--nats nats://" + secret + "@" + closed, "cannot connect to NATS at " + closed},
		{"--nats nats://ethpush:" + secret + "%zz@" + host, "percent-encoded"},
		{"--nats nats://" + closed + ",x" + secret + "@" + host, "percent-encoded"},
		{"--nats nats://" + closed + "/" + secret + "@" + host, "percent-encoded"},
		{"--nats http://" + secret + "@" + host, "nats://host:4222"},
		{"--nats " + plain.URL, "start nats-server with -js"},
		{"--nats " + good + " --nats-replicas 3", "check --nats-replicas"},
		{"--nats " + good + " --nats-replicas 0", "want 1 to 5"},
		{"--nats " + good + " --nats-creds absent.creds", "absent.creds"},
		{"--nats " + good + " --nats-tls-cert some.pem", "go together"},
		{"--nats-creds some.creds", "need --nats"},
	} {
		p := testkit.NewProcess(t, append([]string{"serve", "--upstream", r.WSURL()}, strings.Fields(c.flags)...)...)
		p.Start()
		if code, out := p.Wait(), p.Output(); code == 0 || !strings.Contains(out, c.want) || strings.Contains(out, secret) {
			t.Errorf("%s: exit code %d and %q; want %q, and no secret", c.flags, code, out, c.want)
		}
	}

	s := r.serve(r.WSURL(), "--nats", good)
	r.use(s)
	guarded.Kill()
	s.awaitNotReady(t, "NATS is out of reach")
	guarded.Restart()
	r.use(s)
	if out := s.Output(); strings.Contains(out, secret) || !strings.Contains(out, "connected to NATS again") {
		t.Errorf("the log should tell of the outage, and not the password:\n%s", out)
	}
}

func TestAnAccountThatRequiresMaxBytes(t *testing.T) {
	testkit.SkipIfShort(t)
	t.Parallel()
	r := newRig(t, 11)
	broker := natstest.Start(t, "-js", "-c", writeFile(t, []byte(
		"accounts: {A: {users: [{user: a}], jetstream: {max_bytes_required: true, max_file: 128MB}}}\nno_auth_user: a\n")))
	for size, want := range map[string]string{
		"0": "set --nats-max-bytes to the room", "1000": "want at least 67108864", "1000000000": "set --nats-max-bytes to what the account has room for",
	} {
		p := testkit.NewProcess(t, "serve", "--upstream", r.WSURL(), "--nats", broker.URL, "--nats-max-bytes", size)
		p.Start()
		testkit.Equal(t, "the exit code", []int{p.Wait()}, 1)
		testkit.Contains(t, p.Output(), want)
	}
	for _, flags := range [][]string{{"--nats-max-bytes", "134217728"}, nil} { // the second finds the streams there
		testkit.AwaitHead(t, r.serve(r.WSURL(), append(flags, "--nats", broker.URL)...).Addr, r.head)
	}
}

func TestTheBinaryHasNoNATSServer(t *testing.T) {
	testkit.SkipIfShort(t)
	t.Parallel()
	modules, err := exec.Command("go", "version", "-m", testkit.Binary(t)).Output()
	testkit.OK(t, err)
	if text := string(modules); strings.Contains(text, "nats-io/nats-server") || !strings.Contains(text, "nats-io/nats.go") {
		t.Errorf("ethpush should be built with NATS's client alone:\n%s", text)
	}
}
