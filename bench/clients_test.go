package main

import (
	"fmt"
	"testing"
	"time"
)

func TestClientsTakeOnlyWhatIsDue(t *testing.T) {
	t.Parallel()
	notification := func(id, result string) string {
		return fmt.Sprintf(`{"params":{"subscription":%q,"result":%s}}`, id, result)
	}
	var (
		item        = notification("0x1", `{"blockHash":"0xb1","cumulativeGasUsed":"0x1"}`)
		marker      = notification("0x1", `{"progress":{"blockHash":"0xb1"}}`)
		staleMarker = notification("0x1", `{"progress":{"blockHash":"0xb0"}}`)
		quietMarker = notification("0x2", `{"progress":{"blockHash":"0xb1"}}`)
	)
	for name, c := range map[string]struct {
		age      time.Duration
		messages []string
		want     string
	}{
		"an item and its marker":    {0, []string{item, marker}, "done"},
		"no marker":                 {0, []string{item}, "waiting"},
		"the marker first":          {0, []string{marker, item}, "refused"},
		"an item twice":             {0, []string{item, item}, "refused"},
		"another block's marker":    {0, []string{item, staleMarker}, "refused"},
		"an early quiet marker":     {0, []string{item, marker, quietMarker}, "refused"},
		"only a quiet marker, late": {time.Hour, []string{item, quietMarker}, "waiting"},
	} {
		s := &subscriber{since: time.Now().Add(-c.age), items: 1, matched: map[string]bool{}}
		all := &clients{markers: true, interval: time.Minute, block: []byte("0xb1"), waiting: 1, done: make(chan struct{})}
		got := "waiting"
		for _, message := range c.messages {
			if !all.take(s, []byte(message)) {
				got = "refused"
				break
			} else if all.waiting == 0 {
				got = "done"
			}
		}
		if got != c.want {
			t.Errorf("%s: %s; want %s", name, got, c.want)
		}
	}
}
