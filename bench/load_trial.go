package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"sync"
	"time"
)

// trial is one row's node, server and clients. The first error ends it, and
// so do the caps on memory and time: the server is killed, which ends every wait.
type trial struct {
	*bench
	ctx context.Context
	end context.CancelCauseFunc

	accounts bool
	node     role
	upstream string
	flags    []string
	dataDir  string
	// hashes are the chain's, by number.
	hashes  []string
	faults  []string
	workers sync.WaitGroup

	mu     sync.Mutex
	server *server // written by the row's goroutine alone
	peak   float64 // the most that any of its servers had resident, in MB
	stage  string
}

var errFinished = errors.New("finished")

// try returns once run has ended, one way or another, and all that it started has stopped.
func (b *bench) try(r loadRow, run func(*trial)) *trial {
	defer stopAll()
	t := &trial{bench: b, accounts: r.accounts, node: startRole("load"), dataDir: b.newDir(), hashes: []string{"genesis"}}
	t.ctx, t.end = context.WithCancelCause(context.Background())
	t.upstream, t.flags = t.node.url, []string{"--start-block", "1"}
	if !r.accounts {
		t.flags = append(t.flags, "--account-source", "off")
	}
	if !b.exempt {
		t.flags = append(t.flags, "--trusted-proxy", "127.0.0.1")
	}
	began := time.Now()
	t.spawn(t.watch)
	t.spawn(func() {
		t.enter("starting")
		if r.prepare != nil {
			r.prepare(t)
		}
		t.mine(plainBlock)
		t.restart()
		run(t)
		t.end(errFinished)
	})
	t.workers.Wait()
	if cause := context.Cause(t.ctx); !errors.Is(cause, errFinished) {
		t.fault("%v", cause)
	}
	log.Printf("%s took %.0f s", r.name, time.Since(began).Seconds())
	return t
}

// spawn runs work in a goroutine, whose panic ends the trial and not the run.
func (t *trial) spawn(work func()) {
	t.workers.Go(func() {
		defer func() {
			if cause := recover(); cause != nil {
				t.mu.Lock()
				defer t.mu.Unlock()
				t.end(fmt.Errorf("%v, while %s", cause, t.stage))
			}
		}()
		work()
	})
}

// watch keeps the caps, and kills the server at the end.
func (t *trial) watch() {
	defer func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		if t.server != nil {
			t.notePeak()
			t.server.kill()
		}
	}()
	for deadline := time.Now().Add(t.timeCap); t.ctx.Err() == nil; time.Sleep(20 * time.Millisecond) {
		t.mu.Lock()
		if t.notePeak(); t.peak > t.memoryCap {
			t.end(fmt.Errorf("killed at %s, while %s", mb(t.memoryCap), t.stage))
		} else if time.Now().After(deadline) {
			t.end(fmt.Errorf("killed after %s, while %s", t.timeCap, t.stage))
		}
		t.mu.Unlock()
	}
}

// notePeak needs mu.
func (t *trial) notePeak() {
	if t.server != nil {
		t.peak = max(t.peak, t.server.peak())
	}
}

// restart kills the server, if there is one, and starts another on its data.
func (t *trial) restart() {
	func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		if t.notePeak(); t.server != nil {
			t.server.stop()
		}
		t.server = t.launch(t.upstream, t.dataDir, t.flags...)
	}()
	t.await(t.server.isReady)
	t.settle()
}

// enter names what is going on, for the verdict if the trial ends there.
func (t *trial) enter(stage string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.stage = stage
}

// fault fails the row, and lets it go on.
func (t *trial) fault(format string, args ...any) {
	t.faults = append(t.faults, fmt.Sprintf(format, args...))
}

func (t *trial) sleep(d time.Duration) {
	select {
	case <-time.After(d):
	case <-t.ctx.Done():
		panic(t.ctx.Err())
	}
}

func (t *trial) await(done func() bool) {
	for !done() {
		t.sleep(20 * time.Millisecond)
	}
}

func (t *trial) head() int { return len(t.hashes) - 1 }

// build readies the next block, and returns what announces it.
func (t *trial) build(b blockKind) (announce func()) {
	check(t.ctx.Err())
	t.hashes = append(t.hashes, t.node.ask(b.verb, b.size))
	return func() { t.node.ask("announce", 0) }
}

func (t *trial) mine(b blockKind) { t.build(b)() }

// settle waits until the server has the head, and its changes if it makes any.
func (t *trial) settle() {
	t.await(func() bool {
		status := t.server.status()
		head := status.Head
		if t.accounts {
			head = status.AccountUpdates.Head
		}
		return head != nil && int(*head) == t.head()
	})
}
