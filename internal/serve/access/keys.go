package access

import (
	"crypto/sha256"
	"crypto/subtle"
	"encoding/hex"
	"fmt"
	"io"
	"os"
	"regexp"
	"strings"
	"sync/atomic"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Keys are the API keys in a file. It is safe for concurrent use.
type Keys struct {
	path    string
	digests atomic.Pointer[[][sha256.Size]byte]
}

// A key must fit in a URL's path as it is, and be too long to guess.
var wellFormedKey = regexp.MustCompile(`^[A-Za-z0-9_-]{16,256}$`)

// LoadKeys reads a file that has one key on each line, and comments after #.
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
	var digests [][sha256.Size]byte
	for i, line := range strings.Split(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(text)), "\n") {
		key, _, _ := strings.Cut(line, "#")
		if key = strings.TrimSpace(key); key == "" {
			continue
		}
		if !wellFormedKey.MatchString(key) { // the line may be a secret, so it isn't quoted
			return fmt.Errorf("%s, line %d: want one key of 16 to 256 letters, digits, - and _; put any remark after a #", k.path, i+1)
		}
		digests = append(digests, sha256.Sum256([]byte(key)))
	}
	if len(digests) == 0 {
		return fmt.Errorf("%s has no keys; add one, such as the output of `openssl rand -hex 16`", k.path)
	}
	k.digests.Store(&digests)
	return nil
}

// Identify returns a lasting name for key that doesn't reveal it, and whether it is one of the keys.
func (k *Keys) Identify(key string) (name string, ok bool) {
	digest := sha256.Sum256([]byte(key))
	name = hex.EncodeToString(digest[:])
	return name, k.Has(name)
}

// Has reports whether a name from Identify is still a key's. It takes the same
// time whichever key matches, and however nearly.
func (k *Keys) Has(name string) bool {
	digest, _ := hex.DecodeString(name) // anything else matches no key
	found := 0
	for _, known := range *k.digests.Load() {
		found |= subtle.ConstantTimeCompare(known[:], digest)
	}
	return found == 1
}
