package webhook

import (
	"crypto/rand"
	"encoding/base64"
	"errors"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"
)

const (
	secretPrefix = "whsec_"
	// overlap is how long a secret goes on signing after a rotation.
	overlap = 24 * time.Hour
	// maxSecrets is more than two, so that a rotation whose reply was lost can be made again.
	maxSecrets = 8
)

type secret struct {
	Key []byte
	// Until is when it stops signing, in Unix seconds. It is zero for the present one.
	Until uint64
}

func newSecret() secret {
	s := secret{Key: make([]byte, 32)}
	_, _ = rand.Read(s.Key) // never fails
	return s
}

func parseSecret(text string) (secret, error) {
	encoded, prefixed := strings.CutPrefix(text, secretPrefix)
	key, err := base64.StdEncoding.DecodeString(encoded)
	if !prefixed || err != nil || len(key) < 24 || len(key) > 64 {
		return secret{}, errors.New(`want "whsec_" and then 24 to 64 bytes in base64; leave it out to have one made`)
	}
	return secret{Key: key}, nil
}

func (s secret) text() string { return secretPrefix + base64.StdEncoding.EncodeToString(s.Key) }

func (s secret) expired(now time.Time) bool { return s.Until != 0 && uint64(now.Unix()) >= s.Until }

// rotated returns secrets with a new one first.
func rotated(secrets []secret, now time.Time) []secret {
	all := slices.Concat([]secret{newSecret()}, secrets[:min(len(secrets), maxSecrets-1)])
	all[1].Until = uint64(now.Add(overlap).Unix())
	return slices.DeleteFunc(all, func(s secret) bool { return s.expired(now) })
}

// sign sets the headers of Standard Webhooks.
func sign(h http.Header, secrets []secret, id string, body []byte, now time.Time) error {
	var signatures []string
	for _, s := range secrets {
		if s.expired(now) {
			continue
		}
		signer, err := standardwebhooks.NewWebhookRaw(s.Key)
		if err != nil {
			return err
		}
		signature, err := signer.Sign(id, now, body)
		if err != nil {
			return err
		}
		signatures = append(signatures, signature)
	}
	h.Set(standardwebhooks.HeaderWebhookID, id)
	h.Set(standardwebhooks.HeaderWebhookTimestamp, strconv.FormatInt(now.Unix(), 10))
	h.Set(standardwebhooks.HeaderWebhookSignature, strings.Join(signatures, " "))
	return nil
}
