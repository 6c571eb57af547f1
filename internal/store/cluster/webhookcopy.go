package cluster

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/ethpush/ethpush/internal/store/registry"
)

// webhookCopy is one reading of the stream of webhooks, from its start. It ends at any sign that the stream has lost something.
type webhookCopy struct {
	*Webhooks
	// through is the last message that it has taken.
	through atomic.Uint64
	// lost says that the stream has been found to have less than it had.
	lost atomic.Bool
	// limited says that the stream has a limit in bytes, and writing is the bytes that are on their way there.
	limited atomic.Bool
	writing atomic.Int64

	mu sync.Mutex
	// heads are the stream's, of which so many are deleted, and which take so many subjects. highest is the last of their sequences.
	heads             map[string]recordHead
	deleted, subjects int
	highest           uint64
	// writable is when every server will have put back what it has. It is zero until this one has.
	writable time.Time
}

func (c *webhookCopy) settled() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return !c.writable.IsZero() && time.Now().After(c.writable) && !c.lost.Load()
}

func (c *webhookCopy) head(key string) recordHead {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.heads[key]
}

var errWebhooksLost = errors.New("NATS has lost some, which have yet to be put back")

// end returns the sequence of the stream's last head.
func (c *webhookCopy) end(ctx context.Context) (uint64, error) {
	c.mu.Lock()
	highest := c.highest
	c.mu.Unlock()
	var end uint64
	last, err := c.stream.last(ctx, c.stream.headSubject("*"))
	if last != nil {
		end = last.Sequence
	}
	if errors.Is(err, jetstream.ErrStreamNotFound) || err == nil && end < highest {
		c.lost.Store(true)
		return 0, errWebhooksLost
	}
	return end, err
}

func (c *webhookCopy) run(ctx context.Context) error {
	reconnects := c.stream.conn.Stats().Reconnects
	handle, err := c.stream.findOrCreate(ctx)
	if err != nil {
		return err
	}
	c.limited.Store(handle.CachedInfo().Config.MaxBytes > 0)
	end, err := c.end(ctx)
	if err != nil {
		return err
	}
	reader, err := c.stream.openConsumer(ctx, jetstream.ConsumerConfig{FilterSubject: c.stream.headSubject("*"), DeliverPolicy: jetstream.DeliverLastPerSubjectPolicy})
	if err != nil {
		return err
	}
	defer reader.close()
	if err := c.copyUpTo(ctx, reader, end); err != nil {
		return err
	}
	if err := c.putBackAbsent(ctx); err != nil {
		return err
	}
	c.newer.Store(nil)
	c.mu.Lock()
	c.writable = time.Now().Add(listenFor)
	c.mu.Unlock()
	for synced := uint64(0); ; synced = reader.seq {
		for began := time.Now(); time.Since(began) < heartbeatEvery && !c.lost.Load(); {
			if _, err := c.copyNext(ctx, reader); err != nil {
				return err
			}
		}
		if c.stream.conn.Stats().Reconnects != reconnects {
			return errUnreachable
		}
		if err := c.check(ctx, reader, handle.CachedInfo().Created); err != nil {
			return err
		}
		if reader.seq != synced {
			if err := errors.Join(c.forgetOldDeletions(ctx), c.local.Sync()); err != nil {
				return err
			}
		}
	}
}

// check fails unless the stream is the one that was created then, has all that it had, and still feeds the reader.
func (c *webhookCopy) check(ctx context.Context, reader *consumer, created time.Time) error {
	c.mu.Lock()
	live, subjects, highest := len(c.heads)-c.deleted, c.subjects, c.highest
	c.mu.Unlock()
	handle, err := c.stream.findOrCreate(ctx)
	if err != nil {
		return err
	}
	info := handle.CachedInfo()
	if c.limited.Store(info.Config.MaxBytes > 0); info.State.LastSeq != highest { // a later write may have freed pieces
		subjects = live
	}
	if c.lost.Load() || !info.Created.Equal(created) || info.State.NumSubjects < uint64(subjects) {
		return errWebhooksLost
	}
	end, err := c.end(ctx)
	if err != nil {
		return err
	}
	return c.copyUpTo(ctx, reader, end)
}

func (c *webhookCopy) copyUpTo(ctx context.Context, reader *consumer, end uint64) error {
	for idle := time.Duration(0); reader.seq < end; idle += tick {
		switch got, err := c.copyNext(ctx, reader); {
		case err != nil:
			return err
		case got:
			idle = 0
		case idle > time.Second:
			return errStalled
		}
	}
	return nil
}

// copyNext takes a message, if one comes within a tick.
func (c *webhookCopy) copyNext(ctx context.Context, reader *consumer) (got bool, _ error) {
	msg, err := reader.next(ctx)
	if msg == nil {
		return false, err
	}
	if key := strings.TrimPrefix(msg.Subject(), c.stream.headSubject("")); reader.seq > c.head(key).seq { // or else it is this server's own
		r, head, err := c.stream.read(ctx, key, reader.seq, msg.Data())
		if err == nil {
			err = c.apply(r, head)
		}
		if errors.Is(err, registry.ErrConflict) {
			err = c.putBack(ctx, key)
		}
		if err != nil {
			return false, err
		}
	}
	c.through.Store(reader.seq)
	return true, nil
}

// apply copies a record that is in the stream. It gives registry.ErrConflict if the registry has a later one.
func (c *webhookCopy) apply(r registry.Record, head recordHead) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if head.seq <= c.heads[r.Key].seq {
		return nil
	}
	if head.PutBack && !c.writable.IsZero() { // more may follow
		c.writable = time.Now().Add(listenFor)
	}
	c.setHead(r.Key, head)
	err := c.local.Copy(r)
	if err != nil && !errors.Is(err, registry.ErrConflict) {
		c.lost.Store(true) // so that it is read again
	}
	return err
}

// setHead needs mu.
func (c *webhookCopy) setHead(key string, head recordHead) {
	if c.heads[key].deleted {
		c.deleted--
	}
	if head.deleted {
		c.deleted++
	}
	c.subjects += head.subjects() - c.heads[key].subjects()
	c.heads[key], c.highest = head, max(c.highest, head.seq)
}

// write stores a record in the stream, in place of old, and then in the registry.
func (c *webhookCopy) write(ctx context.Context, r registry.Record, old recordHead, putBack bool) error {
	head, err := c.stream.swap(ctx, r, old, putBack)
	if errors.Is(err, registry.ErrConflict) && c.lacks(ctx, r.Key, old) {
		c.lost.Store(true)
	}
	if err != nil {
		return err
	}
	return c.apply(r, head)
}

// lacks reports whether the stream is known to have neither a head nor a later one.
func (c *webhookCopy) lacks(ctx context.Context, key string, head recordHead) bool {
	last, err := c.stream.last(ctx, c.stream.headSubject(key))
	return err == nil && (last == nil || last.Sequence < head.seq)
}

// putBack gives the stream the registry's version of a record. If another server gets there first, the reader comes to that.
func (c *webhookCopy) putBack(ctx context.Context, key string) error {
	r, err := c.local.Get(key)
	if err == nil {
		err = c.write(ctx, r, c.head(key), true)
	}
	if errors.Is(err, registry.ErrConflict) {
		return nil
	}
	return err
}

// putBackAbsent puts back the records of which the stream has no version. A deletion can wait until an earlier version turns up.
func (c *webhookCopy) putBackAbsent(ctx context.Context) error {
	var absent []string
	err := c.local.Each(func(r registry.Record) error {
		c.mu.Lock()
		defer c.mu.Unlock()
		switch {
		case c.heads[r.Key].seq != 0:
		case len(r.Value) == 0:
			c.setHead(r.Key, recordHead{deleted: true})
		default:
			absent = append(absent, r.Key)
		}
		return nil
	})
	if len(absent) > 0 {
		c.stream.log.Info("putting webhooks in the cluster's stream, which lacks them", "records", len(absent))
	}
	for _, key := range slices.Backward(absent) { // a webhook's request, whose key is the longer, goes before its state
		if err == nil {
			err = c.putBack(ctx, key)
		}
	}
	return err
}

func (c *webhookCopy) forgetOldDeletions(ctx context.Context) error {
	atOnce := c.maxDeletions / 100
	c.mu.Lock()
	var oldest []string
	if c.deleted > c.maxDeletions {
		oldest = slices.DeleteFunc(slices.Collect(maps.Keys(c.heads)), func(key string) bool { return !c.heads[key].deleted })
		slices.SortFunc(oldest, func(a, b string) int { return cmp.Compare(c.heads[a].seq, c.heads[b].seq) })
		oldest = oldest[:c.deleted-c.maxDeletions+atOnce]
	}
	for _, key := range oldest {
		c.setHead(key, recordHead{})
		delete(c.heads, key)
	}
	c.mu.Unlock()
	for _, key := range oldest {
		if err := errors.Join(c.stream.purge(ctx, jetstream.WithPurgeSubject(c.stream.headSubject(key))), c.local.Forget(key)); err != nil {
			return err
		}
	}
	return nil
}
