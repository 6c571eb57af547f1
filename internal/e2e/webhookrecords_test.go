package e2e

import (
	"fmt"
	"path/filepath"
	"testing"

	"github.com/ethpush/ethpush/internal/app"
	"github.com/ethpush/ethpush/internal/store/kv"
	"github.com/ethpush/ethpush/internal/store/registry"
	"github.com/ethpush/ethpush/internal/testkit"
)

// editRecord stops the server, and changes one of its webhooks' records. It returns the keys that they all had.
func (r *webhookRig) editRecord(key string, edit func(value []byte) []byte) (keys []string) {
	r.Stop()
	db := testkit.Must(registry.Open(filepath.Join(r.Config.DataDir, "registry"), kv.Options{}))
	defer db.Close()
	testkit.OK(r.t, db.Webhooks().Each(func(record registry.Record) error {
		if keys = append(keys, record.Key); record.Key != key {
			return nil
		}
		return db.Webhooks().Put(r.t.Context(), registry.Record{Key: key, Version: record.Version + 1, Value: edit(record.Value)})
	}))
	return keys
}

func TestAHalfMadeWebhookIsDroppedAndOneOfALaterReleaseRefused(t *testing.T) {
	t.Parallel()
	r := newWebhookRig(t, app.Config{})
	half, whole := r.hooks.Create(r.inbox.URL, allReceipts), r.hooks.Create(r.inbox.URL, allReceipts)
	r.editRecord(half.ID, func([]byte) []byte { return nil }) // as a crash between its two writes leaves it
	r.Restart()
	left := r.editRecord(whole.ID, func(value []byte) []byte { return append([]byte{2}, value[1:]...) })
	testkit.Equal(t, "the records", left, whole.ID, whole.ID+"-request")

	_, err := app.Start(t.Context(), r.Config)
	testkit.Contains(t, fmt.Sprint(err), "a webhook's record has version 2", "upgrade ethpush")
}
