package watch

import (
	"context"
	"errors"
	"net/url"
	"strings"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"
	"github.com/ethereum/go-ethereum/common/lru"
	"github.com/ethereum/go-ethereum/crypto"
	"github.com/ethereum/go-ethereum/rpc"

	"github.com/ethpush/ethpush/api"
)

const (
	lookupGas     = 100_000
	lookupTimeout = 5 * time.Second
	// cacheSize bounds both the tokens and the transactions that are remembered.
	cacheSize = 4096
	// tokenLife is how long a token's answers stand. They can change, and a node that lags has none yet.
	tokenLife = 10 * time.Minute
)

// lookup asks the server's node about token transfers. It does without what it can't learn.
type lookup struct {
	node *rpc.Client
	note func(string)

	tokens lru.BasicLRU[common.Address, cachedToken]
	// callees has each transaction's recipient, by block and transaction. It is nil if the node doesn't say.
	callees lru.BasicLRU[[2]common.Hash, *common.Address]
	// retryAt is zero unless the last call failed.
	retryAt time.Time
}

type cachedToken struct {
	token
	expires time.Time
}

// newLookup uses HTTP, which a server takes wherever it takes a WebSocket, so it has no connection to keep up.
func newLookup(serverURL string, note func(string)) (*lookup, error) {
	u, err := url.Parse(serverURL)
	if err != nil {
		return nil, err
	}
	u.Scheme = strings.Replace(u.Scheme, "ws", "http", 1)
	node, err := rpc.DialHTTP(u.String())
	return &lookup{
		node: node, note: note,
		tokens:  lru.NewBasicLRU[common.Address, cachedToken](cacheSize),
		callees: lru.NewBasicLRU[[2]common.Hash, *common.Address](cacheSize),
	}, err
}

func (l *lookup) details(ctx context.Context, t *api.Transfer) tokenDetails {
	if t.Token == nil {
		return tokenDetails{}
	}
	token, callee := l.token(ctx, *t.Token), l.callee(ctx, t)
	return tokenDetails{token, callee != nil && *callee != *t.Token}
}

func (l *lookup) token(ctx context.Context, address common.Address) token {
	cached, _ := l.tokens.Get(address)
	if time.Now().Before(cached.expires) {
		return cached.token
	}
	ask := func(result *hexutil.Bytes, signature string) bool {
		selector := hexutil.Bytes(crypto.Keccak256([]byte(signature))[:4])
		return l.call(ctx, result, "eth_call", map[string]any{"to": address, "data": selector, "gas": hexutil.Uint64(lookupGas)}, "latest")
	}
	var symbol, decimals hexutil.Bytes
	if ask(&symbol, "symbol()") && ask(&decimals, "decimals()") {
		cached = cachedToken{parseToken(symbol, decimals), time.Now().Add(tokenLife)}
		l.tokens.Add(address, cached)
	}
	return cached.token
}

func (l *lookup) callee(ctx context.Context, t *api.Transfer) *common.Address {
	key := [2]common.Hash{t.BlockHash, t.TxHash}
	callee, known := l.callees.Get(key)
	var receipt *struct{ To common.Address } // zero for a creation
	if !known && l.call(ctx, &receipt, "eth_getTransactionReceipt", t.TxHash) {
		if receipt != nil {
			callee = &receipt.To
		}
		l.callees.Add(key, callee)
	}
	return callee
}

// call reports whether the node answered, if only with a revert. After a failure it asks
// nothing for ten times as long as that took, so a dead node holds up few lines.
func (l *lookup) call(ctx context.Context, result any, method string, params ...any) bool {
	began := time.Now()
	if began.Before(l.retryAt) {
		return false
	}
	callCtx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	if err := l.node.CallContext(callCtx, result, method, params...); err == nil || isAnswer(err) {
		l.retryAt = time.Time{}
		return true
	}
	if l.retryAt.IsZero() && ctx.Err() == nil { // the error is not quoted: it may have the URL, with its key
		l.note("The node is not answering, so for now a line may lack a token's symbol and decimals, or \"through a contract\".")
	}
	l.retryAt = time.Now().Add(max(time.Second, 10*time.Since(began)))
	return false
}

// isAnswer reports whether asking again would bring the same error. Hardhat gives a revert the code of an outage.
func isAnswer(err error) bool {
	refusal, ok := errors.AsType[rpc.Error](err)
	return ok && (refusal.ErrorCode() != api.CodeInternal && refusal.ErrorCode() != api.CodeLimit || strings.Contains(err.Error(), "revert"))
}
