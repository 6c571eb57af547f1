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
	"github.com/ethpush/ethpush/internal/contracts"
	"github.com/ethpush/ethpush/internal/ethtest"
	"github.com/ethpush/ethpush/internal/ethtest/inprocess"
	"github.com/ethpush/ethpush/internal/ethtest/nodes"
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
func sendExample(t *testing.T, tr ethtest.Transport, addr string, stream ethtest.Stream, filterMethod, params string) *ethtest.Feed {
	t.Helper()
	var conn ethtest.Conn = ethtest.HTTP(addr)
	request := fmt.Sprintf(`{"jsonrpc": "2.0", "method": %q, "params": [%s], "id": 1}`, filterMethod, params)
	if tr == ethtest.WebSocket {
		conn = ethtest.Connect(t, addr)
		request = fmt.Sprintf(`{"jsonrpc": "2.0", "method": "eth_subscribe", "params": [%q, %s], "id": 1}`, stream, params)
	}
	reply, err := conn.Send(ethtest.Context(t), []byte(request))
	ok(t, err)
	refusal(t, reply.Into(nil), -32700)

	reply, err = conn.Send(ethtest.Context(t), trailingComma.ReplaceAll(comment.ReplaceAll([]byte(request), nil), []byte("}")))
	ok(t, err)
	var id string
	ok(t, reply.Into(&id))
	if socket, is := conn.(*ethtest.Socket); is {
		return socket.Feed(id)
	}
	return &ethtest.Feed{ID: id, Conn: conn}
}

// Nobody has the keys of the example's senders, so this runs on anvil, which can impersonate them.
func TestReceiptProposalsExample(t *testing.T) {
	t.Parallel()
	anvil := nodes.Anvil(t, "--auto-impersonate")
	server := inprocess.Start(t, app.Config{AccountSource: "off"}, anvil.WSURL())
	ethtest.AwaitReady(t, server.Addr)
	named := regexp.MustCompile(`0x\w{40}`).FindAllString(example611, -1)
	payee, payer, other := named[0], named[1], named[2]

	var feeds []*ethtest.Feed
	for _, tr := range []ethtest.Transport{ethtest.WebSocket, ethtest.Polling} {
		feeds = append(feeds, sendExample(t, tr, server.Addr, ethtest.Receipts, "eth_newTransactionReceiptFilter", example611))
	}
	pay := func(from, to string) ethtest.Item {
		var hash common.Hash
		var receipt json.RawMessage
		anvil.Call(t, nil, "anvil_setBalance", from, "0xde0b6b3a7640000")
		anvil.Call(t, &hash, "eth_sendTransaction", map[string]any{"from": from, "to": to, "value": "0x1"})
		var it ethtest.Item
		ethtest.Await(t, func() (err error) {
			if anvil.Call(t, &receipt, "eth_getTransactionReceipt", hash); !strings.HasPrefix(string(receipt), "{") {
				return fmt.Errorf("%s has no receipt", hash)
			}
			it, err = ethtest.ParseItem(receipt)
			return err
		})
		return it
	}
	pay(payer, other)
	pay(alice.Hex(), payee)
	want := []ethtest.Item{pay(payer, payee), pay(other, payer)}
	for _, feed := range feeds {
		feed.Expect(t, want...)
	}
}

func TestAccountProposalsExample(t *testing.T) {
	t.Parallel()
	ethtest.EachTransport(t, func(t *testing.T, tr ethtest.Transport) {
		r := newRig(t)
		params := fmt.Sprintf(example615, word(2), bob, alice, ethtest.Token)
		feed := sendExample(t, tr, r.addr, ethtest.Updates, "eth_newStorageUpdateFilter", params)
		block := r.Add(ethtest.Invoke(byAlice, ethtest.Token, contracts.Token.Call("mint", bob, 5)))
		got := feed.Expect(t, r.Want(ethtest.Query{
			Stream: ethtest.Updates, Nonce: true, Balance: true, Code: true,
			Slots: []common.Hash{word(2)}, Keys: []hexutil.Bytes{bob[:]}, Accounts: []common.Address{alice, ethtest.Token},
		}, block)...)
		equal(t, "updates", describe(got), "transaction alice nonce", "transaction alice balance", "transaction storage token×2")
	})
}
