package webhook

import (
	"encoding/json"
	"fmt"
	"time"

	"github.com/ethpush/ethpush/api"
	"github.com/ethpush/ethpush/internal/deliver"
	"github.com/ethpush/ethpush/internal/deliver/walk"
)

// The bounds on a message, unless it has only one item.
const (
	maxItems = 1000
	maxBytes = 1 << 20
	// envelopeBytes is room for what it has around its items.
	envelopeBytes = 512
)

func newMessage(body []byte, to place) message {
	return message{ID: "msg_" + deliver.NewID().String()[len("0x"):], Size: uint64(len(body)), To: to}
}

// itemsBody returns the body that brings a receiver results, and so to where w stands.
func itemsBody(id string, w *walk.Walker, results []walk.Result) []byte {
	return closeBody(walk.AppendResults(openBody(w.Stream.Name, id), results), w.Cursor())
}

// errorBody returns the last body of a webhook that can't go on from a cursor.
func errorBody(id, cursor string, cause *api.Error) []byte {
	encoded, _ := json.Marshal(cause) // its data is our own
	return closeBody(append(append(openBody("error", id), `[],"error":`...), encoded...), cursor)
}

func openBody(kind, id string) []byte {
	return fmt.Appendf(nil, `{"type":%q,"timestamp":%q,"data":{"webhook":%q,"items":`, kind, time.Now().UTC().Format(time.RFC3339), id)
}

func closeBody(body []byte, cursor string) []byte { return fmt.Appendf(body, `,"cursor":%q}}`, cursor) }
