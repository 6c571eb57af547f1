package list

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/ethereum/go-ethereum/common"

	"github.com/ethpush/ethpush/api"
	"github.com/ethpush/ethpush/internal/cli/call"
	"github.com/ethpush/ethpush/internal/testkit"
)

// These tests are of what a healthy server won't do. Those of cmd/ethpush use a real one.

// scripted returns the URL of a server that gives these results and errors in turn.
func scripted(t *testing.T, replies ...any) string {
	var calls atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		reply, field := replies[calls.Add(1)-1], "result"
		if _, failed := reply.(*api.Error); failed {
			field = "error"
		}
		if err := json.NewEncoder(w).Encode(map[string]any{field: reply}); err != nil {
			t.Error(err)
		}
	}))
	t.Cleanup(server.Close)
	return server.URL
}

var errInternal = api.Errorf(api.CodeInternal, "the disk failed")

func TestShowRepeatsNothingAfterARetryAndSaysWhenItIsCutShort(t *testing.T) {
	page := func(addresses ...common.Address) api.ListPage { return api.ListPage{Size: 9, Addresses: addresses} }
	zero, one := common.Address{}, common.Address{1}
	url := scripted(t, page(zero), errInternal, page(zero, one), api.Errorf(api.CodeNotFound, "list not found"))
	var out strings.Builder
	err := Command{URL: url, Out: &out}.Show(t.Context(), "a")
	testkit.Equal(t, "the lines", strings.Fields(out.String()), zero.Hex(), one.Hex())
	testkit.Contains(t, fmt.Sprint(err), "list not found", "only the first 2 addresses")
}

func TestAServersNamesStayText(t *testing.T) {
	var out strings.Builder
	url := scripted(t, []api.ListInfo{{Name: "a\x1b[2J\nb\t\u202e", Size: 1}})
	testkit.OK(t, Command{URL: url, Out: &out}.Table(t.Context()))
	testkit.Equal(t, "the cells", strings.Fields(out.String()), "NAME", "SIZE", `"a\x1b[2J\nb\t\u202e"`, "1")
}

func addressFile(t *testing.T) *os.File {
	file := testkit.Must(os.Open(testkit.WriteFile(t, filepath.Join(t.TempDir(), "list"), common.MaxAddress.Hex())))
	t.Cleanup(func() { file.Close() })
	return file
}

func TestBarsAreDrawnAndErasedEvenAfterAFailure(t *testing.T) {
	var terminal strings.Builder
	c := Command{URL: scripted(t, api.Errorf(api.CodeLimit, "full")), Terminal: &terminal}
	addresses, _, err := c.Read(t.Context(), addressFile(t))
	testkit.OK(t, err)
	testkit.Contains(t, fmt.Sprint(c.Add(t.Context(), "a", addresses)), "full")
	testkit.Contains(t, terminal.String(), "Reading", "Adding")
	drawings := strings.FieldsFunc(terminal.String(), func(r rune) bool { return r == '\r' })
	if last := drawings[len(drawings)-1]; strings.Trim(last, " ") != "" {
		t.Errorf("the terminal is left with %q", last)
	}
}

func TestReadingEndsWithItsContext(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if got, _, err := (Command{}).Read(ctx, addressFile(t)); !errors.Is(err, call.ErrInterrupted) {
		t.Errorf("got %v and %v", got, err)
	}
}
