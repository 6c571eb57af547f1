package client_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/ethereum/go-ethereum/common"

	"github.com/ethpush/ethpush/api"
	"github.com/ethpush/ethpush/client"
)

func ExampleClient_Receipts() {
	me := common.HexToAddress("0x70997970C51812dc3A010C7d01b50e0d17dc79C8")
	for receipt, err := range client.New("ws://localhost:8545").Receipts(context.Background(), client.Involving(me), client.Options{}) {
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(receipt.TxHash, "in block", receipt.BlockNumber, "removed:", receipt.Removed)
	}
}

// An indexer commits on each progress marker, and starts from its last commit.
func ExampleClient_AccountUpdates() {
	deposit := common.HexToAddress("0x70997970C51812dc3A010C7d01b50e0d17dc79C8")
	var committed string // the cursor in the database, if any
	var pending []*api.AccountUpdate

	c := client.New("wss://a.example.com", "wss://b.example.com")
	filter := client.AccountFilter{Accounts: []common.Address{deposit}, Balance: true}
	opts := client.Options{Cursor: committed, Finality: client.Safe, OnProgress: func(p api.Progress) {
		fmt.Println("committing", len(pending), "updates with the cursor", p.Cursor)
		pending = nil
	}}
	for update, err := range c.AccountUpdates(context.Background(), filter, opts) {
		if rpc, ok := errors.AsType[*api.Error](err); ok && rpc.Code == api.CodePruned {
			log.Fatal("backfill from a node up to block ", rpc.Details().Oldest)
		} else if err != nil {
			log.Fatal(err)
		}
		pending = append(pending, update)
	}
}

// An address's last hour.
func ExampleClient_ReadTransfers() {
	filter := client.TransferFilter{Addresses: []common.Address{common.HexToAddress("0x70997970C51812dc3A010C7d01b50e0d17dc79C8")}}
	opts := client.ReadOptions{FromTime: time.Now().Add(-time.Hour)}
	for page, err := range client.New("http://localhost:8545").ReadTransfers(context.Background(), filter, opts) {
		if err != nil {
			log.Fatal(err)
		}
		for _, transfer := range page.Items {
			fmt.Println(transfer.Kind, transfer.Amount, "in block", transfer.BlockNumber)
		}
	}
}

func ExampleClient_WaitForReceipt() {
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Minute)
	defer cancel()
	tx := common.HexToHash("0xf033310487c37a86db8099a738ffa2bb62bb06efeb486a65ff595d411b5321f4")
	receipt, err := client.New("ws://localhost:8545").WaitForReceipt(ctx, tx, client.Depth(2))
	if err != nil {
		fmt.Println(err)
		return
	}
	fmt.Println("status", receipt.Status, "in block", receipt.BlockNumber)
}
