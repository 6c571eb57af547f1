package proxy

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/ethpush/ethpush/internal/deliver/fanout"
	"github.com/ethpush/ethpush/internal/deliver/walk"
	"github.com/ethpush/ethpush/internal/serve/quota"
	"github.com/ethpush/ethpush/internal/testkit"
)

// countingSink counts what it is sent.
type countingSink struct {
	fanout.Sink
	stalled               bool
	writes, notifications int
}

func (s *countingSink) Ready() bool { return !s.stalled }

func (s *countingSink) Send(to []fanout.Recipient, _ []walk.Result) {
	s.writes, s.notifications = s.writes+1, s.notifications+len(to)
}

func listen(ls *listeners, sink *countingSink, subscriptions int) *countingSink {
	client := new(quota.Client)
	for range subscriptions {
		_, begin := ls.add(client, sink)
		begin()
	}
	return sink
}

func TestAClientWithManyListenersFallsBehindAlone(t *testing.T) {
	const many, items = 100_000, 3
	ls := newListeners(false)
	crowd, bystander, stalled := listen(ls, &countingSink{}, many), listen(ls, &countingSink{}, 1), listen(ls, &countingSink{stalled: true}, 1)
	for i := range items {
		ls.append(fmt.Append(nil, i))
		if ls.round(); bystander.notifications != i+1 || crowd.writes > (i+1)*turnWrites {
			t.Fatalf("the bystander has %d of %d, after %d writes to the crowd", bystander.notifications, i+1, crowd.writes)
		}
	}
	for ls.round() {
	}
	testkit.Equal(t, "notifications", []int{crowd.notifications, bystander.notifications, stalled.notifications}, many*items, items, 0)
	if crowd.writes > many+items*turnWrites {
		t.Errorf("catching up took %d writes", crowd.writes)
	}
}

func TestWhatIsKeptForAListenerThatIsBehindIsBounded(t *testing.T) {
	ls, large := newListeners(false), json.RawMessage(strings.Repeat("1", 1<<20))
	sink := listen(ls, &countingSink{}, 1)
	for range 100 {
		ls.append(large)
	}
	for ls.round() {
	}
	testkit.Equal(t, "writes", []int{sink.writes}, recentBytes/len(large)+1)
}
