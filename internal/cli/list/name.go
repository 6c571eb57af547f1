package list

import (
	"errors"
	"regexp"
	"strings"

	"github.com/ethereum/go-ethereum/common"

	"github.com/ethpush/ethpush/api"
)

var validName = regexp.MustCompile(`^[a-z0-9._-]{1,64}$`)

// ParseName reads a list's name, with or without the prefix that it has in a filter.
// Its errors don't quote the text, which may be a URL with a key.
func ParseName(text string) (string, error) {
	name := strings.TrimPrefix(text, api.ListPrefix)
	switch {
	case strings.Contains(text, "://"):
		return "", errors.New("a URL goes after --url")
	case common.IsHexAddress(text): // it would make a list of that name, and be left out of it
		return "", errors.New("give the list's name before the addresses; if that is its name, write " + api.ListPrefix + " before it")
	case !validName.MatchString(name):
		return "", errors.New("a list's name is 1 to 64 of a-z, 0-9, '.', '_' and '-'")
	}
	return name, nil
}
