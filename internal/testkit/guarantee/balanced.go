package guarantee

import (
	"errors"
	"fmt"
	"math/big"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"

	"github.com/ethpush/ethpush/internal/testkit"
)

// book is one account in one step. A block's two system steps count as one, since a transfer doesn't say which it is of.
type book struct {
	block, tx common.Hash
	cause     string
	account   common.Address
}

// Balanced checks that in each step an account's ether transfers come to its change of balance. It needs no oracle, only all
// transfers and all balance updates from the same start to the same end. A removal counts against what it takes back.
func Balanced(transfers, updates []testkit.Item) error {
	unexplained, changes := testkit.Sums[book]{}, 0
	add := func(it testkit.Item, tx *common.Hash, cause string, account common.Address, gain *big.Int) {
		b := book{block: it.Block, cause: cause, account: account}
		if tx != nil {
			b.tx, b.cause = *tx, "transaction"
		}
		unexplained.Add(b, gain)
	}
	for _, it := range updates {
		u, err := it.Update()
		if err != nil {
			return fmt.Errorf("%w: %s", err, it)
		}
		if u.BalanceUpdate != nil { // a removal has its values swapped
			changes++
			add(it, u.TransactionHash, u.Cause, u.Address, new(big.Int).Sub(hexutil.MustDecodeBig(u.BalanceUpdate.String()), hexutil.MustDecodeBig(u.Previous)))
		}
	}
	for _, it := range transfers {
		t, err := it.Transfer()
		if err != nil {
			return fmt.Errorf("%w: %s", err, it)
		}
		if it.Marker || t.Token != nil {
			continue
		}
		cause := t.Kind
		if cause == "adjustment" {
			cause = "system"
		}
		t.EachSide(func(account common.Address, gain *big.Int) {
			if !it.Removed {
				gain = new(big.Int).Neg(gain)
			}
			add(it, t.TransactionHash, cause, account, gain)
		})
	}
	for b, wei := range unexplained {
		return fmt.Errorf("the books of %d accounts don't balance: %s has %d wei more than its transfers say in block %s, %s %s",
			len(unexplained), b.account, wei, b.block, b.cause, b.tx)
	}
	if changes == 0 {
		return errors.New("no balance changed, so nothing was checked")
	}
	return nil
}
