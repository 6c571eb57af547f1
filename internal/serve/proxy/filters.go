package proxy

import (
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"sync"

	"github.com/ethpush/ethpush/internal/deliver/poll"
	"github.com/ethpush/ethpush/internal/store/registry"
	"github.com/ethpush/ethpush/internal/upstream"
)

// On a server with API keys, the ID of a node's filter starts with a signature of
// the rest and of its owner. So no other key can use it, however the node lets
// its IDs be spelled or guessed, and no table of owners is needed.
const signatureDigits = 16

// maxIDLength is far more than any node's filter IDs take.
const maxIDLength = 1024

// newFilter passes on a call that makes a filter at the node.
func (p *Proxy) newFilter(ctx context.Context, c Call) ([]byte, error) {
	if c.Owner == "" {
		return p.forward(ctx, c)
	}
	secret, err := p.secret.load(ctx)
	if err != nil {
		return nil, err
	}
	result, err := p.forward(ctx, c)
	var id string
	if err != nil || json.Unmarshal(result, &id) != nil || id == "" { // no call can name an ID that isn't a string
		return result, err
	}
	return json.Marshal(signID(secret, c.Owner, id))
}

// UseFilter passes on a call that names the node's filter id, if the caller's key made that.
func (p *Proxy) UseFilter(ctx context.Context, c Call, id string) ([]byte, error) {
	if len(id) > maxIDLength {
		return nil, upstream.ErrNoFilter
	}
	if c.Owner != "" {
		secret, err := p.secret.load(ctx)
		if err != nil {
			return nil, err
		}
		prefix, digits := splitID(id)
		unsigned := prefix + digits[min(signatureDigits, len(digits)):]
		if !hmac.Equal([]byte(id), []byte(signID(secret, c.Owner, unsigned))) {
			return nil, upstream.ErrNoFilter
		}
		id = unsigned
	}
	c.Params, _ = json.Marshal([]string{id}) // strings always marshal
	return p.forward(ctx, c)
}

func signID(secret []byte, owner, id string) string {
	mac := hmac.New(sha256.New, secret)
	mac.Write([]byte(owner + " " + id))
	signature := mac.Sum(nil)[:signatureDigits/2]
	signature[0] |= 0x80 // some clients strip leading zeros
	prefix, digits := splitID(id)
	return prefix + hex.EncodeToString(signature) + digits
}

func splitID(id string) (prefix, digits string) {
	digits = strings.TrimPrefix(id, "0x")
	return id[:len(id)-len(digits)], digits
}

// filterSecret is what IDs are signed with. It can't come from the owner's key, or a client could
// sign any ID for itself. It is stored among the HTTP filters, so it outlives a restart and a cluster shares it.
type filterSecret struct {
	store    poll.Store
	creating sync.Mutex
}

// secretRecord is no filter's ID, so no call can name it and no sweep removes it.
const secretRecord = "secret"

// load makes the secret on first use. It is read each time, so that servers agree on it even after NATS has lost it.
func (s *filterSecret) load(ctx context.Context) ([]byte, error) {
	secret, _, err := s.store.State(ctx, secretRecord)
	if errors.Is(err, registry.ErrNotFound) {
		secret, err = s.create(ctx)
	}
	if err != nil {
		return nil, fmt.Errorf("loading the secret that signs filter IDs: %w", err)
	}
	return secret, nil
}

func (s *filterSecret) create(ctx context.Context) ([]byte, error) {
	s.creating.Lock()
	defer s.creating.Unlock()
	secret, _, err := s.store.State(ctx, secretRecord)
	if errors.Is(err, registry.ErrNotFound) {
		secret = []byte(rand.Text())
		err = s.store.Create(ctx, secretRecord, nil, secret)
	}
	return secret, err
}
