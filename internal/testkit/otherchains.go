package testkit

import (
	"math/big"
	"testing"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/core"
	"github.com/ethereum/go-ethereum/core/types"
	"github.com/ethereum/go-ethereum/crypto/kzg4844"
	"github.com/ethereum/go-ethereum/params"
	"github.com/holiman/uint256"

	"github.com/ethpush/ethpush/internal/dev/devnet"
)

// GenesisWithID returns the default genesis of NewChain under another chain ID.
func GenesisWithID(chainID int64) *core.Genesis {
	rules := devnet.MainnetRules()
	rules.ChainID = big.NewInt(chainID)
	return Genesis(rules)
}

// NewChainWithID is NewChain with that genesis.
func NewChainWithID(t testing.TB, chainID int64) *Chain {
	t.Helper()
	return NewChain(t, devnet.Config{Genesis: GenesisWithID(chainID)})
}

// AnvilBlobTx returns the first account's first transaction on anvil, which has a blob and pays 1 wei.
func AnvilBlobTx(to common.Address) *types.Transaction {
	// The blob of zeros has the point at infinity for its commitment and its proof.
	sidecar := types.NewBlobTxSidecar(types.BlobSidecarVersion0, []kzg4844.Blob{{}}, []kzg4844.Commitment{{0xc0}}, []kzg4844.Proof{{0xc0}})
	chainID, fee := uint256.NewInt(31337), uint256.NewInt(10*params.GWei)
	return types.MustSignNewTx(devnet.Accounts[0].Key, types.LatestSignerForChainID(chainID.ToBig()), &types.BlobTx{
		ChainID: chainID, GasTipCap: fee, GasFeeCap: fee, BlobFeeCap: fee, Gas: params.TxGas, To: to,
		Value: uint256.NewInt(1), BlobHashes: sidecar.BlobHashes(), Sidecar: sidecar,
	})
}
