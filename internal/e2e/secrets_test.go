package e2e

import (
	"cmp"
	"encoding/json"
	"net/http"
	"strings"
	"testing"

	"github.com/ethpush/ethpush/internal/app"
	"github.com/ethpush/ethpush/internal/dev/devnet"
	"github.com/ethpush/ethpush/internal/testkit"
	"github.com/ethpush/ethpush/internal/testkit/inprocess"
	"github.com/ethpush/ethpush/internal/testkit/nodes"
	"github.com/ethpush/ethpush/internal/upstream"
)

func TestSecretsAreHiddenAndWordsAreNot(t *testing.T) {
	t.Parallel()
	node := nodes.NewProxy(t, testkit.NewChain(t, devnet.Config{}).HTTPURL())
	host := strings.TrimPrefix(node.HTTPURL(), "http://")
	addr := inprocess.Start(t, app.Config{Upstream: upstream.Config{
		URLs: []string{
			"http://" + host + "/execution",
			"http://" + host + "/ethereum",
			"http://account:eth@" + host + "/v2/ethereum-mainnet/transaction?network=mainnet&chain=11155111&archive&apikey=tiger",
			"http://loneuser@" + host + "/onlylettersinthiskey/qzkvhwpm/c0ffee/swordfish?id=correct-horse-battery-staple",
		},
		Headers: http.Header{
			"Accept": {"application/json"}, "X-Tier": {"insufficient"}, "X-Client": {"MixedCaseLetters"},
			"Authorization": {"Bearer lion"}, "Cookie": {"theme=dark; session=s3ss10n"},
		},
	}}).Addr
	// The node says what it is sent: as its error, and that error's data, or as its result.
	node.SetFault(func(x *nodes.Exchange) {
		c := x.Calls[0]
		switch said := testkit.Must(json.Marshal(c.Param(0))); c.Method {
		case "eth_call":
			c.Error = []byte(`{"code":3,"message":` + string(said) + `,"data":` + string(said) + `}`)
		case "web3_sha3":
			c.Result = said
		}
	})
	for said, want := range map[string]string{
		"execution reverted": "",
		"execution reverted: this token has no such account": "",
		"insufficient funds for the transaction":             "",
		"ethereum mainnet is not 11155111; use an archive":   "",
		"see https://ethereum.org and github.com/ethereum/":  "",
		"v2 of the method eth_call wants application/json":   "",
		"a Bearer token is missing":                          "",
		"0x08c379a0c0ffee00":                                 "",

		"no account:eth here, nor eth":              "no [redacted] here, nor [redacted]",
		"tiger, lion, loneuser and s3ss10n":         "[redacted], [redacted], [redacted] and [redacted]",
		"qzkvhwpm\nc0ffee %2Fc0ffee":                "[redacted]\n[redacted] %2F[redacted]",
		"xonlylettersinthiskeyx MixedCaseLetters":   "x[redacted]x [redacted]",
		"correct-horse-battery-staple is suspended": "[redacted] is suspended",
		"invalid API key swordfish":                 "invalid API key [redacted]",
	} {
		got := refusal(t, testkit.Call(testkit.Context(t), testkit.HTTP(addr), nil, "eth_call", said), 3)
		if want = cmp.Or(want, said); got.Message != want || got.Data != want {
			t.Errorf("the error %q became %q, with data %q; want %q", said, got.Message, got.Data, want)
		}
	}
	for said, want := range map[string]string{
		"Geth/ethereum-mainnet/execution, application/json, eth": "",
		"onlylettersinthiskey, MixedCaseLetters":                 "[redacted], [redacted]",
	} {
		if got := testkit.Result[string](t, addr, "web3_sha3", said); got != cmp.Or(want, said) {
			t.Errorf("the result %q became %q", said, got)
		}
	}
}
