package list

import (
	"errors"
	"strings"

	"github.com/ethereum/go-ethereum/common"

	"github.com/ethpush/ethpush/api"
	"github.com/ethpush/ethpush/internal/streams"
)

// ParseName reads a list's name, with or without the prefix that it has in a filter.
// Its errors don't quote the text, which may be a URL with a key.
func ParseName(text string) (string, error) {
	name := strings.TrimPrefix(text, api.ListPrefix)
	switch {
	case strings.Contains(text, "://"):
		return "", errors.New("a URL goes after --url")
	case common.IsHexAddress(text): // it would make a list of that name, and be left out of it
		return "", errors.New("give the list's name before the addresses; if that is its name, write " + api.ListPrefix + " before it")
	case !streams.IsListName(name):
		return "", errors.New("a list's name is " + streams.ListNameRule)
	}
	return name, nil
}
