package devnet

import (
	"crypto/ecdsa"
	"math/big"

	"github.com/ethereum/go-ethereum"
	"github.com/ethereum/go-ethereum/accounts"
	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/core/types"
	"github.com/ethereum/go-ethereum/crypto"
	"github.com/ethereum/go-ethereum/event"
)

// Mnemonic is the well-known phrase that Accounts derive from.
const Mnemonic = "test test test test test test test test test test test junk"

// Account is a funded account, whose key everybody knows.
type Account struct {
	Address common.Address
	Key     *ecdsa.PrivateKey
}

// Accounts are the ten that anvil and Hardhat use.
var Accounts = [10]Account{
	account("ac0974bec39a17e36ba4a6b4d238ff944bacb478cbed5efcae784d7bf4f2ff80"),
	account("59c6995e998f97a5a0044966f0945389dc9e86dae88c7a8412f4603b6b78690d"),
	account("5de4111afa1a4b94908f83103eb1f1706367c2e68ca870fc3fb9a804cdab365a"),
	account("7c852118294e51e653712a81e05800f419141751be58f605c371e15141b007a6"),
	account("47e179ec197488593b187f80a00eb0da91f1b9d0b13f8733639f19c30a34926a"),
	account("8b3a350cf5c34c9194ca85829a2df0ec3153be0318b5e2d3348e872092edffba"),
	account("92db14e403b83dfe3df233f83dfa3a0d7096f21ca9b0d6d6b8d88b2b4ec1564e"),
	account("4bbbf85ce3377467afe5d46f804f221813b2bb87f24d81f60f1fcdbf7cbf4356"),
	account("dbda1821b80551c9d65939329250298aa3472ba22feea921c0cf5d620ea67b97"),
	account("2a871d0798f97d79848a013d4936a73bf4cc922c825d33c1cf7073dff6d409c6"),
}

func account(hexKey string) Account {
	key := crypto.ToECDSAUnsafe(common.FromHex(hexKey))
	return Account{Address: crypto.PubkeyToAddress(key.PublicKey), Key: key}
}

// wallet holds Accounts unlocked, for eth_accounts, eth_sendTransaction and
// eth_sign. geth's own key store would write them to disk.
type wallet struct{}

func (w wallet) Wallets() []accounts.Wallet { return []accounts.Wallet{w} }

func (wallet) Subscribe(chan<- accounts.WalletEvent) event.Subscription {
	return event.NewSubscription(func(quit <-chan struct{}) error {
		<-quit
		return nil
	})
}

func (wallet) URL() accounts.URL       { return accounts.URL{Scheme: "devnet"} }
func (wallet) Status() (string, error) { return "Unlocked", nil }
func (wallet) Open(string) error       { return nil }
func (wallet) Close() error            { return nil }

func (wallet) SelfDerive([]accounts.DerivationPath, ethereum.ChainStateReader) {}

func (wallet) Derive(accounts.DerivationPath, bool) (accounts.Account, error) {
	return accounts.Account{}, accounts.ErrNotSupported
}

func (w wallet) Accounts() []accounts.Account {
	list := make([]accounts.Account, len(Accounts))
	for i, a := range Accounts {
		list[i] = accounts.Account{Address: a.Address, URL: w.URL()}
	}
	return list
}

func (wallet) key(of accounts.Account) (*ecdsa.PrivateKey, error) {
	for _, a := range Accounts {
		if a.Address == of.Address {
			return a.Key, nil
		}
	}
	return nil, accounts.ErrUnknownAccount
}

func (w wallet) Contains(a accounts.Account) bool {
	_, err := w.key(a)
	return err == nil
}

func (w wallet) signHash(a accounts.Account, hash []byte) ([]byte, error) {
	key, err := w.key(a)
	if err != nil {
		return nil, err
	}
	return crypto.Sign(hash, key)
}

func (w wallet) SignData(a accounts.Account, _ string, data []byte) ([]byte, error) {
	return w.signHash(a, crypto.Keccak256(data))
}

func (w wallet) SignText(a accounts.Account, text []byte) ([]byte, error) {
	return w.signHash(a, accounts.TextHash(text))
}

func (w wallet) SignTx(a accounts.Account, tx *types.Transaction, chainID *big.Int) (*types.Transaction, error) {
	key, err := w.key(a)
	if err != nil {
		return nil, err
	}
	return types.SignTx(tx, types.LatestSignerForChainID(chainID), key)
}

func (w wallet) SignDataWithPassphrase(a accounts.Account, _, mimeType string, data []byte) ([]byte, error) {
	return w.SignData(a, mimeType, data)
}

func (w wallet) SignTextWithPassphrase(a accounts.Account, _ string, text []byte) ([]byte, error) {
	return w.SignText(a, text)
}

func (w wallet) SignTxWithPassphrase(a accounts.Account, _ string, tx *types.Transaction, chainID *big.Int) (*types.Transaction, error) {
	return w.SignTx(a, tx, chainID)
}
