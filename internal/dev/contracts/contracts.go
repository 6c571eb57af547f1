// Package contracts holds the compiled contracts of the demo and of the tests.
// The bytecode of Token, NFT and MultiToken includes OpenZeppelin Contracts, under the MIT licence.
package contracts

//go:generate node compile.js

import (
	"embed"
	"encoding/json"
	"fmt"
	"math/big"
	"slices"

	"github.com/ethereum/go-ethereum/accounts/abi"
	"github.com/ethereum/go-ethereum/common/hexutil"
)

//go:embed compiled/*.json
var compiled embed.FS

// The contracts. Only NamedToken's constructor takes arguments.
var (
	Token      = load("Token")
	Forwarder  = load("Forwarder")
	Scoreboard = load("Scoreboard")
	Layouts    = load("Layouts")
	Slots      = load("Slots")
	Mortal     = load("Mortal")
	Factory    = load("Factory")
	Constants  = load("Constants")

	Sweeper      = load("Sweeper")
	Counterfeit  = load("Counterfeit")
	NFT          = load("NFT")
	MultiToken   = load("MultiToken")
	Payouts      = load("Payouts")
	WrappedEther = load("WrappedEther")
	FeeToken     = load("FeeToken")
	EntryPoint   = load("EntryPoint")
	SmartWallet  = load("SmartWallet")
	NamedToken   = load("NamedToken")
)

// Contract is a compiled contract.
type Contract struct {
	ABI abi.ABI
	// Creation is the data of a transaction that deploys it.
	Creation hexutil.Bytes
	// Runtime is its code once deployed.
	Runtime hexutil.Bytes
}

func load(name string) *Contract {
	var c Contract
	data, err := compiled.ReadFile("compiled/" + name + ".json")
	if err == nil {
		err = json.Unmarshal(data, &c)
	}
	if err != nil {
		panic(fmt.Sprintf("contracts: %s: %v; run go generate", name, err))
	}
	return &c
}

// Deploy returns the data of a transaction that deploys the contract with these arguments, which are as in Call.
func (c *Contract) Deploy(args ...any) []byte { return slices.Concat(c.Creation, c.Call("", args...)) }

// Call returns the data of a call. An int stands for a uint256. It panics on a
// method or an argument that the contract doesn't have.
func (c *Contract) Call(method string, args ...any) []byte {
	args = slices.Clone(args)
	for i, arg := range args {
		if n, ok := arg.(int); ok {
			args[i] = big.NewInt(int64(n))
		}
	}
	data, err := c.ABI.Pack(method, args...)
	if err != nil {
		panic(fmt.Sprintf("contracts: %s: %v", method, err))
	}
	return data
}
