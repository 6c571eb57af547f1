package watch

import (
	"io"
	"math/big"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/rpc"

	"github.com/ethpush/ethpush/api"
	"github.com/ethpush/ethpush/internal/testkit"
)

// faultyNode gives each call one error or, if that is empty, no reply.
type faultyNode struct {
	err          string
	calls, notes int
}

func (n *faultyNode) RoundTrip(r *http.Request) (*http.Response, error) {
	if n.calls++; n.err == "" {
		<-r.Context().Done()
		return nil, r.Context().Err()
	}
	return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(strings.NewReader(`{"jsonrpc":"2.0","id":1,"error":` + n.err + `}`))}, nil
}

func (n *faultyNode) lookup(t *testing.T) *lookup {
	l := testkit.Must(newLookup("ws://127.0.0.1", func(string) { n.notes++ }))
	l.node = testkit.Must(rpc.DialOptions(t.Context(), "http://127.0.0.1", rpc.WithHTTPClient(&http.Client{Transport: n})))
	return l
}

func TestOnlyAnswersAreCached(t *testing.T) {
	for err, cached := range map[string]bool{
		`{"code":3,"message":"execution reverted"}`:                                true,
		`{"code":-32000,"message":"out of gas"}`:                                   true,
		`{"code":-32603,"message":"Error: Transaction reverted without a reason"}`: true,
		`{"code":-32603,"message":"the upstream failed"}`:                          false,
		`{"code":-32005,"message":"too many requests"}`:                            false,
	} {
		synctest.Test(t, func(t *testing.T) {
			node := &faultyNode{err: err}
			l := node.lookup(t)
			asksAfter := func(pause time.Duration) bool {
				time.Sleep(pause)
				before := node.calls
				l.details(t.Context(), &api.Transfer{Token: &bob})
				return node.calls > before
			}
			testkit.Equal(t, err, []bool{asksAfter(0), asksAfter(0), asksAfter(time.Minute), asksAfter(time.Hour)}, true, false, !cached, true)
		})
	}
}

func TestASilentNodeHoldsUpOneLine(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		node, began := &faultyNode{}, time.Now()
		l := node.lookup(t)
		for i := range int64(100) {
			l.details(t.Context(), &api.Transfer{Token: new(common.BigToAddress(big.NewInt(i))), TxHash: common.Hash{byte(i)}})
		}
		if took := time.Since(began); took != lookupTimeout || node.notes != 1 {
			t.Errorf("100 lines took %v, with %d notes", took, node.notes)
		}
	})
}
