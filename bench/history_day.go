package main

import (
	"bytes"
	"context"
	"encoding/hex"
	"fmt"
	"iter"
	"math/rand/v2"
	"net/http/httptest"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/crypto"

	"github.com/ethpush/ethpush/internal/chain"
	records "github.com/ethpush/ethpush/internal/chain/record"
	"github.com/ethpush/ethpush/internal/dev/devnet"
	"github.com/ethpush/ethpush/internal/store/journal"
	"github.com/ethpush/ethpush/internal/testkit/mainnet"
	"github.com/ethpush/ethpush/internal/testkit/shareddata"
)

// Running a day of blocks would take an hour, so they are written straight into the journal, and into geth's database. Each has
// the header of an empty block of the upstream's, and the receipts and derived data of 200 mainnet transactions, drawn at random.

const (
	dayRetain = 48 * time.Hour
	// dayWallet sends a token once in so many blocks: 20 times a day.
	walletEvery = 360
)

var dayWallet = addressOf(-1)

// dayRecipe is what the writers are given.
type dayRecipe struct {
	Samples []sampleRecords
	Headers []chain.Header
}

// sampleRecords is a mainnet block as a journal has it.
type sampleRecords struct{ Block, Derived []byte }

// saveDayRecipe gives node the day's headers, and returns the recipe's file.
func (b *bench) saveDayRecipe(node *devnet.Node) string {
	file := filepath.Join(b.newDir(), "day.json")
	saveJSON(file, dayRecipe{Samples: b.mainnetSamples(), Headers: emptyBlocks(node, b.historyBlocks)})
	return file
}

// mainnetSamples takes each recorded block through a server.
func (b *bench) mainnetSamples() (samples []sampleRecords) {
	for _, block := range must(mainnet.LoadAll(filepath.Join(shareddata.Dir(), "mainnet"))) {
		upstream, dir := httptest.NewServer(mainnet.NewNode(block)), b.newDir()
		s := b.serve(upstream.URL, dir, "--start-block", block.Number().String())
		await("the block's changes", func() bool {
			head := s.status().AccountUpdates.Head
			return head != nil && uint64(*head) == block.NumberU64()
		})
		s.stop()
		upstream.Close()
		j := must(journal.Open(filepath.Join(dir, "journal"), journal.Options{}))
		head := j.View().Head.Ref
		samples = append(samples, sampleRecords{must(j.EncodedBlock(head)), must(j.EncodedDerived(head))})
		check(j.Close())
	}
	return samples
}

// emptyBlocks adds blocks that are 12 seconds apart, and end now.
func emptyBlocks(node *devnet.Node, count int) (headers []chain.Header) {
	for left := count - 1; left >= 0; left-- {
		block := must(node.Build(devnet.BlockSpec{Time: uint64(time.Now().Unix()) - 12*uint64(left)}))
		check(node.SetHead(block))
		headers = append(headers, chain.Header{Ref: chain.Ref{Number: block.NumberU64(), Hash: block.Hash()}, Parent: block.ParentHash(), Time: block.Time()})
	}
	return headers
}

// sampleTx is a mainnet transaction.
type sampleTx struct {
	receipt   chain.Receipt
	changes   []chain.Change
	transfers []chain.Transfer
	// These are the places in the receipt's JSON of the hashes of its block and of itself.
	blockHashes, txHashes []int
}

func newSampleTx(receipt chain.Receipt, changes []chain.Change, transfers []chain.Transfer) *sampleTx {
	places := func(hash common.Hash) (starts []int) {
		for _, span := range regexp.MustCompile(hex.EncodeToString(hash[:])).FindAllIndex(receipt.JSON, -1) {
			starts = append(starts, span[0])
		}
		return starts
	}
	return &sampleTx{receipt, changes, transfers, places(receipt.BlockHash), places(receipt.TxHash)}
}

func (r dayRecipe) transactions() (txs []*sampleTx) {
	for _, sample := range r.Samples {
		block, derived := must(records.DecodeBlock(sample.Block)), must(records.DecodeDerived(sample.Derived))
		for i, receipt := range block.Receipts {
			step := chain.Step{Phase: chain.Transaction, TxIndex: uint32(i)}
			txs = append(txs, newSampleTx(receipt,
				slices.DeleteFunc(slices.Clone(derived.Changes), func(c chain.Change) bool { return c.Step != step }),
				slices.DeleteFunc(slices.Clone(derived.Transfers), func(t chain.Transfer) bool { return t.Step != step })))
		}
	}
	return txs
}

func (tx *sampleTx) sendsAToken() bool {
	logs := tx.receipt.Logs
	return len(logs) == 1 && len(logs[0].Topics) == 3 && logs[0].Topics[0] == transferTopic && common.Address(logs[0].Topics[1][12:]) == tx.receipt.From
}

// sentBy returns the transaction with another sender.
func (tx *sampleTx) sentBy(sender common.Address) *sampleTx {
	old := tx.receipt.From
	swap := func(b []byte) []byte { return bytes.ReplaceAll(b, old[:], sender[:]) }
	changes, transfers := slices.Clone(tx.changes), slices.Clone(tx.transfers)
	for i, c := range changes {
		changes[i].Address, changes[i].Preimages = common.Address(swap(c.Address[:])), nil
		for _, input := range c.Preimages {
			changes[i].Preimages = append(changes[i].Preimages, swap(input))
		}
	}
	chain.SortChanges(changes)
	for i, t := range transfers {
		transfers[i].From = common.Address(swap(t.From[:]))
	}
	text := bytes.ReplaceAll(tx.receipt.JSON, hex.AppendEncode(nil, old[:]), hex.AppendEncode(nil, sender[:]))
	return newSampleTx(must(chain.ParseReceipt(text)), changes, transfers)
}

// blocks yields each block's transactions, the same each time.
func (r dayRecipe) blocks() iter.Seq2[chain.Header, []*sampleTx] {
	pool, random := r.transactions(), rand.New(rand.NewPCG(1, 1))
	wallets := pool[slices.IndexFunc(pool, (*sampleTx).sendsAToken)].sentBy(dayWallet)
	return func(yield func(chain.Header, []*sampleTx) bool) {
		for _, header := range r.Headers {
			random.Shuffle(len(pool), func(i, j int) { pool[i], pool[j] = pool[j], pool[i] })
			txs := slices.Clone(pool[:receiptsPerBlock])
			if header.Number%walletEvery == walletEvery/2 {
				txs[0] = wallets
			}
			if !yield(header, txs) {
				return
			}
		}
	}
}

// blockOf gives transactions their places in a block, and hashes of their own.
func blockOf(header chain.Header, txs []*sampleTx) chain.Update {
	block, derived := &chain.Block{Header: header, HeaderJSON: []byte("{}")}, new(chain.Derived)
	for i, tx := range txs {
		text, hash := bytes.Clone(tx.receipt.JSON), crypto.Keccak256Hash(header.Hash[:], fmt.Append(nil, i))
		for _, at := range tx.blockHashes {
			hex.Encode(text[at:], header.Hash[:])
		}
		for _, at := range tx.txHashes {
			hex.Encode(text[at:], hash[:])
		}
		block.Receipts = append(block.Receipts, must(chain.ParseReceipt(text)))
		for _, c := range tx.changes {
			c.TxIndex, c.TxHash = uint32(i), hash
			derived.Changes = append(derived.Changes, c)
		}
		for _, t := range tx.transfers {
			t.TxIndex = uint32(i)
			derived.Transfers = append(derived.Transfers, t)
		}
	}
	return chain.Update{Blocks: []*chain.Block{block}, Head: &block.Ref, Derived: []chain.BlockDerived{{Block: block.Ref, Derived: derived}}}
}

// dayRole writes a recipe's blocks into a data folder, with summaries or without, at any command.
func dayRole(args []string) {
	var recipe dayRecipe
	loadJSON(args[0], &recipe)
	serveCommands("", func(string, int) string {
		j := must(journal.Open(filepath.Join(args[1], "journal"), journal.Options{Retain: dayRetain, NoSummaries: !must(strconv.ParseBool(args[2]))}))
		for header, txs := range recipe.blocks() {
			check(j.Apply(context.Background(), blockOf(header, txs)))
		}
		check(j.Close())
		return ""
	})
}
