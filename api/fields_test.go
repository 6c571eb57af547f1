package api_test

import (
	"encoding/json"
	"fmt"
	"math/big"
	"reflect"
	"strings"
	"testing"

	"github.com/ethereum/go-ethereum/common"

	"github.com/ethpush/ethpush/api"
)

func TestEveryFieldIsDecoded(t *testing.T) {
	hash, address := func(b byte) common.Hash { return common.Hash{b} }, func(b byte) *common.Address { return &common.Address{b} }
	shared := fmt.Sprintf(`"blockHash": %q, "transactionHash": %q, "transactionIndex": "0x3", "removed": true, "cursor": "c", "later": [{}]`, hash(1), hash(2))
	update := func(u api.AccountUpdate) *api.AccountUpdate {
		u.BlockHash, u.TxHash, u.TxIndex, u.Removed, u.Cursor = hash(1), hash(2), 3, true, "c"
		return &u
	}
	for fields, want := range map[string]any{
		fmt.Sprintf(`"blockNumber": 4, "blockTimestamp": "0x8", "cause": "reward", "address": %q, "nonceUpdate": "0x6", "previous": "0x5"`, address(7)): update(
			api.AccountUpdate{BlockNumber: 4, BlockTime: 8, Cause: api.CauseReward, Address: *address(7), Nonce: &api.Change[uint64]{Previous: 5, Value: 6}}),
		`"previous": "0x5", "nonceUpdate": null, "balanceUpdate": "0x6"`: update(
			api.AccountUpdate{Balance: &api.Change[*big.Int]{Previous: big.NewInt(5), Value: big.NewInt(6)}}),
		`"codeUpdate": "0x", "previous": "0x05", "destroyed": true`: update(
			api.AccountUpdate{Code: &api.Change[[]byte]{Previous: []byte{5}, Value: []byte{}}, Destroyed: true}),
		fmt.Sprintf(`"storageUpdate": {%q: {%q: {"preKeccak256StorageKey": ["0x01", "0x02"], "offset": "0x3", "value": %q, "previous": %q}, %q: {}}}`,
			address(4), hash(5), hash(6), hash(7), hash(4)): update(api.AccountUpdate{Slots: []api.SlotChange{
			{Address: *address(4), Slot: hash(4)},
			{Address: *address(4), Slot: hash(5), Change: api.Change[common.Hash]{Previous: hash(7), Value: hash(6)}, Preimages: [][]byte{{1}, {2}}, Offset: 3},
		}}),
		fmt.Sprintf(`"id": "i", "blockNumber": "0x4", "blockTimestamp": "0x5", "kind": "erc20", "from": null, "to": %q, "amount": "0x7", "token": %q,
			"logIndex": "0x9", "tokenId": "0xa", "backing": "none", "withdrawalIndex": "0xb", "validatorIndex": "0xc"`, address(6), address(8)): &api.Transfer{
			BlockHash: hash(1), TxHash: hash(2), TxIndex: 3, Removed: true, Cursor: "c", ID: "i", BlockNumber: 4, BlockTime: 5, Kind: api.KindERC20,
			To: address(6), Amount: big.NewInt(7), Token: address(8), LogIndex: 9, TokenID: big.NewInt(10), Backing: api.BackingNone,
			WithdrawalIndex: 11, ValidatorIndex: 12,
		},
	} {
		text, got := json.RawMessage("{"+shared+", "+fields+"}"), reflect.New(reflect.TypeOf(want).Elem()).Interface()
		reflect.ValueOf(want).Elem().FieldByName("Raw").SetBytes(text)
		if err := json.Unmarshal(text, got); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: %v\ngot  %+v\nwant %+v", fields, err, got, want)
		}
	}
}

func TestABadFieldIsNamed(t *testing.T) {
	for text, want := range map[string]string{
		`{"balanceUpdate": "0x1", "previous": "0x0", "blockHash": "0x1"}`: "blockHash",
		`{"storageUpdate": {"0x01": {"0x02": {}}}}`:                       "0x01: 0x02",
		`{"storageUpdate": {}}`:                                           "no nonce",
	} {
		if err := json.Unmarshal([]byte(text), new(api.AccountUpdate)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v", text, err)
		}
	}
}

func BenchmarkUpdate(b *testing.B) {
	text := fmt.Appendf(nil, `{"blockHash":%q,"blockNumber":12,"transactionHash":%[1]q,"transactionIndex":"0x3","cause":"transaction","address":%q,`+
		`"balanceUpdate":"0x123456789abcdef","previous":"0x123456789abcdee","removed":false,"cursor":%q}`, common.Hash{1}, common.Address{2}, strings.Repeat("A", 93))
	for b.Loop() {
		if err := json.Unmarshal(text, new(api.AccountUpdate)); err != nil {
			b.Fatal(err)
		}
	}
}
