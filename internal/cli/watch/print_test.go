package watch

import (
	"encoding/json"
	"math/big"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"
	"github.com/ethereum/go-ethereum/core/types"

	"github.com/ethpush/ethpush/api"
)

var (
	alice = common.HexToAddress("0x14dc79964da2c08b23698b3d3cc7ca32193d9955")
	bob   = common.HexToAddress("0x23618e81e3f5cdf7f54c3d65f7fbc0abf5b21e8f")
)

// The page's tests use the same cases.
func TestSlotPaths(t *testing.T) {
	data, err := os.ReadFile("testdata/paths.json")
	if err != nil {
		t.Fatal(err)
	}
	var cases []struct {
		Name, Path             string
		Slot                   common.Hash
		PreKeccak256StorageKey []hexutil.Bytes
		Offset                 hexutil.Uint64
	}
	if err := json.Unmarshal(data, &cases); err != nil {
		t.Fatal(err)
	}
	for _, c := range cases {
		slot := api.SlotChange{Slot: c.Slot, Offset: uint64(c.Offset)}
		for _, input := range c.PreKeccak256StorageKey {
			slot.Preimages = append(slot.Preimages, input)
		}
		if got := (addressBook{alice: "alice"}).slotPath(slot); got != c.Path {
			t.Errorf("%s: got %s, want %s", c.Name, got, c.Path)
		}
	}
}

func TestLines(t *testing.T) {
	number := func(text string) *big.Int { n, _ := new(big.Int).SetString(text, 10); return n }
	balance := func(previous, value string) api.AccountUpdate {
		return api.AccountUpdate{Balance: &api.Change[*big.Int]{Previous: number(previous), Value: number(value)}}
	}
	slot := func(previous, value common.Hash) api.AccountUpdate {
		return api.AccountUpdate{Slots: []api.SlotChange{{Address: alice, Change: api.Change[common.Hash]{Previous: previous, Value: value}}}}
	}
	for want, update := range map[string]api.AccountUpdate{
		"balance  +0.000000000000000001 ETH  now 0.000000000000000001 ETH": balance("0", "1"),
		"balance  -10000 ETH  now 0 ETH":                                   balance("10000000000000000000000", "0"),
		"balance  +1.5 ETH  now 20 ETH":                                    balance("18500000000000000000", "20000000000000000000"),
		"storage  slot 0  +12.5e18  now 12.5e18":                           slot(common.Hash{}, common.BigToHash(number("12500000000000000000"))),
		"storage  slot 0  0 → max":                                         slot(common.Hash{}, common.MaxHash),
		"storage  slot 0  alice → 0x2361…1e8f":                             slot(common.BytesToHash(alice[:]), common.BytesToHash(bob[:])),
		"code     none → delegated to 0x2361…1e8f":                         {Code: &api.Change[[]byte]{Value: types.AddressToDelegation(bob)}},
		"code     2 bytes → none, destroyed with its storage":              {Code: &api.Change[[]byte]{Previous: []byte{1, 2}}, Destroyed: true},
		"nonce    4 → 3  REMOVED":                                          {Nonce: &api.Change[uint64]{Previous: 4, Value: 3}, Removed: true},
	} {
		update.BlockNumber, update.Cause, update.Address = 7, api.CauseSystem, alice
		var out strings.Builder
		if err := newPrinter(Config{Out: &out, Names: map[common.Address]string{alice: "alice"}}).print(updateEntry(&update)); err != nil {
			t.Fatal(err)
		}
		if want = "#7    system       alice        " + want + "\n"; out.String() != want {
			t.Errorf("got  %swant %s", &out, want)
		}
	}
}

func TestNotesCannotDriveTheTerminal(t *testing.T) {
	var out strings.Builder
	newPrinter(Config{Out: &out}).note("a\x1b[2Jb")
	if want := "a\ufffd[2Jb\n"; out.String() != want {
		t.Errorf("got %q, want %q", &out, want)
	}
}

func TestMergeKeepsTransactionsTogether(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		receipts, updates := make(chan entry, mergeBuffer), make(chan entry, mergeBuffer)
		// An entry's name is its stream, + or -, its branch, its block and its step.
		send := func(out chan entry, names string) {
			for name := range strings.FieldsSeq(names) {
				out <- entry{
					update: &api.AccountUpdate{Cursor: name}, removed: name[1] == '-', arrived: time.Now(),
					hash: common.Hash{name[2], name[3]}, block: uint64(name[3]), step: uint(name[4]),
				}
			}
		}
		go func() {
			send(receipts, "r+a50 r+a51 r-a51 r-a50 r+b50")
			time.Sleep(mergeWindow / 2)
			send(updates, "u+a50 u+a51 u-a51 u-a50 u+b50")
			send(receipts, "r+b60")
			time.Sleep(time.Hour) // a silent stream must not hold the other up
			send(updates, "u+b40")
			close(receipts)
			close(updates)
		}()
		var got []string
		_ = merge(receipts, updates, func(e entry) error {
			got = append(got, e.update.Cursor)
			return nil
		})
		if want := strings.Fields("r+a50 u+a50 r+a51 u+a51 r-a51 u-a51 r-a50 u-a50 r+b50 u+b50 r+b60 u+b40"); !slices.Equal(got, want) {
			t.Errorf("got  %v\nwant %v", got, want)
		}
	})
}
