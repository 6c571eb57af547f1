package watch

import (
	"encoding/json"
	"os"
	"strings"
	"testing"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"

	"github.com/ethpush/ethpush/api"
	"github.com/ethpush/ethpush/internal/testkit"
)

// The page's tests use the same cases.
func TestSentences(t *testing.T) {
	var cases []struct {
		Name, Sentence, Mark string
		Watched              []string
		Transfer             api.Transfer
		Token                struct{ Symbol, Decimals *hexutil.Bytes }
		ThroughContract      bool
	}
	testkit.OK(t, json.Unmarshal(testkit.Must(os.ReadFile("testdata/sentences.json")), &cases))
	returned := func(data *hexutil.Bytes) []byte {
		if data == nil {
			return nil
		}
		return *data
	}
	for _, c := range cases {
		var cfg Config
		for _, text := range c.Watched {
			if name, ok := strings.CutPrefix(text, api.ListPrefix); ok {
				cfg.Lists = append(cfg.Lists, name)
			} else {
				cfg.Addresses = append(cfg.Addresses, common.HexToAddress(text))
			}
		}
		details := tokenDetails{parseToken(returned(c.Token.Symbol), returned(c.Token.Decimals)), c.ThroughContract}
		if got := newWording(cfg, addressBook{alice: "alice"}).sentence(&c.Transfer, details); got != c.Sentence {
			t.Errorf("%s:\ngot  %q\nwant %q", c.Name, got, c.Sentence)
		}
		if got := mark(&c.Transfer); got != c.Mark {
			t.Errorf("%s: got the mark %q, want %q", c.Name, got, c.Mark)
		}
	}
}
