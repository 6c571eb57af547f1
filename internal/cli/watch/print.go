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
	"time"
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
	wording     wording
}

func newPrinter(cfg Config) *printer {
	p := &printer{out: cfg.Out, notes: cfg.Notes, json: cfg.JSON, color: cfg.Color}
	if p.notes == nil {
		p.notes = cfg.Out
		if cfg.JSON {
			p.notes = io.Discard
		}
	}
	book := addressBook{}
	for _, address := range cfg.Addresses {
		book[address] = ""
	}
	for address, name := range cfg.Names {
		book[address] = name
	}
	p.wording = newWording(cfg, book)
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
		if err := json.Compact(&buf, e.raw); err != nil {
			return err
		}
		buf.WriteByte('\n')
	} else {
		entryWriter{&buf, e, p.wording, p.color}.write()
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	_, err := p.out.Write(buf.Bytes())
	return err
}

// entryWriter writes one entry for a person: block, step, who, what, and the details.
type entryWriter struct {
	buf *bytes.Buffer
	entry
	wording
	color bool
}

func (w entryWriter) write() {
	switch {
	case w.receipt != nil:
		w.writeReceipt(w.receipt)
	case w.update != nil:
		w.writeUpdate(w.update)
	default:
		w.writeTransfer(w.transfer)
	}
}

func (w entryWriter) writeTransfer(t *api.Transfer) {
	step := string(t.Kind)
	if t.TxHash != (common.Hash{}) {
		step = shortHex(t.TxHash[:])
	}
	text := w.sentence(t, w.details)
	if warning := mark(t); warning != "" {
		text += "  " + w.paint(red, "["+warning+"]")
	}
	w.finish(time.Unix(int64(t.BlockTime), 0).Format(time.DateTime)+fmt.Sprintf("  %-11s", step), text)
}

func (w entryWriter) writeUpdate(u *api.AccountUpdate) {
	step := string(u.Cause)
	if u.Cause == api.CauseTransaction {
		step = shortHex(u.TxHash[:])
	}
	who := w.book.name(u.Address)
	switch {
	case u.Nonce != nil:
		w.line(step, who, "nonce", fmt.Sprintf("%d → %d", u.Nonce.Previous, u.Nonce.Value))
	case u.Balance != nil:
		w.line(step, who, "balance", w.difference(u.Balance.Previous, u.Balance.Value, ether))
	case u.Code != nil:
		w.line(step, who, "code", w.code(u))
	}
	for _, slot := range u.Slots {
		w.line(step, w.book.name(slot.Address), "storage", w.paint(cyan, "slot "+w.book.slotPath(slot))+"  "+w.slotChange(slot.Change))
	}
}

func (w entryWriter) writeReceipt(r *api.Receipt) {
	text := "creates " + w.book.name(r.ContractAddress)
	if r.To != nil {
		text = "to " + w.book.name(*r.To)
	}
	// A receipt from before Byzantium has a state root, and no status.
	if r.Status == types.ReceiptStatusFailed && len(r.PostState) == 0 {
		text += ", " + w.paint(red, "failed")
	}
	details := fmt.Sprintf(", %d gas", r.GasUsed)
	if len(r.Logs) > 0 {
		details += ", " + plural(len(r.Logs), "log")
	}
	w.line(shortHex(r.TxHash[:]), w.book.name(r.From), "receipt", text+w.paint(dim, details))
}

func (w entryWriter) line(step, who, what, details string) {
	text := fmt.Sprintf("%-11s  %-7s", who, what)
	if w.receipt != nil {
		text = w.paint(bold, text)
	}
	w.finish(step, text+"  "+details)
}

// finish writes a line, after its block and its place in the block.
func (w entryWriter) finish(step, text string) {
	position := fmt.Sprintf("#%-4d %-11s", w.block, step)
	if w.removed {
		text = colored(w.color, struck, text) + "  " + colored(w.color, yellow, "REMOVED")
	}
	fmt.Fprintf(w.buf, "%s  %s\n", colored(w.color, dim, position), text)
}

func (w entryWriter) code(u *api.AccountUpdate) string {
	describe := func(code []byte) string {
		if target, ok := types.ParseDelegation(code); ok {
			return "delegated to " + w.book.name(target)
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

// slotChange shows a slot's change: as a difference if both values look like amounts.
func (w entryWriter) slotChange(c api.Change[common.Hash]) string {
	previous, value := c.Previous.Big(), c.Value.Big()
	if previous.BitLen() <= amountBits && value.BitLen() <= amountBits {
		return w.difference(previous, value, amount)
	}
	return w.book.word(c.Previous) + " → " + w.book.word(c.Value)
}

func (w entryWriter) difference(previous, value *big.Int, format func(*big.Int) string) string {
	delta := new(big.Int).Sub(value, previous)
	sign, color := "+", green
	if delta.Sign() < 0 {
		sign, color = "-", red
	}
	return w.paint(color, sign+format(delta.Abs(delta))) + w.paint(dim, "  now "+format(value))
}

// paint leaves a removed line alone, to be struck through as a whole.
func (w entryWriter) paint(style, text string) string {
	return colored(w.color && !w.removed, style, text)
}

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
