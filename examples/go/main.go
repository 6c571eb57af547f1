// Command go prints an address's balance changes with package client:
//
//	go run ./examples/go ws://localhost:8545 0xADDRESS
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"sync"

	"github.com/ethereum/go-ethereum/common"

	"github.com/ethpush/ethpush/api"
	"github.com/ethpush/ethpush/client"
)

func main() {
	if len(os.Args) != 3 || !common.IsHexAddress(os.Args[2]) {
		log.Fatal("want a URL and an address")
	}
	filter := client.AccountFilter{Accounts: []common.Address{common.HexToAddress(os.Args[2])}, Balance: true}
	started := sync.OnceFunc(func() { fmt.Println("watching", os.Args[2]) })
	opts := client.Options{OnProgress: func(api.Progress) { started() }}

	for update, err := range client.New(os.Args[1]).AccountUpdates(context.Background(), filter, opts) {
		if err != nil {
			log.Fatal(err)
		}
		fmt.Printf("%s wei after %s, removed: %t\n", update.Balance.Value, update.TxHash, update.Removed)
	}
}
