// Package demo makes the traffic of `ethpush dev --demo`: a round of things
// that happen to one wallet, some of which no receipt or log would show. It
// uses a development chain's JSON-RPC and nothing else.
package demo

import (
	"context"
	"errors"
	"fmt"
	"math/big"
	"math/rand/v2"
	"time"

	"github.com/ethereum/go-ethereum"
	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"
	"github.com/ethereum/go-ethereum/crypto"
	"github.com/ethereum/go-ethereum/ethclient"
	"github.com/ethereum/go-ethereum/params"

	"github.com/ethpush/ethpush/internal/dev/contracts"
	"github.com/ethpush/ethpush/internal/dev/devnet"
	"github.com/ethpush/ethpush/internal/retry"
)

// The demo's addresses. Its wallets are the last of the funded accounts, so that
// their nonces stay out of the way of whoever is using the first.
var (
	// Wallet is the address to watch: alice.
	Wallet = devnet.Accounts[7].Address
	bob    = devnet.Accounts[8].Address
	carol  = devnet.Accounts[9].Address

	token       = addressOf(contracts.Token)
	forwarder   = addressOf(contracts.Forwarder)
	scoreboard  = addressOf(contracts.Scoreboard)
	sweeper     = addressOf(contracts.Sweeper)
	nft         = addressOf(contracts.NFT)
	counterfeit = addressOf(contracts.Counterfeit)
)

// addressOf says where the chain's CREATE2 factory puts a contract, whatever has happened before.
func addressOf(c *contracts.Contract) common.Address {
	return crypto.CreateAddress2(params.DeterministicFactoryAddress, common.Hash{}, crypto.Keccak256(c.Creation))
}

// Names returns a label for each address that the demo uses.
func Names() map[common.Address]string {
	return map[common.Address]string{
		Wallet: "alice", bob: "bob", carol: "carol",
		token: "token", forwarder: "forwarder", scoreboard: "scoreboard",
		sweeper: "sweeper", nft: "nft", counterfeit: "counterfeit",
		devnet.Coinbase: "coinbase",
	}
}

// Wallets returns the demo's wallets, Wallet first.
func Wallets() []common.Address { return []common.Address{Wallet, bob, carol} }

// Run sends traffic to the development chain at url, which is the node's own,
// about once a second. It returns nil when ctx ends.
func Run(ctx context.Context, url string) error { return run(ctx, url, time.Second) }

func run(ctx context.Context, url string, pause time.Duration) error {
	client, err := ethclient.DialContext(ctx, url)
	if err == nil {
		defer client.Close()
		err = chain{client}.runRounds(ctx, pause)
	}
	if ctx.Err() != nil {
		return nil
	}
	return fmt.Errorf("demo: %w", err)
}

type chain struct{ *ethclient.Client }

func (c chain) call(ctx context.Context, result any, method string, args ...any) error {
	return c.Client.Client().CallContext(ctx, result, method, args...)
}

func (c chain) runRounds(ctx context.Context, pause time.Duration) error {
	if err := c.deploy(ctx); err != nil {
		return fmt.Errorf("deploying the contracts: %w", err)
	}
	for {
		for _, action := range round() {
			if err := action.do(ctx, c); err != nil {
				return fmt.Errorf("%s: %w", action.name, err)
			}
			if err := retry.Sleep(ctx, pause); err != nil {
				return err
			}
		}
	}
}

type action struct {
	name string
	do   func(context.Context, chain) error
}

// round returns one of each action. Alice always gets more tokens than she spends.
func round() []action {
	allowance := tokens(5, 20)
	return []action{
		transaction("bob pays alice", bob, Wallet, milliEther(100, 900), nil),
		transaction("carol mints tokens for alice", carol, token, nil, contracts.Token.Call("mint", Wallet, tokens(50, 200))),
		transaction("carol pays alice through a contract", carol, forwarder, milliEther(10, 90), contracts.Forwarder.Call("pay", Wallet)),
		transaction("alice approves bob", Wallet, token, nil, contracts.Token.Call("approve", bob, allowance)),
		transaction("bob spends his allowance", bob, token, nil, contracts.Token.Call("transferFrom", Wallet, bob, allowance)),
		transaction("carol awards alice points", carol, scoreboard, nil, contracts.Scoreboard.Call("award", Wallet, 1+rand.IntN(9))),
		{"a validator withdraws to alice", withdraw},
		transaction("alice sends more tokens than she has", Wallet, token, nil, contracts.Token.Call("transfer", carol, tokens(1e15, 1e15))),
		transaction("alice sends tokens", Wallet, token, nil, contracts.Token.Call("transfer", carol, tokens(1, 25))),
		transaction("carol points a deposit address at alice", carol, sweeper, nil, contracts.Sweeper.Call("setTreasury", Wallet)),
		transaction("a contract pays the deposit address", bob, forwarder, milliEther(1000, 2000), contracts.Forwarder.Call("pay", sweeper)),
		transaction("carol mints an NFT for alice", carol, nft, nil, contracts.NFT.Call("mint", Wallet)),
		transaction("bob sends alice counterfeit tokens", bob, counterfeit, nil, contracts.Counterfeit.Call("transfer", Wallet, tokens(500, 900))),
		{"the chain re-orgs", reorg},
		transaction("alice pays bob", Wallet, bob, milliEther(100, 900), nil),
	}
}

func tokens(least, most int64) *big.Int {
	return new(big.Int).Mul(big.NewInt(least+rand.Int64N(most-least+1)), big.NewInt(params.Ether))
}

func milliEther(least, most int64) *big.Int {
	return new(big.Int).Div(tokens(least, most), big.NewInt(1000))
}

func withdraw(ctx context.Context, c chain) error {
	gwei := (10 + rand.IntN(40)) * 1e6
	return c.call(ctx, nil, "dev_addWithdrawal", map[string]any{"address": Wallet, "amount": gwei})
}

// reorg abandons the last block that has a transaction. With a block time, empty ones may have followed it.
func reorg(ctx context.Context, c chain) error {
	const deepest = 16
	head, err := c.BlockNumber(ctx)
	if err != nil {
		return err
	}
	depth := uint64(1)
	for ; depth < min(deepest, head); depth++ {
		var count hexutil.Uint
		if err := c.call(ctx, &count, "eth_getBlockTransactionCountByNumber", hexutil.Uint64(head+1-depth)); err != nil {
			return err
		}
		if count > 0 {
			break
		}
	}
	return c.call(ctx, nil, "dev_reorg", depth)
}

func transaction(name string, from, to common.Address, value *big.Int, data []byte) action {
	return action{name, func(ctx context.Context, c chain) error {
		// The gas is given because the node won't estimate a transaction that fails.
		hash, err := c.send(ctx, from, to, value, data, 200_000)
		if err != nil {
			return err
		}
		return c.awaitMined(ctx, hash)
	}}
}

// deploy deploys whichever contracts an earlier run hasn't.
func (c chain) deploy(ctx context.Context) error {
	var last common.Hash
	for _, contract := range []*contracts.Contract{
		contracts.Token, contracts.Forwarder, contracts.Scoreboard, contracts.Sweeper, contracts.NFT, contracts.Counterfeit,
	} {
		code, err := c.CodeAt(ctx, addressOf(contract), nil)
		if err != nil {
			return err
		}
		if len(code) > 0 {
			continue
		}
		saltAndCode := append(make([]byte, common.HashLength), contract.Creation...)
		if last, err = c.send(ctx, carol, params.DeterministicFactoryAddress, nil, saltAndCode, 2_000_000); err != nil {
			return err
		}
	}
	if last == (common.Hash{}) {
		return nil
	}
	return c.awaitMined(ctx, last)
}

func (c chain) send(ctx context.Context, from, to common.Address, value *big.Int, data []byte, gas uint64) (hash common.Hash, err error) {
	err = c.call(ctx, &hash, "eth_sendTransaction", map[string]any{
		"from": from, "to": to, "value": (*hexutil.Big)(value), "input": hexutil.Bytes(data), "gas": hexutil.Uint64(gas),
	})
	return hash, err
}

func (c chain) awaitMined(ctx context.Context, hash common.Hash) error {
	for {
		if _, err := c.TransactionReceipt(ctx, hash); !errors.Is(err, ethereum.NotFound) {
			return err
		}
		if err := retry.Sleep(ctx, 20*time.Millisecond); err != nil {
			return err
		}
	}
}
