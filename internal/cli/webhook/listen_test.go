package webhook

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/ethpush/ethpush/api"
	"github.com/ethpush/ethpush/internal/testkit"
)

// These tests are of what a healthy server won't send. Those of cmd/ethpush use a real one.

const (
	secret = "whsec_YSBzZWNyZXQgZm9yIHRoZXNlIHRlc3RzIGFsb25l"
	// Of these, JSON escapes only the first two: ESC, a new line, DEL, CSI, a change of direction, and an invisible tag.
	hostile = "\x1b[2J\n\x7f\u009b\u202e\U000e0041"
	escaped = `\u001b[2J\u000a\u007f\u009b\u202e\udb40\udc41`
)

// listen returns a function that posts a signed message, and gives the answer's status.
func listen(t *testing.T, out, notes io.Writer) func(id, kind string, data map[string]any) int {
	listener := testkit.Must(net.Listen("tcp", "127.0.0.1:0"))
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() { _ = (&Receiver{Secret: secret, Out: out, Notes: notes}).Serve(ctx, listener) })
	t.Cleanup(func() { cancel(); running.Wait() })
	return func(id, kind string, data map[string]any) int {
		body, now := testkit.Must(json.MarshalIndent(map[string]any{"type": kind, "data": data}, "", "\t")), time.Now()
		req := testkit.Must(http.NewRequestWithContext(ctx, http.MethodPost, "http://"+listener.Addr().String(), strings.NewReader(string(body))))
		req.Header.Set("webhook-id", id)
		req.Header.Set("webhook-timestamp", strconv.FormatInt(now.Unix(), 10))
		req.Header.Set("webhook-signature", testkit.Must(testkit.Must(standardwebhooks.NewWebhook(secret)).Sign(id, now, body)))
		resp := testkit.Must(http.DefaultClient.Do(req))
		defer resp.Body.Close()
		return resp.StatusCode
	}
}

func isASCIIText(text string) bool {
	return !strings.ContainsFunc(text, func(r rune) bool { return r != '\n' && (r < ' ' || r > '~') })
}

func TestAMessageStaysText(t *testing.T) {
	var out, notes testkit.Log
	post := listen(t, &out, &notes)
	post("msg_\u009b", hostile, map[string]any{"cursor": hostile, "items": []any{map[string]string{"name": hostile}}})
	post("msg_2", "error", map[string]any{"cursor": "c", "webhook": hostile, "error": api.Errorf(api.CodePruned, hostile)})
	var item struct{ Name string }
	testkit.OK(t, json.Unmarshal([]byte(out.String()), &item))
	if all := out.String() + notes.String(); item.Name != hostile || !isASCIIText(all) || strings.Count(all, "\n") != 3 {
		t.Errorf("it printed %q", all)
	}
	testkit.Contains(t, notes.String(), "has failed: "+escaped+" (code 4444)")
}

func TestAServersWebhooksStayText(t *testing.T) {
	hook := api.Webhook{ID: hostile, URL: hostile, Request: testkit.Must(json.Marshal([]string{hostile})), State: hostile, Cursor: hostile, LastError: new(hostile)}
	var out strings.Builder
	testkit.OK(t, errors.Join(printTable(&out, []api.Webhook{hook}), Command{Out: &out}.print(&hook)))
	if !isASCIIText(out.String()) || strings.Count(out.String(), "\n") != 2+7 {
		t.Errorf("it printed %q", out.String())
	}
}

func TestMarkersKeepTheirPlaceAndARepeatIsSkipped(t *testing.T) {
	var out testkit.Log
	post := listen(t, &out, io.Discard)
	var want []string
	items := []any{api.Progress{Cursor: "a"}, map[string]int{"n": 1}, api.Progress{Cursor: "b"}, api.Progress{Cursor: "c"}, map[string]int{"n": 2}}
	for _, item := range items {
		want = append(want, string(testkit.Must(json.Marshal(item))))
	}
	data := map[string]any{"cursor": "c", "items": items}
	statuses := []int{post("msg_1", "logs", data), post("msg_2", "logs", map[string]any{"cursor": "d"}), post("msg_1", "logs", data), post("msg_3", "logs", nil)}
	testkit.Equal(t, "the statuses", statuses, 200, 200, 200, 400)
	testkit.Equal(t, "the lines", strings.Fields(out.String()), want...)
}

func TestWhatCannotBePrintedIsNotTaken(t *testing.T) {
	reader, closed := io.Pipe()
	testkit.OK(t, reader.Close())
	post, data := listen(t, closed, io.Discard), map[string]any{"cursor": "c", "items": []any{struct{}{}}}
	testkit.Equal(t, "the statuses", []int{post("msg_1", "logs", data), post("msg_1", "logs", data)}, 500, 500)
}
