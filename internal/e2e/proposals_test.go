package e2e

import (
	"encoding/json"
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"

	"github.com/ethpush/ethpush/internal/app"
	"github.com/ethpush/ethpush/internal/dev/contracts"
	"github.com/ethpush/ethpush/internal/testkit"
	"github.com/ethpush/ethpush/internal/testkit/inprocess"
	"github.com/ethpush/ethpush/internal/testkit/nodes"
)

// The parameters of the proposals' example requests, with their comments and
// trailing commas. The lists that #615 leaves as "..." are filled in.
const (
	example611 = `{
		"addresses": [
			{"to": "0x9f3ce0ad29b767d809642a53c2bccc9a130659d7", "from": "0x228f108fd09450d083bb33fe0cc50ae449bc7e11"},
			{"from": "0x1be82f08385faf6d00f88935c236497f94daa06f"}
		],
		"includeRemoved": false,
	}`
	example615 = `{
		"nonce": true, // optional
		"balance": true, // optional
		"code": true, // optional
		"storageSlots": ["%s"], // optional
		"preKeccak256StorageKey": ["%s"], // optional
	},
	["%s", "%s"] // optional
	`
)

var comment, trailingComma = regexp.MustCompile(`//.*`), regexp.MustCompile(`,\s*}`)

// sendExample checks that an example is refused as it is written, and opens it as JSON.
func sendExample(t *testing.T, tr testkit.Transport, addr string, stream testkit.Stream, filterMethod, params string) *testkit.Feed {
	t.Helper()
	var conn testkit.Conn = testkit.HTTP(addr)
	request := fmt.Sprintf(`{"jsonrpc": "2.0", "method": %q, "params": [%s], "id": 1}`, filterMethod, params)
	if tr == testkit.WebSocket {
		conn = testkit.Connect(t, addr)
		request = fmt.Sprintf(`{"jsonrpc": "2.0", "method": "eth_subscribe", "params": [%q, %s], "id": 1}`, stream, params)
	}
	reply, err := conn.Send(testkit.Context(t), []byte(request))
	testkit.OK(t, err)
	refusal(t, reply.Into(nil), -32700)

	reply, err = conn.Send(testkit.Context(t), trailingComma.ReplaceAll(comment.ReplaceAll([]byte(request), nil), []byte("}")))
	testkit.OK(t, err)
	var id string
	testkit.OK(t, reply.Into(&id))
	if socket, is := conn.(*testkit.Socket); is {
		return socket.Feed(id)
	}
	return &testkit.Feed{ID: id, Conn: conn}
}

// Nobody has the keys of the example's senders, so this runs on anvil, which can impersonate them.
func TestReceiptProposalsExample(t *testing.T) {
	t.Parallel()
	anvil := nodes.Anvil(t, "--auto-impersonate")
	server := inprocess.Start(t, app.Config{AccountSource: "off"}, anvil.WSURL())
	testkit.AwaitReady(t, server.Addr)
	named := regexp.MustCompile(`0x\w{40}`).FindAllString(example611, -1)
	payee, payer, other := named[0], named[1], named[2]

	var feeds []*testkit.Feed
	for _, tr := range []testkit.Transport{testkit.WebSocket, testkit.Polling} {
		feeds = append(feeds, sendExample(t, tr, server.Addr, testkit.Receipts, "eth_newTransactionReceiptFilter", example611))
	}
	pay := func(from, to string) testkit.Item {
		var hash common.Hash
		var receipt json.RawMessage
		anvil.Call(t, nil, "anvil_setBalance", from, "0xde0b6b3a7640000")
		anvil.Call(t, &hash, "eth_sendTransaction", map[string]any{"from": from, "to": to, "value": "0x1"})
		var it testkit.Item
		testkit.Await(t, func() (err error) {
			if anvil.Call(t, &receipt, "eth_getTransactionReceipt", hash); !strings.HasPrefix(string(receipt), "{") {
				return fmt.Errorf("%s has no receipt", hash)
			}
			it, err = testkit.ParseItem(receipt)
			return err
		})
		return it
	}
	pay(payer, other)
	pay(alice.Hex(), payee)
	want := []testkit.Item{pay(payer, payee), pay(other, payer)}
	for _, feed := range feeds {
		feed.Expect(t, want...)
	}
}

func TestAccountProposalsExample(t *testing.T) {
	t.Parallel()
	testkit.EachTransport(t, func(t *testing.T, tr testkit.Transport) {
		r := inprocess.NewRig(t)
		params := fmt.Sprintf(example615, word(2), bob, alice, testkit.Token)
		feed := sendExample(t, tr, r.Addr, testkit.Updates, "eth_newStorageUpdateFilter", params)
		block := r.Add(testkit.Invoke(byAlice, testkit.Token, contracts.Token.Call("mint", bob, 5)))
		got := feed.Expect(t, r.Want(testkit.Query{
			Stream: testkit.Updates, Nonce: true, Balance: true, Code: true,
			Slots: []common.Hash{word(2)}, Keys: []hexutil.Bytes{bob[:]}, Accounts: []common.Address{alice, testkit.Token},
		}, block)...)
		testkit.Equal(t, "updates", describe(got), "transaction alice nonce", "transaction alice balance", "transaction storage token×2")
	})
}
