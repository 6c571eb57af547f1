// Package load makes valid blocks that are costly to serve, on a real geth. Each
// transaction does its work as a contract's creation, so any development chain will do.
package load

import (
	"fmt"
	"math/big"
	"slices"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/core/types"
	"github.com/ethereum/go-ethereum/core/vm"
	"github.com/ethereum/go-ethereum/core/vm/program"
	"github.com/ethereum/go-ethereum/params"

	"github.com/ethpush/ethpush/internal/dev/devnet"
)

// Call is a transaction that has yet to be given a sender. Without To it is a creation.
type Call struct {
	To   *common.Address
	Gas  uint64
	Data []byte
}

// Build makes a block of calls on the head, without moving the head. The funded accounts send them in turn.
func Build(node *devnet.Node, calls []Call) (*types.Block, error) {
	state, err := node.Chain().State()
	if err != nil {
		return nil, fmt.Errorf("reading the senders' nonces: %w", err)
	}
	signer, txs := types.LatestSigner(node.Chain().Config()), make([]*types.Transaction, len(calls))
	for i, call := range calls {
		sender := devnet.Accounts[i%len(devnet.Accounts)]
		txs[i] = types.MustSignNewTx(sender.Key, signer, &types.DynamicFeeTx{
			Nonce: state.GetNonce(sender.Address) + uint64(i/len(devnet.Accounts)), To: call.To, Gas: call.Gas, Data: call.Data,
			GasFeeCap: big.NewInt(100 * params.GWei), GasTipCap: big.NewInt(params.GWei),
		})
	}
	return node.Build(devnet.BlockSpec{Txs: txs})
}

// LogsPerTransaction is about as many logs as one transaction may have the gas for.
const LogsPerTransaction = 41_000

// EmptyLogs emits logs without topics or data, in as few transactions as can be. 146,000 fill a mainnet block.
func EmptyLogs(logs int) []Call {
	const gasPerLog, gasToStart = 405, 60_000
	return split(logs, LogsPerTransaction, func(n int) Call {
		p := program.New()
		repeat(p, n, func() { p.Op(vm.PUSH0, vm.PUSH0, vm.LOG0) })
		return Call{Gas: uint64(gasToStart + n*gasPerLog), Data: p.Bytes()}
	})
}

// The most inputs that a slot is reported with, and the most bytes in each.
const depth, inputSize = 16, 256

// MaxNamed is how many addresses a slot's inputs have room for.
const MaxNamed = depth * namedPerInput

const namedPerInput = (inputSize - common.HashLength) / common.AddressLength

// NestedInputs writes slots of new contracts. Each slot is hashed from 16 nested inputs of 256 bytes,
// which no other slot has, and which between them hold every named address. 2,500 fill a mainnet block.
func NestedInputs(slots int, named []common.Address) []Call {
	const slotsPerTransaction, gasPerSlot, gasToStart = 650, 23_600, 250_000
	// An input is the hash of the one before it, and then addresses.
	inputs := make([]byte, depth*inputSize)
	for i, address := range named {
		copy(inputs[i/namedPerInput*inputSize+common.HashLength+i%namedPerInput*common.AddressLength:], address[:])
	}
	return split(slots, slotsPerTransaction, func(n int) Call {
		p := program.New() // the inputs follow the code
		p.Push(len(inputs)).Op(vm.DUP1, vm.CODESIZE, vm.SUB, vm.PUSH0, vm.CODECOPY)
		repeat(p, n, func() {
			p.Op(vm.NUMBER, vm.DUP2, vm.ADDRESS, vm.ADD) // the slot's value, and a first word that is its own
			for level := range depth {
				p.Push(level * inputSize).Op(vm.MSTORE).Push(inputSize).Push(level * inputSize).Op(vm.KECCAK256)
			}
			p.Op(vm.SSTORE)
		})
		return Call{Gas: uint64(gasToStart + n*gasPerSlot), Data: slices.Concat(p.Op(vm.STOP).Bytes(), inputs)}
	})
}

// repeat runs body n times, with the number of runs that are left on top of the stack.
func repeat(p *program.Program, n int, body func()) {
	_, start := p.Push(n).Jumpdest()
	body()
	p.Push(1).Op(vm.SWAP1, vm.SUB, vm.DUP1).Push(start).Op(vm.JUMPI)
}

func split(total, most int, call func(n int) Call) (calls []Call) {
	for ; total > 0; total -= most {
		calls = append(calls, call(min(total, most)))
	}
	return calls
}
