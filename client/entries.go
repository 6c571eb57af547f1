package client

import (
	"fmt"

	"github.com/ethereum/go-ethereum/common"

	"github.com/ethpush/ethpush/api"
)

// withLists returns values and named lists as one array of the wire. It is nil only if both are.
func withLists[T any](values []T, lists []string) []any {
	if values == nil && lists == nil {
		return nil
	}
	entries := make([]any, 0, len(values)+len(lists))
	for _, value := range values {
		entries = append(entries, value)
	}
	for _, name := range lists {
		entries = append(entries, api.ListPrefix+name)
	}
	return entries
}

// wireMatch is an object among a filter's addresses. Each field is nil, an address or a list.
type wireMatch struct {
	From  any `json:"from,omitempty"`
	To    any `json:"to,omitempty"`
	Topic any `json:"topic,omitempty"`
}

func (m Match) wire() (wireMatch, error) {
	var err error
	either := func(field string, address *common.Address, list string) any {
		switch {
		case address != nil && list != "":
			err = fmt.Errorf("an entry of the filter has both %[1]s and %[1]sList: use one of them", field)
		case address != nil:
			return *address
		case list != "":
			return api.ListPrefix + list
		}
		return nil
	}
	wire := wireMatch{either("From", m.From, m.FromList), either("To", m.To, m.ToList), either("Topic", m.Topic, m.TopicList)}
	return wire, err
}
