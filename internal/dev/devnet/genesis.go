package devnet

import (
	"math/big"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/core"
	"github.com/ethereum/go-ethereum/core/types"
	"github.com/ethereum/go-ethereum/params"
)

// ChainID is the development chain's ID.
const ChainID = 1337

const gasLimit = 60_000_000 // mainnet's

// Coinbase receives the priority fees.
var Coinbase = common.HexToAddress("0x0000000000000000000000000000000000c0ffee")

// MainnetRules returns mainnet's forks up to Osaka, all active from genesis.
func MainnetRules() *params.ChainConfig {
	rules := GethDevRules()
	rules.BogotaTime = nil
	return rules
}

// GethDevRules returns the rules of `geth --dev`: Bogota without Amsterdam.
func GethDevRules() *params.ChainConfig {
	rules := *params.AllDevChainProtocolChanges
	return &rules
}

// AmsterdamRules returns the rules of `geth --dev --override.amsterdam 0`.
func AmsterdamRules() *params.ChainConfig {
	rules := GethDevRules()
	rules.AmsterdamTime = new(uint64)
	return rules
}

// Genesis returns a genesis with the system contracts, and 10,000 ETH in each of Accounts.
func Genesis(rules *params.ChainConfig) *core.Genesis {
	genesis := core.DeveloperGenesisBlock(gasLimit, nil)
	genesis.Config = rules
	for _, account := range Accounts {
		funds := new(big.Int).Mul(big.NewInt(10_000), big.NewInt(params.Ether))
		genesis.Alloc[account.Address] = types.Account{Balance: funds}
	}
	return genesis
}
