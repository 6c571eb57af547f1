package audit

import (
	"slices"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/crypto"

	"github.com/ethpush/ethpush/internal/chain"
	"github.com/ethpush/ethpush/internal/ingest/query"
	"github.com/ethpush/ethpush/internal/ingest/source"
)

// The OP Stack's vaults. A fourth takes the tips, as the block's miner.
var (
	BaseFeeVault     = common.HexToAddress("0x4200000000000000000000000000000000000019")
	L1FeeVault       = common.HexToAddress("0x420000000000000000000000000000000000001a")
	OperatorFeeVault = common.HexToAddress("0x420000000000000000000000000000000000001b")
)

// feeAccounts are read on every chain, since any number of chains and development nodes run each design.
var feeAccounts = []common.Address{
	BaseFeeVault, L1FeeVault, OperatorFeeVault,
	common.HexToAddress("0x5300000000000000000000000000000000000005"), // Scroll's vault
	common.HexToAddress("0xfffffffffffffffffffffffffffffffffffffffe"), // BSC's system address
}

// borFeeAccounts are, by chain, the contracts that have taken Bor's base fee, and last the account that takes its tips.
var borFeeAccounts = map[uint64][]common.Address{
	137: {
		common.HexToAddress("0x70bca57f4579f58670ab2d18ef16e02c17553c38"),
		common.HexToAddress("0x7a8ed27f4c30512326878652d20fc85727401854"),
		common.HexToAddress("0x3ef57def668054dd750bd260526105c4eeef104f"),
		common.HexToAddress("0x7ee41d8a25641000661b1ef5e6ae8a00400466b0"),
	},
	80002: {
		common.HexToAddress("0x000000000000000000000000000000000000dead"),
		common.HexToAddress("0xecdd77ce6f146ccf5dab707941d318bd50eed2c9"),
		common.HexToAddress("0x7ee41d8a25641000661b1ef5e6ae8a00400466b0"),
	},
}

var (
	// arbitrumSequencer is the miner on every Arbitrum chain, but for blocks that come from the delayed inbox.
	arbitrumSequencer = common.HexToAddress("0xa4b000000000000000000073657175656e636572")
	// arbOS sends the first transaction of each of their blocks.
	arbOS             = common.HexToAddress("0x00000000000000000000000000000000000a4b05")
	arbOSStorage      = common.HexToAddress("0xa4b05fffffffffffffffffffffffffffffffffff")
	arbitrumL1FeePool = common.HexToAddress("0xa4b00000000000000000000000000000000000f6")
)

// hiddenAccounts returns those whose balances chains change outside the EVM, where tracers don't look.
func (a *Audit) hiddenAccounts() []common.Address {
	accounts := []common.Address{a.block.Miner}
	if len(a.block.Transactions) == 0 {
		return accounts
	}
	accounts = slices.Concat(accounts, feeAccounts, borFeeAccounts[a.node.Client.ChainID()])
	for i := range a.block.Transactions {
		accounts = append(accounts, PaidOutsideEVM(&a.block.Transactions[i])...)
	}
	return accounts
}

// PaidOutsideEVM returns the accounts that an L2's deposit or retryable ticket names. Other transactions have none.
func PaidOutsideEVM(tx *query.TxOutline) (accounts []common.Address) {
	if tx.Mint.IsZero() && tx.RequestID == nil && tx.RefundTo == nil {
		return nil
	}
	for _, named := range []*common.Address{&tx.From, tx.To, tx.RefundTo, tx.Beneficiary} {
		if named != nil {
			accounts = append(accounts, *named)
		}
	}
	if tx.RefundTo != nil {
		ticket := tx.Hash // of the transaction that submits it
		if tx.TicketID != nil {
			ticket = tx.TicketID.Hash()
		}
		accounts = append(accounts, common.BytesToAddress(crypto.Keccak256([]byte("retryable escrow"), ticket[:])))
	}
	return accounts
}

func (a *Audit) onArbitrum() bool {
	txs := a.block.Transactions
	return a.block.Miner == arbitrumSequencer || len(txs) > 0 && txs[0].From == arbOS
}

// arbitrumFeeSlots name the network's and the infrastructure's fee accounts, which each chain's owner sets.
var arbitrumFeeSlots = []source.Key{arbOSSlot(3), arbOSSlot(6)}

// arbOSSlot returns where ArbOS keeps a setting: its page's hash, with the offset for the last byte.
func arbOSSlot(offset byte) source.Key {
	slot := crypto.Keccak256Hash(make([]byte, common.HashLength-1))
	slot[common.HashLength-1] = offset
	return source.Key{Address: arbOSStorage, Field: chain.Storage, Slot: slot}
}

// watchArbitrum takes the fee accounts to be those of the last block, which saves a round trip.
func (a *Audit) watchArbitrum() {
	a.watch(arbitrumL1FeePool)
	if last := a.arbitrumFees.Load(); last != nil {
		a.watch(*last...)
	}
	for _, key := range arbitrumFeeSlots {
		a.calls += a.block.After.Want(key)
	}
}

// watchNewArbitrumFees watches the fee accounts that were read, and reports whether any is new.
func (a *Audit) watchNewArbitrumFees() (found bool) {
	var accounts []common.Address
	for _, key := range arbitrumFeeSlots {
		if value := a.block.After.Value(key); !isZero(value) {
			address := common.BytesToAddress(value)
			accounts, found = append(accounts, address), found || !slices.Contains(a.hidden, address)
		}
	}
	a.arbitrumFees.Store(&accounts)
	a.watch(accounts...)
	return found
}
