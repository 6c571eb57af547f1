// Package web serves the live page. The page is plain files, embedded as they
// are written, and reaches the server only as any other client would.
package web

import (
	"bytes"
	"crypto/sha256"
	"embed"
	"encoding/json"
	"fmt"
	"html/template"
	"net/http"
	"path"
	"strings"
	"time"

	"github.com/ethereum/go-ethereum/common"

	"github.com/ethpush/ethpush/sdk/js/src/core"
)

//go:embed index.html assets/*.js assets/*.css assets/*.svg
var files embed.FS

// policy allows the page its own files and its own server. Trusted Types make
// it an error to turn any string into markup.
const policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

// contentTypes are fixed here because the host's MIME table can be wrong about
// JavaScript, and browsers then refuse the modules.
var contentTypes = map[string]string{
	".js":  "text/javascript; charset=utf-8",
	".css": "text/css; charset=utf-8",
	".svg": "image/svg+xml",
}

// Options adapt the page to a server.
type Options struct {
	// DemoWallets are offered to pick from. The first is watched by default.
	DemoWallets []Wallet `json:"wallets"`
	// Names label other addresses, such as the demo's contracts.
	Names map[common.Address]string `json:"names"`
}

// Wallet is an address with a name.
type Wallet struct {
	Name    string         `json:"name"`
	Address common.Address `json:"address"`
}

// Handler serves the page's files under /assets/, and the page at any other
// path. The page takes that path for its API key.
func Handler(opts Options) http.Handler {
	config, _ := json.Marshal(opts) // names and addresses always marshal
	var page bytes.Buffer
	if err := template.Must(template.ParseFS(files, "index.html")).Execute(&page, string(config)); err != nil {
		panic(err) // the template is part of the program
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, contentType := page.Bytes(), "text/html; charset=utf-8"
		if strings.HasPrefix(r.URL.Path, "/assets/") {
			var err error
			if body, err = readAsset(r.URL.Path); err != nil {
				http.NotFound(w, r)
				return
			}
			contentType = contentTypes[path.Ext(r.URL.Path)]
		}
		header := w.Header()
		header.Set("Content-Type", contentType)
		header.Set("Content-Security-Policy", policy)
		header.Set("X-Content-Type-Options", "nosniff")
		header.Set("Referrer-Policy", "no-referrer") // the path may hold an API key
		header.Set("Cache-Control", "no-cache")
		header.Set("ETag", fmt.Sprintf(`"%x"`, sha256.Sum256(body)))
		http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(body))
	})
}

// readAsset reads one of the page's files, or one of the client that the page shares with the npm package.
func readAsset(urlPath string) ([]byte, error) {
	if name, ok := strings.CutPrefix(urlPath, "/assets/core/"); ok {
		return core.Files.ReadFile(name)
	}
	return files.ReadFile(urlPath[1:])
}
