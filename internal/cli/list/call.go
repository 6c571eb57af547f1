package list

import (
	"context"
	"errors"
	"net/url"
	"strings"
	"time"

	"github.com/ethpush/ethpush/api"
	"github.com/ethpush/ethpush/internal/retry"
)

// The pauses come to about 13 s: long enough for a short outage, and short enough to wait for.
const (
	maxRetries   = 7
	firstPause   = 100 * time.Millisecond
	longestPause = 10 * time.Second
)

var errInterrupted = errors.New("interrupted")

// Call is call for the other commands that manage what the server at url keeps.
func Call(ctx context.Context, url string, try func() error) error {
	return Command{URL: url}.call(ctx, try)
}

// call runs try, and again if its failure may pass. Its error is for a person.
func (c Command) call(ctx context.Context, try func() error) error {
	pauses := retry.NewBackoff(firstPause, longestPause)
	for {
		err := try()
		switch {
		case err == nil:
			return nil
		case mayPass(err) && pauses.Pauses() < maxRetries && pauses.Wait(ctx) == nil:
			continue
		case ctx.Err() != nil:
			return errInterrupted
		}
		return errors.New(c.withoutKey(err.Error()) + advice(err))
	}
}

// mayPass tells the rate from the other limits by its flag, as they all have one code.
func mayPass(err error) bool {
	return code(err) == api.CodeInternal || strings.Contains(err.Error(), "--max-client-rate")
}

func code(err error) int {
	if rpc, ok := errors.AsType[*api.Error](err); ok {
		return rpc.Code
	}
	return 0
}

func advice(err error) string {
	switch code(err) {
	case api.CodeMethodNotFound:
		return "; check that --url is an ethpush server, and that its API key has `manage`"
	case 0:
		return "; check --url, and that ethpush is running there"
	}
	return ""
}

// withoutKey is for the other web servers that a wrong URL may reach, whose refusals repeat the path.
func (c Command) withoutKey(message string) string {
	u, err := url.Parse(c.URL)
	if err != nil {
		return message
	}
	for _, secret := range []string{strings.TrimRight(u.Path, "/"), u.RawQuery} {
		if secret != "" {
			message = strings.ReplaceAll(message, secret, "…")
		}
	}
	return message
}
