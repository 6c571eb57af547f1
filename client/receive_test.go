package client_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/ethpush/ethpush/api"
	"github.com/ethpush/ethpush/client"
	"github.com/ethpush/ethpush/internal/testkit"
)

type post struct {
	header http.Header
	body   []byte
}

func (p post) request() *http.Request {
	r := httptest.NewRequest(http.MethodPost, "/", bytes.NewReader(p.body))
	r.Header = p.header
	return r
}

func signed(body string, age time.Duration) post {
	p, at := post{http.Header{}, []byte(body)}, time.Now().Add(-age)
	p.header.Set("Content-Length", strconv.Itoa(len(body)))
	p.header.Set("webhook-id", "msg_1")
	p.header.Set("webhook-timestamp", strconv.FormatInt(at.Unix(), 10))
	p.header.Set("webhook-signature", testkit.Must(testkit.Must(standardwebhooks.NewWebhook(secret)).Sign("msg_1", at, p.body)))
	return p
}

func TestABadMessageSaysWhy(t *testing.T) {
	t.Parallel()
	const body = `{"type":"transfers","timestamp":"2026-01-02T03:04:05Z","data":{"webhook":"0x1","items":[],"cursor":"c"}}`
	good, endless := signed(body, 0), signed(body, 0).request()
	endless.Body = io.NopCloser(rand.NewChaCha8([32]byte{}))
	edited := func(from, to string) []byte { return []byte(strings.Replace(body, from, to, 1)) }
	for _, c := range []struct {
		request    *http.Request
		secret     string
		unverified bool
		want       string
	}{
		{good.request(), secret, false, "<nil>"},
		{good.request(), "whsec_b3RoZXI=", true, "signature does not match"},
		{good.request(), "", false, "secret is empty or malformed"},
		{good.request(), "whsec_", false, "secret is empty or malformed"},
		{good.request(), "whsec_!", false, "secret is empty or malformed"},
		{post{good.header, edited("0x1", "0x2")}.request(), secret, true, "signature does not match"},
		{post{good.header, edited(":", ": ")}.request(), secret, true, "read or parsed already"},
		{post{good.header, nil}.request(), secret, true, "read or parsed already"},
		{post{http.Header{}, good.body}.request(), secret, true, "needs the headers"},
		{signed(body, time.Hour).request(), secret, true, "over 5 minutes old"},
		{signed(body, -time.Hour).request(), secret, true, "over 5 minutes ahead"},
		{endless, secret, false, "over 67108864 bytes"},
		{signed(`{"type":"invoice.paid"}`, 0).request(), secret, false, "check that an ethpush server sent it"},
		{signed(string(edited("transfers", "logs")), 0).request(), secret, false, `of the stream "logs", and this receiver takes "transfers"`},
		{signed(string(edited("[]", `[{"amount":true}]`)), 0).request(), secret, false, "item 0"},
	} {
		_, err := client.ReceiveWebhook[api.Transfer](c.request, c.secret)
		if !strings.Contains(fmt.Sprint(err), c.want) || errors.Is(err, client.ErrUnverified) != c.unverified {
			t.Errorf("got %v, want %q", err, c.want)
		}
	}
}
