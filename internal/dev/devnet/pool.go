package devnet

import (
	"encoding/json"
	"fmt"
	"sync"

	"github.com/ethereum/go-ethereum/common"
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

// sendAPI stands in front of geth's methods that send a transaction. geth's pool
// takes in heads and transactions in the background, so on its own it may refuse
// to spend what was just mined, or hand out the nonce of what was just sent.
type sendAPI struct {
	node *Node
	geth *rpc.Client
	mu   sync.Mutex // held from the choice of a nonce until the pool counts it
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
