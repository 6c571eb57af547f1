package devnet

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/core/txpool"
	"github.com/ethereum/go-ethereum/core/types"
	"github.com/ethereum/go-ethereum/rpc"
)

// syncPool waits until the transaction pool has seen the head and all that was sent to it.
func (n *Node) syncPool() error {
	n.syncing.Lock()
	defer n.syncing.Unlock()
	if err := n.eth.TxPool().Sync(); err != nil {
		return fmt.Errorf("waiting for the transaction pool: %w", err)
	}
	return nil
}

// pooled returns the transactions in the pool, each sender's in the order of their nonces.
func (n *Node) pooled() (txs []*types.Transaction, _ error) {
	if err := n.syncPool(); err != nil {
		return nil, err
	}
	pool := n.eth.TxPool()
	pending, queued := pool.Content()
	txs = slices.Concat(slices.AppendSeq(slices.Collect(maps.Values(pending)), maps.Values(queued))...)
	// Content leaves out the transactions with blobs.
	withBlobs, _ := pool.Pending(txpool.PendingFilter{BlobTxs: true, BlobVersion: types.BlobSidecarVersion1})
	for _, ofSender := range withBlobs {
		for _, lazy := range ofSender {
			if tx := lazy.Resolve(); tx != nil {
				txs = append(txs, tx)
			}
		}
	}
	return txs, nil
}

// refillPool leaves in the pool only those of txs that are still valid. geth
// takes back the transactions of abandoned blocks, and can't be told to remove just some.
func (n *Node) refillPool(txs []*types.Transaction) error {
	n.syncing.Lock()
	n.eth.TxPool().Clear()
	n.syncing.Unlock()
	n.eth.TxPool().Add(txs, true) // it refuses one whose funds the re-org took away
	return n.syncPool()
}

// sendAPI stands in front of geth's methods that send a transaction. geth's pool
// takes in heads and transactions in the background, so on its own it may refuse
// to spend what was just mined, or hand out the nonce of what was just sent.
type sendAPI struct {
	node *Node
	geth *rpc.Client
	mu   sync.Mutex // held from the choice of a nonce until the pool counts it; taken after Node.mu
}

// newSendAPI reaches geth's methods through a server of their own, since Go can't import them.
func newSendAPI(n *Node) (*sendAPI, error) {
	server := rpc.NewServer()
	for _, api := range n.eth.APIs() {
		if err := server.RegisterName(api.Namespace, api.Service); err != nil {
			return nil, err
		}
	}
	return &sendAPI{node: n, geth: rpc.DialInProc(server)}, nil
}

// SendTransaction is eth_sendTransaction.
func (api *sendAPI) SendTransaction(tx json.RawMessage) (common.Hash, error) {
	return api.send("eth_sendTransaction", tx)
}

// SendRawTransaction is eth_sendRawTransaction.
func (api *sendAPI) SendRawTransaction(tx json.RawMessage) (common.Hash, error) {
	return api.send("eth_sendRawTransaction", tx)
}

// send takes no context: a send that went on after its caller had left would go uncounted.
func (api *sendAPI) send(method string, tx json.RawMessage) (hash common.Hash, err error) {
	api.mu.Lock()
	defer api.mu.Unlock()
	if err := api.node.syncPool(); err != nil {
		return hash, err
	}
	if err := api.geth.Call(&hash, method, tx); err != nil {
		return hash, err
	}
	return hash, api.node.syncPool()
}
