package testkit

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"regexp"
	"testing"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/crypto"
)

var quotedAddress = regexp.MustCompile(`"0x[0-9a-f]{40}"`)

func addressIn(quoted []byte) common.Address {
	return common.HexToAddress(string(quoted[1 : len(quoted)-1]))
}

func (q Query) nameLists(params []any) []any {
	if len(q.Lists) == 0 {
		return params
	}
	for i, param := range params {
		params[i] = json.RawMessage(quotedAddress.ReplaceAllFunc(Must(json.Marshal(param)), func(quoted []byte) []byte {
			if name, has := q.Lists[addressIn(quoted)]; has {
				return Must(json.Marshal("list:" + name))
			}
			return quoted
		}))
	}
	return params
}

// ByLists makes a list at a server for each of q's addresses, with that and some that no chain has. It returns a query that names those instead.
func (q Query) ByLists(t testing.TB, addr string) Query {
	t.Helper()
	lists := map[common.Address]string{}
	for _, quoted := range quotedAddress.FindAll([]byte(q.String()), -1) {
		a := addressIn(quoted)
		lists[a] = common.Bytes2Hex(a[:])
		AddToList(t, addr, lists[a], append(Addresses(0, 200), a)...)
	}
	q.Lists = lists
	return q
}

// Addresses returns those with the numbers from first on, in an endless series that looks random.
func Addresses(first, n int) []common.Address {
	addresses := make([]common.Address, n)
	for i := range addresses {
		addresses[i] = common.BytesToAddress(crypto.Keccak256(binary.BigEndian.AppendUint64(nil, uint64(first+i))))
	}
	return addresses
}

// ListEdit is the result of an edit.
type ListEdit struct{ Size, Changed int }

// AddToList makes an edit that must succeed, as does RemoveFromList.
func AddToList(t testing.TB, addr, name string, addresses ...common.Address) ListEdit {
	t.Helper()
	return Result[ListEdit](t, addr, "ethpush_addToList", name, append([]common.Address{}, addresses...))
}

func RemoveFromList(t testing.TB, addr, name string, addresses ...common.Address) ListEdit {
	t.Helper()
	return Result[ListEdit](t, addr, "ethpush_removeFromList", name, append([]common.Address{}, addresses...))
}

// GetList reads a whole list, page by page.
func GetList(ctx context.Context, addr, name string) (members []common.Address, _ error) {
	for options := (map[string]any{}); ; options["after"] = members[len(members)-1] {
		var page struct{ Addresses []common.Address }
		if err := Call(ctx, HTTP(addr), &page, "ethpush_getList", name, options); err != nil || len(page.Addresses) == 0 {
			return members, err
		}
		members = append(members, page.Addresses...)
	}
}
