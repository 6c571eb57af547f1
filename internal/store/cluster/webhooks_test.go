package cluster

import (
	"bytes"
	"cmp"
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/ethpush/ethpush/internal/store/kv"
	"github.com/ethpush/ethpush/internal/store/registry"
	"github.com/ethpush/ethpush/internal/testkit"
)

// webhookNode is a server that has only the records of webhooks.
type webhookNode struct {
	w     *world
	local registry.Webhooks
	*Webhooks
	stop func()
	// remembers, if set, replaces maxDeletions.
	remembers int
}

func (w *world) addWebhookNode() *webhookNode {
	r := testkit.Must(registry.Open("registry", kv.Options{FS: vfs.NewMem()}))
	n := &webhookNode{w: w, local: r.Webhooks(), stop: func() {}}
	w.t.Cleanup(func() {
		n.stop()
		r.Close()
	})
	return n
}

func (n *webhookNode) start() *webhookNode {
	client, err := dial(NATS{URLs: []string{n.w.broker.URL}}, 1, slog.New(slog.NewTextHandler(&n.w.log, &slog.HandlerOptions{Level: slog.LevelDebug})), func(error) {})
	testkit.OK(n.w.t, err)
	ctx, cancel := context.WithCancel(context.Background())
	n.Webhooks = testkit.Must(openWebhooks(ctx, client, n.local, n.w.maxBytes))
	n.maxDeletions = cmp.Or(n.remembers, n.maxDeletions)
	var running sync.WaitGroup
	running.Go(func() { n.Run(ctx) })
	n.stop = sync.OnceFunc(func() {
		cancel()
		running.Wait()
		client.close()
	})
	return n
}

func (n *webhookNode) try(key, value string) error {
	return n.Put(n.w.t.Context(), registry.Record{Key: key, Version: testkit.Must(n.local.Get(key)).Version + 1, Value: []byte(value)})
}

// put goes on until it is acknowledged, as a client would.
func (n *webhookNode) put(key, value string) {
	n.w.t.Helper()
	testkit.Await(n.w.t, func() error { return n.try(key, value) })
}

// has wants the records to be right the very first time that the server says that it is up to date.
func (n *webhookNode) has(want map[string]string) {
	n.w.t.Helper()
	testkit.Await(n.w.t, func() error { return n.CatchUp(n.w.t.Context()) })
	testkit.OK(n.w.t, n.compare(want))
}

// comesToHave is has for records that another server must first put back, which on a slow machine can take any time.
func (n *webhookNode) comesToHave(want map[string]string) {
	n.w.t.Helper()
	testkit.Await(n.w.t, func() error { return cmp.Or(n.CatchUp(n.w.t.Context()), n.compare(want)) })
}

func (n *webhookNode) compare(want map[string]string) error {
	for key, value := range want {
		if got := testkit.Must(n.local.Get(key)).Value; string(got) != value {
			return fmt.Errorf("%s is %.20q, of %d bytes; want %.20q, of %d", key, got, len(got), value, len(value))
		}
	}
	return nil
}

const webhookStreamName = "ETHPUSH_1_WEBHOOK"

func (w *world) webhookStream() jetstream.Stream {
	return testkit.Must(w.broker.JetStream().Stream(w.t.Context(), webhookStreamName))
}

// numbered returns a value of a size, no two pieces of which are alike.
func numbered(size int) string {
	var b []byte
	for i := size; len(b) < size; i++ {
		b = strconv.AppendInt(b, int64(i), 36)
	}
	return string(b[:size])
}

func TestOfWritesAtOnceToOneRecordOnlyOneCounts(t *testing.T) {
	w := newWorld(t)
	nodes := []*webhookNode{w.addWebhookNode().start(), w.addWebhookNode().start(), w.addWebhookNode().start()}
	const each, step = 10, 1000 // so it outgrows a head on the way
	var writers sync.WaitGroup
	for i, n := range nodes {
		writers.Go(func() {
			for made := 0; made < each; {
				r := testkit.Must(n.local.Get("a"))
				r.Version, r.Value = r.Version+1, append(r.Value, bytes.Repeat([]byte{byte(i)}, step)...)
				err := n.Put(t.Context(), r)
				if errors.Is(err, registry.ErrConflict) {
					err = n.CatchUp(t.Context())
				} else {
					made++
				}
				if err != nil {
					t.Error(err)
					return
				}
			}
		})
	}
	writers.Wait()
	nodes[0].has(nil)
	value := testkit.Must(nodes[0].local.Get("a")).Value
	for i, n := range nodes {
		n.has(map[string]string{"a": string(value)})
		testkit.Equal(t, "what a server added", []int{bytes.Count(value, []byte{byte(i)})}, each*step)
	}
}

func TestLargeRecordsReachEveryServerAndLeaveNothingBehind(t *testing.T) {
	w := newWorld(t)
	writer, reader := w.addWebhookNode().start(), w.addWebhookNode().start()
	writer.has(nil)
	// As a writer that was killed leaves it.
	testkit.Must(writer.stream.publish(t.Context(), &nats.Msg{Subject: writer.stream.pieceSubject("a", 1, "0"), Data: make([]byte, 100_000)}))
	for _, size := range []int{smallValue, smallValue + 1, maxPart, 1} {
		writer.put("a", numbered(size+1)) // the reader may find its pieces gone
		writer.put("a", numbered(size))
		reader.has(map[string]string{"a": numbered(size)})
	}
	if state := w.webhookStream().CachedInfo().State; state.NumSubjects != 1 {
		t.Errorf("with one small record the stream has %+v", state)
	}
	writer.put("a", numbered(maxPart+1))
	reader.has(nil)
	reader.put("a", "")
	writer.has(map[string]string{"a": ""})
	if state := w.webhookStream().CachedInfo().State; state.Msgs != 1 {
		t.Errorf("with one deleted record the stream has %+v", state)
	}
}

func TestTheServersPutBackTheWebhooksThatNATSLoses(t *testing.T) {
	testkit.SkipIfShort(t)
	t.Parallel()
	purge := func(which ...jetstream.StreamPurgeOpt) func(*world) func() {
		return func(w *world) func() {
			return func() { testkit.OK(w.t, w.webhookStream().Purge(w.t.Context(), which...)) }
		}
	}
	for name, prepare := range map[string]func(*world) (lose func()){
		"its tail": func(w *world) func() { return w.broker.Backup() },
		"its stream": func(w *world) func() {
			return func() { testkit.OK(w.t, w.broker.JetStream().DeleteStream(w.t.Context(), webhookStreamName)) }
		},
		"every message":     purge(),
		"its first message": purge(jetstream.WithPurgeSequence(2)),
		"some pieces":       purge(jetstream.WithPurgeSubject("ethpush.1.webhook.large.>")),
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			writer, away := w.addWebhookNode().start(), w.addWebhookNode().start()
			want := map[string]string{}
			put := func(n *webhookNode, key, value string) {
				n.put(key, value)
				want[key] = value
			}
			for _, key := range []string{"kept", "changed", "deleted", "large"} {
				put(writer, key, "first")
			}
			away.has(want)
			away.stop()
			lose := prepare(w)
			put(writer, "changed", "second")
			put(writer, "deleted", "")
			put(writer, "large", numbered(600_000))
			put(writer, "new", "first")
			lose()
			began, fresh := time.Now(), w.addWebhookNode().start()
			if fresh.comesToHave(want); time.Since(began) < listenFor {
				t.Error("a new server left the others no time to put back what they have")
			}
			away.start().comesToHave(want)
			put(away, "changed", "third")
			writer.has(want)
			fresh.has(want)
		})
	}
}

func TestARecordThatNATSHasLostCanBeWrittenAgain(t *testing.T) {
	w := newWorld(t)
	n := w.addWebhookNode().start()
	n.put("a", "first")
	n.put("b", "first")
	// A killed writer's piece, so that the stream keeps as many subjects as there are records.
	testkit.Must(n.stream.publish(t.Context(), &nats.Msg{Subject: n.stream.pieceSubject("b", 1, "0")}))
	testkit.OK(t, w.webhookStream().Purge(t.Context(), jetstream.WithPurgeSubject(n.stream.headSubject("a"))))
	n.put("a", "second")
	n.has(map[string]string{"a": "second"})
}

func TestAServerThatWasAwayBringsBackNoDeletedWebhook(t *testing.T) {
	testkit.SkipIfShort(t)
	w := newWorld(t)
	writer, away := w.addWebhookNode().start(), w.addWebhookNode()
	testkit.OK(t, away.local.Put(t.Context(), registry.Record{Key: "own", Version: 1, Value: []byte("from before it joined")}))
	writer.put("a", "first")
	away.start().has(map[string]string{"a": "first"})
	away.stop()
	writer.put("a", "")
	want := map[string]string{"a": "", "own": "from before it joined"}
	away.start().has(want)
	writer.has(want)
}

func TestAFullWebhookStreamRefusesMoreAndTakesWhatMakesRoom(t *testing.T) {
	w := newWorld(t)
	w.maxBytes = 256 << 10
	n, want := w.addWebhookNode().start(), map[string]string{}
	for _, size := range []int{20_000, 4000, 300} { // to the last bytes
		for {
			key := fmt.Sprint(len(want))
			if err := n.try(key, numbered(size)); err != nil {
				wantError(t, "a record too many", err, errStreamFull)
				break
			}
			want[key] = numbered(size)
		}
	}
	testkit.Contains(t, w.log.String(), "level=WARN", "--max-bytes")
	for range headHistory { // as failed tries and checkpoints do
		for key, value := range want {
			testkit.OK(t, n.try(key, strings.ToUpper(value)))
		}
	}
	for i := range len(want) {
		key := fmt.Sprint(i)
		want[key] = []string{"acknowledged", ""}[i%2]
		testkit.OK(t, n.try(key, want[key]))
	}
	want["more"] = numbered(150_000)
	n.put("more", want["more"])
	w.addWebhookNode().start().has(want)
}

func TestWritesAtOnceLeaveAWebhookStreamItsReserve(t *testing.T) {
	w := newWorld(t)
	w.maxBytes = 256 << 10
	n := w.addWebhookNode().start()
	n.put("first", numbered(100_000))
	var writers sync.WaitGroup
	for i := range 32 {
		writers.Go(func() { _ = n.try(fmt.Sprint(i), numbered(15_000)) }) // some are refused
	}
	writers.Wait()
	if used := w.webhookStream().CachedInfo().State.Bytes; used > 230<<10 {
		t.Errorf("they have taken %d bytes of %d", used, w.maxBytes)
	}
}

func TestOnlyTheLastDeletionsAreRemembered(t *testing.T) {
	w := newWorld(t)
	n := w.addWebhookNode()
	n.remembers = 3
	n.start().put("kept", "made")
	for i := range 5 {
		n.put(fmt.Sprint(i), "made")
		n.put(fmt.Sprint(i), "")
	}
	testkit.Eventually(t, "the second is forgotten", func() bool { return testkit.Must(n.local.Get("1")).Version == 0 })
	testkit.Equal(t, "the third one's version, and the stream's messages",
		[]uint64{testkit.Must(n.local.Get("2")).Version, w.webhookStream().CachedInfo().State.Msgs}, 2, 4)
	n.has(map[string]string{"kept": "made"})
}

// The fixture is what the first release with webhooks wrote: a small record, one in two pieces that was put back, and a deletion. It is never made again.
func TestWebhooksOfFormat1(t *testing.T) {
	w := newWorld(t)
	s := testkit.Must(openWebhookStream(t.Context(), w.client(w.broker.URL), 0))
	for line := range strings.Lines(string(testkit.Must(os.ReadFile("testdata/webhooks1.txt")))) {
		subject, digits, _ := strings.Cut(strings.TrimSpace(line), " ")
		testkit.Must(s.js.Publish(t.Context(), subject, testkit.Must(hex.DecodeString(digits))))
	}
	n := w.addWebhookNode().start()
	n.has(map[string]string{"small": "second", "large": numbered(2100), "deleted": ""})
	for key, version := range map[string]uint64{"small": 2, "large": 7, "deleted": 2} {
		testkit.Equal(t, "the version of "+key, []uint64{testkit.Must(n.local.Get(key)).Version}, version)
	}

	testkit.Must(s.js.Publish(t.Context(), s.headSubject("small"), []byte{format + 1}))
	testkit.AwaitText(t, w.log.String, "cannot read the cluster's webhooks")
	wantError(t, "a read of a newer format", n.CatchUp(t.Context()), errNewer)
	wantError(t, "a write over it", n.try("small", "third"), errNewer)
}
