package main

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/ethereum/go-ethereum/common"

	"github.com/ethpush/ethpush/api"
	"github.com/ethpush/ethpush/internal/app"
	"github.com/ethpush/ethpush/internal/deliver/webhook"
	"github.com/ethpush/ethpush/internal/dev/devnet"
	"github.com/ethpush/ethpush/internal/testkit"
	"github.com/ethpush/ethpush/internal/testkit/inprocess"
	"github.com/ethpush/ethpush/internal/testkit/nodes"
)

const givenSecret = "whsec_YSBzZWNyZXQgZm9yIHRoZXNlIHRlc3RzIGFsb25l"

// webhookUser runs `ethpush webhook` against a server that has them on.
type webhookUser struct {
	*inprocess.Rig
	t   *testing.T
	url string
}

func newWebhookUser(t *testing.T) *webhookUser {
	t.Setenv(secretVariable, "")
	rig := inprocess.Serve(t, testkit.NewChain(t, devnet.Config{}), app.Config{Webhooks: webhook.Options{Allow: webhook.Allowed{Ranges: webhook.Loopback}}})
	return &webhookUser{rig, t, "ws://" + rig.Addr}
}

func (u *webhookUser) run(args ...string) (status int, stdout, stderr string) {
	return runArgs(u.t, append(append([]string{"webhook"}, args...), "--url", u.url)...)
}

func (u *webhookUser) prints(args ...string) string {
	u.t.Helper()
	status, stdout, stderr := u.run(args...)
	if status != 0 {
		u.t.Fatalf("%q: status %d, with %q", args, status, stderr)
	}
	return stdout
}

// fields returns those of the webhook that a command prints.
func (u *webhookUser) fields(args ...string) map[string]string {
	u.t.Helper()
	fields := map[string]string{}
	for line := range strings.Lines(u.prints(args...)) {
		name, value, _ := strings.Cut(line, " ")
		fields[name] = strings.TrimSpace(value)
	}
	return fields
}

// isRefused wants one line, which has no password.
func (u *webhookUser) isRefused(want string, args ...string) {
	u.t.Helper()
	status, stdout, stderr := u.run(args...)
	if status != 1 || stdout != "" || !strings.Contains(stderr, want) || strings.Count(stderr, "\n") != 1 || strings.Contains(stderr, "hunter2") {
		u.t.Errorf("%q: status %d, with %q and %q; want %q", args, status, stdout, stderr, want)
	}
}

// listener is a running `ethpush webhook listen`.
type listener struct {
	t          *testing.T
	url        string
	out, notes testkit.Log
}

func listenWith(t *testing.T, secret string) *listener {
	t.Setenv(secretVariable, secret)
	defer t.Setenv(secretVariable, "")
	l := &listener{t: t}
	var running sync.WaitGroup
	ctx, cancel := context.WithCancel(t.Context())
	running.Go(func() {
		if run(ctx, []string{"ethpush", "webhook", "listen", "--listen", "127.0.0.1:0"}, &l.out, &l.notes) != 0 {
			t.Error(l.notes.String())
		}
	})
	t.Cleanup(func() { cancel(); running.Wait() })
	testkit.AwaitText(t, l.notes.String, "Ctrl-C")
	l.url = regexp.MustCompile(`http://[\d.]+:\d+`).FindString(l.notes.String())
	return l
}

// has waits until the listener has printed as many items as want, which they must equal.
func (l *listener) has(want ...testkit.Item) {
	l.t.Helper()
	var got []testkit.Item
	testkit.Await(l.t, func() error {
		got = nil
		for line := range strings.Lines(l.out.String()) {
			got = append(got, testkit.Must(testkit.ParseItem([]byte(line))))
		}
		if len(got) < len(want) {
			return errors.New("too few items, after: " + l.notes.String())
		}
		return nil
	})
	testkit.Same(l.t, got, want)
}

func TestAWebhookFromAddToDelete(t *testing.T) {
	u, wrong := newWebhookUser(t), listenWith(t, givenSecret)
	to, member := common.HexToAddress(alice), common.HexToAddress(bob)
	query := testkit.Query{Stream: testkit.Transfers, Addresses: []testkit.Entry{{To: to}, {To: member}}}
	testkit.Result[any](t, u.Addr, "ethpush_addToList", "mine", []string{bob})
	first := u.Want(query, u.Extend(testkit.Pay(0, to, 1), testkit.Pay(0, member, 2), testkit.Pay(0, common.HexToAddress(carol), 3)))

	// The server makes a secret, which this listener lacks.
	added := u.fields("add", "--to", strings.Replace(wrong.url, "//", "//me:hunter2@", 1)+"/in?token=t", "--from-block", "1", alice, "list:mine")
	id, failure := added["id"], "the receiver answered HTTP 401"
	testkit.AwaitText(t, func() string { return u.prints("show", id) }, failure)
	testkit.Contains(t, wrong.notes.String(), "Refused a request", "signature does not match")
	wrong.has()
	testkit.Equal(t, "the table", strings.Fields(u.prints()),
		strings.Fields(fmt.Sprintf("ID STREAM STATE BLOCK URL ERROR %s transfers retrying 0 %s/in %s", id, wrong.url, failure))...)
	if shown := u.prints("show", id); strings.Contains(shown, "hunter2") || strings.Contains(shown, "whsec_") || !strings.Contains(shown, "\nretry ") {
		t.Errorf("show printed:\n%s", shown)
	}

	right := listenWith(t, added["secret"])
	u.prints("resume", id, "--to", right.url)
	right.has(first...)
	testkit.AwaitText(t, func() string { return u.fields("show", id)["block"] }, "1")

	paused := u.fields("pause", strings.ToUpper(id))
	second := u.Want(query, u.Extend(testkit.Pay(0, to, 4)))
	rotated := listenWith(t, u.fields("rotate", id)["secret"])
	testkit.Equal(t, "the states", []string{paused["state"], u.fields("resume", id, "--to", rotated.url)["state"]}, "paused", "active")
	rotated.has(second...)
	u.prints("replay", id, "--cursor", paused["cursor"])
	rotated.has(slices.Concat(second, second)...)
	u.prints("replay", id, "--from-block", "1")
	rotated.has(slices.Concat(second, second, first, second)...)

	testkit.Contains(t, u.prints("delete", id), id+": deleted")
	for _, command := range []string{"show", "pause", "delete"} {
		u.isRefused(api.WebhookNotFound, command, id)
	}
}

func TestAWebhookOfAnyRequestWithAGivenSecret(t *testing.T) {
	u := newWebhookUser(t)
	l := listenWith(t, givenSecret)
	t.Setenv(secretVariable, givenSecret)
	t.Setenv("ETHPUSH_WEBHOOK_TO", l.url)
	t.Setenv("ETHPUSH_FROM_BLOCK", "1") // for watch
	u.url = "http://" + u.Addr
	block := u.Extend(testkit.Pay(0, common.HexToAddress(alice), 1))
	if secret := u.fields("add", "--request", `["transactionReceipts", {"fromBlock": 1, "includeRemoved": true}]`)["secret"]; secret != "" {
		t.Errorf("the given secret was printed: %s", secret)
	}
	l.has(u.Want(testkit.Query{Stream: testkit.Receipts}, block)...)

	request := u.fields("add", alice, "--finality", "3")["request"]
	if !strings.Contains(request, `"finality":3`) || strings.Contains(request, "fromBlock") {
		t.Errorf("the request is %s", request)
	}
}

func TestAWebhookIsNotAddedTwiceAfterAFailure(t *testing.T) {
	u, l := newWebhookUser(t), listenWith(t, givenSecret)
	proxy := nodes.NewProxy(t, "http://"+u.Addr)
	var calls atomic.Int32
	proxy.SetFault(func(x *nodes.Exchange) {
		if calls.Add(1) <= 2 {
			x.Calls[0].Fail(api.CodeInternal, "no disk\x1b[2J")
		}
	})
	u.url = proxy.HTTPURL()
	u.isRefused("before you add it again", "add", "--to", l.url, alice)
	u.isRefused(`no disk\u001b[2J`, "rotate", "0x1")
}

func TestWebhookRefusesBadArguments(t *testing.T) {
	u, l := newWebhookUser(t), listenWith(t, givenSecret)
	private := l.url + "/hunter2"
	u.isRefused("after webhook comes add", private)
	u.isRefused("the receiver's URL with --to", "add", private, alice)
	u.isRefused("the receiver's URL with --to", "add", alice)
	u.isRefused("want an http or https URL", "add", "--to", "hunter2", alice)
	for want, args := range map[string][]string{
		"give an address or list:NAME": {},
		"EIP-55":                       {alice[:41] + "c"},
		"1 to 64":                      {"list:A"},
		`list not found: "none"`:       {"list:none"},
		"want a block number":          {alice, "--from-block", "x"},
		"--from-block is empty":        {alice, "--from-block", ""},
		"want latest, safe":            {alice, "--finality", "soon"},
		"the whole request":            {alice, "--request", `["logs"]`},
		"not a list in JSON":           {"--request", "transfers"},
		`no "blocks" webhook`:          {"--request", `["blocks"]`},
	} {
		u.isRefused(want, append([]string{"add", "--to", private}, args...)...)
	}
	for _, args := range [][]string{{"show"}, {"delete", "0x1", "0x2"}, {"rotate", "whsec_hunter2"}, {"pause", private}} {
		u.isRefused("takes one webhook's ID", args...)
	}
	u.isRefused("one of --from-block and --cursor", "replay", "0x1")
	u.isRefused("one of --from-block and --cursor", "replay", "0x1", "--cursor", "c", "--from-block", "1")
	u.isRefused("--cursor is empty", "replay", "0x1", "--cursor", "")
	testkit.Equal(t, "the table", strings.Fields(u.prints()), "ID", "STREAM", "STATE", "BLOCK", "URL", "ERROR")

	for _, secret := range []string{"", "whsec_hunter2!"} {
		t.Setenv(secretVariable, secret)
		u.isRefused("set "+secretVariable, "listen", "--listen", "127.0.0.1:0")
	}
	t.Setenv(secretVariable, givenSecret)
	u.isRefused("already in use", "listen", "--listen", strings.TrimPrefix(l.url, "http://"))
	u.isRefused("a host and port", "listen", "--listen", "8600")
	_, help, _ := runArgs(t, "webhook", "listen", "--help")
	testkit.Contains(t, help, `(default: "127.0.0.1:`)

	u.url = "ws://" + inprocess.NewRig(t).Addr
	u.isRefused("--webhook-allow")
}
