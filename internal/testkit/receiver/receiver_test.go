package receiver_test

import (
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/ethpush/ethpush/internal/testkit"
	"github.com/ethpush/ethpush/internal/testkit/receiver"
)

// try is one POST of a sender's.
type try struct {
	id, body string
	forged   bool
	fault    receiver.Fault
}

func (try try) send(t *testing.T, r *receiver.Receiver) {
	now, signed := time.Now(), try.body
	if try.forged {
		signed += " "
	}
	req := testkit.Must(http.NewRequestWithContext(testkit.Context(t), http.MethodPost, r.URL, strings.NewReader(try.body)))
	req.Header.Set("webhook-id", try.id)
	req.Header.Set("webhook-timestamp", strconv.FormatInt(now.Unix(), 10))
	req.Header.Set("webhook-signature", testkit.Must(testkit.Must(standardwebhooks.NewWebhook(r.Secret)).Sign(try.id, now, []byte(signed))))
	r.FailNext(try.fault)
	if reply, err := http.DefaultClient.Do(req); err == nil { // a fault may hang up
		reply.Body.Close()
	}
}

// body has a marker for each of some block numbers.
func body(stream testkit.Stream, numbers ...uint64) string {
	var items []string
	for _, n := range numbers {
		items = append(items, fmt.Sprintf(`{"progress":{"blockNumber":"%#x","blockHash":"0x%064x"},"cursor":"opaque"}`, n, n))
	}
	return fmt.Sprintf(`{"type":%q,"data":{"items":[%s]}}`, stream, strings.Join(items, ","))
}

func TestAReceiverTakesEachIDOnceAndFindsFaultWithASender(t *testing.T) {
	one, two := try{id: "a", body: body(testkit.Logs, 1)}, try{id: "b", body: body(testkit.Logs, 2)}
	failing := func(fault receiver.Fault) try { return try{id: one.id, body: one.body, fault: fault} }
	for name, test := range map[string]struct {
		tries  []try
		blocks []uint64
		counts receiver.Counts
		err    string
	}{
		"a repeat":               {[]try{one, one, two}, []uint64{1, 2}, receiver.Counts{Messages: 2, Repeats: 1}, ""},
		"a late repeat":          {[]try{one, two, one}, []uint64{1, 2}, receiver.Counts{Messages: 2, Repeats: 1, Late: 1}, ""},
		"a repeat with a new ID": {[]try{one, {id: "b", body: one.body}}, []uint64{1, 1}, receiver.Counts{Messages: 2}, ""}, // for Once to find
		"refused":                {[]try{failing(receiver.Refuse), one}, []uint64{1}, receiver.Counts{Messages: 1, Faults: 1}, ""},
		"taken and refused":      {[]try{failing(receiver.TakeAndRefuse), one}, []uint64{1}, receiver.Counts{Messages: 1, Repeats: 1, Faults: 1}, ""},
		"taken and hung up on":   {[]try{failing(receiver.TakeAndHangUp), one}, []uint64{1}, receiver.Counts{Messages: 1, Repeats: 1, Faults: 1}, ""},

		"another body":   {[]try{one, {id: one.id, body: two.body}}, []uint64{1}, receiver.Counts{Messages: 1}, "another body"},
		"skipped":        {[]try{failing(receiver.Refuse), two}, nil, receiver.Counts{Faults: 1}, "before the last one had a 2xx"},
		"forged":         {[]try{{id: "a", body: one.body, forged: true}}, nil, receiver.Counts{}, "not signed"},
		"no items":       {[]try{{id: "a", body: body(testkit.Logs)}}, nil, receiver.Counts{Messages: 1}, testkit.ErrMalformed.Error()},
		"too many items": {[]try{{id: "a", body: body(testkit.Logs, make([]uint64, 1001)...)}}, nil, receiver.Counts{Messages: 1}, testkit.ErrMalformed.Error()},
		"another stream": {[]try{{id: "a", body: body(testkit.Updates, 1)}}, nil, receiver.Counts{Messages: 1}, testkit.ErrMalformed.Error()},
		"an error":       {[]try{{id: "a", body: `{"type":"error","data":{"error":{"code":4444}}}`}}, nil, receiver.Counts{Messages: 1}, "4444"},
	} {
		t.Run(name, func(t *testing.T) {
			var blocks []uint64
			var failure error
			r := receiver.Start(t, testkit.Logs, func(items []testkit.Item, err error) {
				for _, it := range items {
					blocks = append(blocks, it.Number)
				}
				if err != nil {
					failure = err
				}
			})
			for _, try := range test.tries {
				try.send(t, r)
			}
			testkit.Equal(t, "the counts", []receiver.Counts{r.Counts()}, test.counts)
			testkit.Equal(t, "the blocks", blocks, test.blocks...)
			if test.err == "" {
				testkit.OK(t, failure)
			} else {
				testkit.Contains(t, fmt.Sprint(failure), test.err)
			}
		})
	}
}
