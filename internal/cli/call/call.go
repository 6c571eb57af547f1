// Package call retries a command's call to a server, and words its failure for a person.
package call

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

// ErrInterrupted is the error of a command whose context has ended.
var ErrInterrupted = errors.New("interrupted")

// Retry runs try, which calls the server at serverURL, and again if its failure may pass.
func Retry(ctx context.Context, serverURL string, try func() error) error {
	pauses := retry.NewBackoff(firstPause, longestPause)
	for {
		err := try()
		switch {
		case err == nil:
			return nil
		case mayPass(err) && pauses.Pauses() < maxRetries && pauses.Wait(ctx) == nil:
			continue
		case ctx.Err() != nil:
			return ErrInterrupted
		}
		return errors.New(withoutKey(err.Error(), serverURL) + advice(err))
	}
}

// mayPass tells the rate from the other limits by its flag, as they all have one code.
func mayPass(err error) bool {
	return Code(err) == api.CodeInternal || strings.Contains(err.Error(), "--max-client-rate")
}

// Code returns the JSON-RPC code of a server's refusal, or zero for any other error.
func Code(err error) int {
	if rpc, ok := errors.AsType[*api.Error](err); ok {
		return rpc.Code
	}
	return 0
}

func advice(err error) string {
	switch Code(err) {
	case api.CodeMethodNotFound:
		return "; check that --url is an ethpush server, and that its API key has `manage`"
	case 0:
		return "; check --url, and that ethpush is running there"
	}
	return ""
}

// withoutKey is for the other web servers that a wrong URL may reach, whose refusals repeat the path.
func withoutKey(message, serverURL string) string {
	u, err := url.Parse(serverURL)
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
