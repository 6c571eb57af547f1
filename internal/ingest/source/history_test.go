package source_test

import (
	"math/big"
	"slices"
	"testing"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/consensus/clique"
	"github.com/ethereum/go-ethereum/consensus/ethash"
	"github.com/ethereum/go-ethereum/core"
	"github.com/ethereum/go-ethereum/core/rawdb"
	"github.com/ethereum/go-ethereum/core/types"
	"github.com/ethereum/go-ethereum/core/vm"
	"github.com/ethereum/go-ethereum/core/vm/program"
	"github.com/ethereum/go-ethereum/crypto"
	"github.com/ethereum/go-ethereum/params"

	"github.com/ethpush/ethpush/internal/chain"
	"github.com/ethpush/ethpush/internal/dev/devnet"
	"github.com/ethpush/ethpush/internal/testkit"
)

func addCall(block *core.BlockGen, to common.Address, wei int64) {
	from := devnet.Accounts[0]
	block.AddTx(types.MustSignNewTx(from.Key, types.HomesteadSigner{}, &types.LegacyTx{
		Nonce: block.TxNonce(from.Address), To: &to, Value: big.NewInt(wei), Gas: 200_000, GasPrice: big.NewInt(2 * params.GWei),
	}))
}

// A Homestead chain has the DAO fork, uncles, receipts with no status, and empty accounts that exist.
func TestHomestead(t *testing.T) {
	t.Parallel()
	var (
		miner, uncle   = common.Address{0xa1}, common.Address{0xa2}
		caller, doomed = common.Address{0xc1}, common.Address{0xc2}
		drained        = params.DAODrainList()[0]
	)
	genesis := &core.Genesis{
		Config: &params.ChainConfig{
			ChainID: big.NewInt(61), HomesteadBlock: new(big.Int), DAOForkBlock: big.NewInt(2), DAOForkSupport: true,
			Ethash: new(params.EthashConfig), TerminalTotalDifficulty: big.NewInt(1 << 62),
		},
		GasLimit: 5_000_000, Difficulty: params.MinimumDifficulty,
		Alloc: types.GenesisAlloc{
			testkit.Addr(0): {Balance: big.NewInt(params.Ether)},
			drained:         {Balance: big.NewInt(7)},
			// The first call to the stranger costs 25,000 gas more, and leaves it an empty account.
			caller: {Balance: new(big.Int), Code: program.New().Push(0).Push(0).Push(0).Push(0).Push(0).Push(stranger).Push(0).Op(vm.CALL).Bytes()},
			doomed: {
				Balance: big.NewInt(5), Storage: map[common.Hash]common.Hash{{31: 1}: {31: 1}},
				Code: program.New().Sstore(2, 2).Selfdestruct(heir).Bytes(),
			},
		},
	}
	_, blocks, _ := core.GenerateChainWithGenesis(genesis, ethash.NewFaker(), 3, func(i int, block *core.BlockGen) {
		block.SetCoinbase(miner)
		addCall(block, caller, 0)
		if i == 2 {
			addCall(block, doomed, 0)
			block.AddUncle(&types.Header{ParentHash: block.PrevBlock(0).Hash(), Number: big.NewInt(2), Coinbase: uncle, Extra: params.DAOForkBlockExtra})
		}
	})
	changes := checkChain(t, serveChain(t, genesis, blocks), genesis.Config)
	for _, test := range []struct {
		block   int
		address common.Address
		want    []string
	}{
		{2, drained, []string{"system balance 7>0"}},
		{2, params.DAORefundContract, []string{"system balance 0>7"}},
		{3, doomed, []string{"tx1 balance 5>0", "tx1 destroyed"}},
		{3, uncle, []string{"reward balance 0>4375000000000000000"}},
	} {
		if got := summary(changes[test.block], test.address); !slices.Equal(got, test.want) {
			t.Errorf("block %d, %s:\ngot  %q\nwant %q", test.block, test.address, got, test.want)
		}
	}
}

func TestCliquePaysItsSigner(t *testing.T) {
	t.Parallel()
	const vanity = 32
	signer := devnet.Accounts[9]
	genesis := &core.Genesis{
		Config: params.AllCliqueProtocolChanges, GasLimit: 5_000_000, Difficulty: big.NewInt(1),
		ExtraData: slices.Concat(make([]byte, vanity), signer.Address[:], make([]byte, crypto.SignatureLength)),
		Alloc:     types.GenesisAlloc{testkit.Addr(0): {Balance: big.NewInt(params.Ether)}},
	}
	// The generator pays the coinbase. In the sealed block that field is a vote, and empty.
	engine := clique.New(genesis.Config.Clique, rawdb.NewMemoryDatabase())
	_, blocks, _ := core.GenerateChainWithGenesis(genesis, engine, 1, func(_ int, block *core.BlockGen) {
		block.SetCoinbase(signer.Address)
		block.SetDifficulty(big.NewInt(2))
		addCall(block, stranger, 1)
	})
	header := blocks[0].Header()
	header.Coinbase, header.Extra = common.Address{}, make([]byte, vanity+crypto.SignatureLength)
	copy(header.Extra[vanity:], testkit.Must(crypto.Sign(clique.SealHash(header).Bytes(), signer.Key)))
	geth := serveChain(t, genesis, []*types.Block{blocks[0].WithSeal(header)})

	for _, rules := range []*params.ChainConfig{genesis.Config, nil} {
		changes := checkChain(t, geth, rules)[1]
		if len(summary(changes, signer.Address)) != 1 || slices.ContainsFunc(changes.Changes, func(c chain.Change) bool { return c.Phase == chain.Rewards }) {
			t.Errorf("want a fee for the signer and no reward, got:\n%s", describeAll(changes.Changes))
		}
	}
}
