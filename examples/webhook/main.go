// Command webhook has an address's transfers posted to it, and prints them, with package client:
//
//	go run ./examples/webhook ws://localhost:8545 0xADDRESS
package main

import (
	"context"
	"fmt"
	"log"
	"net"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/ethereum/go-ethereum/common"

	"github.com/ethpush/ethpush/api"
	"github.com/ethpush/ethpush/client"
)

func main() {
	if len(os.Args) != 3 || !common.IsHexAddress(os.Args[2]) {
		log.Fatal("want a URL and an address")
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		log.Fatal(err)
	}
	ctx, c := context.Background(), client.New(os.Args[1])
	filter := client.TransferFilter{Addresses: []common.Address{common.HexToAddress(os.Args[2])}}
	hook, err := c.CreateWebhook(ctx, "http://"+listener.Addr().String(), filter, client.WebhookOptions{})
	if err != nil {
		log.Fatal(err)
	}
	stop := make(chan os.Signal, 1)
	signal.Notify(stop, os.Interrupt, syscall.SIGTERM)
	server := &http.Server{Handler: receiver(hook.Secret), ReadTimeout: 15 * time.Second}
	go func() { log.Fatal(server.Serve(listener)) }()
	fmt.Println("watching", os.Args[2])

	// A service would keep its webhook, which holds its place while the service is down.
	<-stop
	if err := c.DeleteWebhook(ctx, hook.ID); err != nil {
		log.Fatal(err)
	}
}

func receiver(secret string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		m, err := client.ReceiveWebhook[api.Transfer](r, secret)
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		if m.Error != nil {
			log.Print("the webhook has failed: ", m.Error)
		}
		// A service would store m.ID in the transaction that applies the items, and skip an ID that it has.
		for _, t := range m.Items {
			fmt.Printf("%s of %s in %s, removed: %t\n", t.Kind, t.Amount, t.TxHash, t.Removed)
		}
	}
}
