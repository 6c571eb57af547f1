package access

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"os"
	"sync/atomic"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/ethpush/ethpush/internal/serve/quota"
)

// Keys are the API keys in a file. It is safe for concurrent use.
type Keys struct {
	path string
	byID atomic.Pointer[map[string]Key]
}

// Key is what the file says of one API key.
type Key struct {
	quota.Key
	// Manage says that the key may manage what its client keeps at the server.
	Manage bool
}

// KeyID returns a lasting name for a key that doesn't reveal it. Stored filters hold it. Keys are
// looked up by it, so the time that takes says nothing of how nearly a guess matches.
func KeyID(key string) string {
	digest := sha256.Sum256([]byte(key))
	return hex.EncodeToString(digest[:])
}

// LoadKeys reads a key file.
func LoadKeys(path string) (*Keys, error) {
	k := &Keys{path: path}
	return k, k.Reload()
}

// Reload reads the file again. If that fails, the old keys stay.
func (k *Keys) Reload() error {
	file, err := os.Open(k.path)
	if err != nil {
		return fmt.Errorf("cannot read --api-keys: %w", err)
	}
	defer file.Close()
	// Windows editors write a byte order mark, and some write UTF-16.
	text, err := io.ReadAll(transform.NewReader(file, unicode.BOMOverride(transform.Nop)))
	if err != nil {
		return fmt.Errorf("cannot read --api-keys: %w", err)
	}
	keys, err := parseKeys(string(text))
	if err != nil {
		return fmt.Errorf("%s, %w", k.path, err)
	}
	if len(keys) == 0 {
		return fmt.Errorf("%s has no keys; add one, such as the output of `openssl rand -hex 16`", k.path)
	}
	k.byID.Store(&keys)
	return nil
}

// Find returns the key with that ID, if it is in the file.
func (k *Keys) Find(id string) (key Key, ok bool) {
	key, ok = (*k.byID.Load())[id]
	return key, ok
}

// Clients returns each key's client, by the key's ID.
func (k *Keys) Clients() map[string]quota.Key {
	clients := map[string]quota.Key{}
	for id, key := range *k.byID.Load() {
		clients[id] = key.Key
	}
	return clients
}
