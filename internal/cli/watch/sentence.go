package watch

import (
	"fmt"
	"strings"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"

	"github.com/ethpush/ethpush/api"
)

// tokenDetails are what a token transfer's sentence needs from the node.
type tokenDetails struct {
	token
	// throughContract says that the transaction did not call the token itself.
	throughContract bool
}

// wording words transfers for someone who watches some addresses. The page words them alike.
type wording struct {
	book    addressBook
	watched map[common.Address]bool
	// alone says that one address is watched and no list, so that a sentence need not name it.
	alone bool
}

func newWording(cfg Config, book addressBook) wording {
	w := wording{book: book, watched: map[common.Address]bool{}}
	for _, address := range cfg.Addresses {
		w.watched[address] = true
	}
	w.alone = len(w.watched) == 1 && len(cfg.Lists) == 0
	return w
}

func (w wording) sentence(t *api.Transfer, details tokenDetails) string {
	subject, predicate := w.clause(t, details)
	if w.alone && w.watched[subject] {
		return strings.ToUpper(predicate[:1]) + predicate[1:]
	}
	return w.book.name(subject) + " " + predicate
}

func (w wording) clause(t *api.Transfer, details tokenDetails) (subject common.Address, predicate string) {
	from, to, what := orZero(t.From), orZero(t.To), whatMoved(t, details.token)
	var through string
	if t.Kind == api.KindInternal || t.Token != nil && details.throughContract {
		through = ", through a contract"
	}
	switch {
	case t.Kind == api.KindFee:
		return from, "paid a fee of " + what
	case t.Kind == api.KindTip:
		return to, "earned a tip of " + what
	case t.Kind == api.KindWithdrawal:
		return to, fmt.Sprintf("received %s, withdrawn from validator %d", what, t.ValidatorIndex)
	case t.Kind == api.KindReward:
		return to, "earned a mining reward of " + what
	case t.From == nil:
		return to, "gained " + what + " by the chain's own rules"
	case t.To == nil:
		return from, "lost " + what + " by the chain's own rules"
	case t.Token != nil && from == common.Address{}:
		return to, "received " + what + ", newly minted"
	case t.Token != nil && to == common.Address{}:
		return from, "burned " + what
	case w.watched[to] && !w.watched[from]:
		return to, "received " + what + " from " + w.book.name(from) + through
	}
	return from, "sent " + what + " to " + w.book.name(to) + through
}

// whatMoved gives a token's whole address, since a symbol or a short address can be forged.
func whatMoved(t *api.Transfer, token token) string {
	if t.Token == nil {
		return ether(t.Amount)
	}
	name := "token " + hexutil.Encode(t.Token[:])
	if token.symbol != "" {
		name = token.symbol + " (" + hexutil.Encode(t.Token[:]) + ")"
	}
	switch {
	case t.Kind == api.KindERC721:
		return fmt.Sprintf("NFT #%d of %s", t.TokenID, name)
	case t.Kind == api.KindERC1155:
		return fmt.Sprintf("%d of item #%d of %s", t.Amount, t.TokenID, name)
	case token.decimals == nil && t.Amount.Cmp(common.Big1) == 0:
		return "1 unit of " + name
	case token.decimals == nil:
		return fmt.Sprintf("%d units of %s", t.Amount, name)
	case token.symbol == "":
		return decimal(t.Amount, *token.decimals) + " of " + name
	}
	return decimal(t.Amount, *token.decimals) + " " + name
}

// mark warns of an ERC-20 transfer that the token's own storage doesn't bear out.
func mark(t *api.Transfer) string {
	switch {
	case t.Kind != api.KindERC20 || t.Backing == api.BackingExact:
		return ""
	case t.Backing == api.BackingDifferent:
		return "the token's balances changed by another amount"
	case t.Backing == api.BackingNone:
		return "no balance changed in the token: it may be counterfeit"
	}
	return "not checked against the token's balances"
}

func orZero(address *common.Address) common.Address {
	if address == nil {
		return common.Address{}
	}
	return *address
}
