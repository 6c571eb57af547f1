package watch

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"math/big"
	"strings"
	"sync"
	"unicode"
	"unicode/utf8"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/core/types"

	"github.com/ethpush/ethpush/api"
)

// SGR parameters, the colours of a terminal.
const (
	bold   = "1"
	dim    = "2"
	struck = "2;9"
	red    = "31"
	green  = "32"
	yellow = "33"
	cyan   = "36"
)

// printer writes whole lines. It is safe for concurrent use.
type printer struct {
	mu          sync.Mutex
	out, notes  io.Writer
	json, color bool
	book        addressBook
}

func newPrinter(cfg Config) *printer {
	p := &printer{out: cfg.Out, notes: cfg.Notes, json: cfg.JSON, color: cfg.Color, book: addressBook{}}
	if p.notes == nil {
		if p.notes = cfg.Out; cfg.JSON {
			p.notes = io.Discard
		}
	}
	for _, address := range cfg.Addresses {
		p.book[address] = ""
	}
	for address, name := range cfg.Names {
		p.book[address] = name
	}
	return p
}

// note may quote the server, so control characters are kept from the terminal.
func (p *printer) note(text string) {
	text = strings.Map(func(r rune) rune {
		if unicode.IsControl(r) && r != '\n' {
			return utf8.RuneError
		}
		return r
	}, text)
	p.mu.Lock()
	defer p.mu.Unlock()
	fmt.Fprintln(p.notes, text)
}

func (p *printer) print(e entry) error {
	var buf bytes.Buffer
	if p.json {
		var err error
		if e.receipt != nil {
			err = json.Compact(&buf, e.receipt.Raw)
		} else {
			err = json.Compact(&buf, e.update.Raw)
		}
		if err != nil {
			return err
		}
		buf.WriteByte('\n')
	} else {
		lines{&buf, e, p.book, p.color}.write()
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	_, err := p.out.Write(buf.Bytes())
	return err
}

// lines writes one entry for a person: block, step, who, what, and the details.
type lines struct {
	buf *bytes.Buffer
	entry
	book  addressBook
	color bool
}

func (l lines) write() {
	if l.receipt != nil {
		l.writeReceipt(l.receipt)
		return
	}
	u := l.update
	step := string(u.Cause)
	if u.Cause == api.CauseTransaction {
		step = shortHex(u.TxHash[:])
	}
	who := l.book.name(u.Address)
	switch {
	case u.Nonce != nil:
		l.line(step, who, "nonce", fmt.Sprintf("%d → %d", u.Nonce.Previous, u.Nonce.Value))
	case u.Balance != nil:
		l.line(step, who, "balance", l.difference(u.Balance.Previous, u.Balance.Value, ether))
	case u.Code != nil:
		l.line(step, who, "code", l.code(u))
	}
	for _, slot := range u.Slots {
		l.line(step, l.book.name(slot.Address), "storage", l.paint(cyan, "slot "+l.book.slotPath(slot))+"  "+l.words(slot.Change))
	}
}

func (l lines) writeReceipt(r *api.Receipt) {
	text := "creates " + l.book.name(r.ContractAddress)
	if r.To != nil {
		text = "to " + l.book.name(*r.To)
	}
	// A receipt from before Byzantium has a state root, and no status.
	if r.Status == types.ReceiptStatusFailed && len(r.PostState) == 0 {
		text += ", " + l.paint(red, "failed")
	}
	details := fmt.Sprintf(", %d gas", r.GasUsed)
	if len(r.Logs) > 0 {
		details += ", " + plural(len(r.Logs), "log")
	}
	l.line(shortHex(r.TxHash[:]), l.book.name(r.From), "receipt", text+l.paint(dim, details))
}

func (l lines) line(step, who, what, details string) {
	place := fmt.Sprintf("#%-4d %-11s", l.block, step)
	text := fmt.Sprintf("%-11s  %-7s", who, what)
	if l.receipt != nil {
		text = l.paint(bold, text)
	}
	text += "  " + details
	if l.removed {
		text = colored(l.color, struck, text) + "  " + colored(l.color, yellow, "REMOVED")
	}
	fmt.Fprintf(l.buf, "%s  %s\n", colored(l.color, dim, place), text)
}

func (l lines) code(u *api.AccountUpdate) string {
	describe := func(code []byte) string {
		if target, ok := types.ParseDelegation(code); ok {
			return "delegated to " + l.book.name(target)
		}
		if len(code) == 0 {
			return "none"
		}
		return plural(len(code), "byte")
	}
	text := describe(u.Code.Previous) + " → " + describe(u.Code.Value)
	if u.Destroyed {
		text += ", destroyed with its storage"
	}
	return text
}

// words shows a slot's change: as a difference if both values look like amounts.
func (l lines) words(c api.Change[common.Hash]) string {
	previous, value := c.Previous.Big(), c.Value.Big()
	if previous.BitLen() <= amountBits && value.BitLen() <= amountBits {
		return l.difference(previous, value, amount)
	}
	return l.book.word(c.Previous) + " → " + l.book.word(c.Value)
}

func (l lines) difference(previous, value *big.Int, format func(*big.Int) string) string {
	delta := new(big.Int).Sub(value, previous)
	sign, color := "+", green
	if delta.Sign() < 0 {
		sign, color = "-", red
	}
	return l.paint(color, sign+format(delta.Abs(delta))) + l.paint(dim, "  now "+format(value))
}

// paint leaves a removed line alone, to be struck through as a whole.
func (l lines) paint(style, text string) string { return colored(l.color && !l.removed, style, text) }

func colored(on bool, style, text string) string {
	if !on {
		return text
	}
	return "\x1b[" + style + "m" + text + "\x1b[0m"
}

func plural(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", n, noun)
}

// addressBook holds the addresses that the reader knows, with their names if any.
type addressBook map[common.Address]string

func (b addressBook) name(address common.Address) string {
	return cmp.Or(b[address], shortHex(address[:]))
}
