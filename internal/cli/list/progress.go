package list

import (
	"context"
	"io"
	"os"
	"runtime"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"

	"github.com/ethpush/ethpush/internal/cli/addressfile"
	"github.com/ethpush/ethpush/internal/cli/call"
)

// Read is addressfile.Read with a progress bar, and ends with ctx.
func (c Command) Read(ctx context.Context, file *os.File) (addresses []common.Address, notes []string, err error) {
	var bar bar
	if !term.IsTerminal(int(file.Fd())) { // it would be drawn over what is typed
		size := unknownTotal
		if info, err := file.Stat(); err == nil && info.Mode().IsRegular() {
			size = info.Size()
		}
		bar = c.newBar("Reading", size, progressbar.OptionShowBytes(true))
	}
	defer bar.erase()
	defer runtime.GC() // or the reader's copy of the addresses would count as live while they are sent
	return addressfile.Read(barReader{ctx, file, bar})
}

type barReader struct {
	ctx  context.Context
	file io.Reader
	bar  bar
}

func (r barReader) Read(p []byte) (int, error) {
	n, err := r.file.Read(p)
	if r.ctx.Err() != nil {
		return 0, call.ErrInterrupted
	}
	r.bar.advance(n)
	return n, err
}

const unknownTotal int64 = -1

// bar shows progress. The zero value shows nothing. A failure to draw doesn't stop the work.
type bar struct{ drawn *progressbar.ProgressBar }

func (c Command) newBar(doing string, total int64, options ...progressbar.Option) bar {
	if c.Terminal == nil || total == 0 {
		return bar{}
	}
	return bar{progressbar.NewOptions64(total, append(options,
		progressbar.OptionSetWriter(c.Terminal),
		progressbar.OptionSetDescription(doing),
		progressbar.OptionSetWidth(20),
		progressbar.OptionShowCount(),
		progressbar.OptionSetRenderBlankState(true),
		progressbar.OptionThrottle(100*time.Millisecond),
		progressbar.OptionSetSpinnerChangeInterval(0), // or it starts a goroutine
	)...)}
}

func (b bar) advance(n int) {
	if b.drawn != nil {
		_ = b.drawn.Add(n)
	}
}

func (b bar) erase() {
	if b.drawn != nil {
		_ = b.drawn.Clear()
	}
}
