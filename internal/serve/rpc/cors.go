package rpc

import (
	"cmp"
	"net/http"
	"regexp"
	"strings"

	"github.com/ethpush/ethpush/api"
	"github.com/ethpush/ethpush/internal/streams"
)

func (s *Server) permitOrigin(w http.ResponseWriter, r *http.Request) bool {
	w.Header().Set("Vary", "Origin")
	origin := r.Header.Get("Origin")
	if origin == "" {
		return true
	}
	if !s.Origins.Permit(origin, r.Host) {
		return false
	}
	w.Header().Set("Access-Control-Allow-Origin", origin)
	return true
}

// plainOrigin has nothing that a shell or a pattern would read as more than text. A
// stranger chooses the origin, and the operator may paste what we suggest.
var plainOrigin = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9+.-]{0,31}://[A-Za-z0-9_.-]{1,253}(:[0-9]{1,5})?$`)

func deniedOrigin(origin string) *api.Error {
	if plainOrigin.MatchString(origin) {
		return denied("origin %q is not allowed; the operator can add it with --origin %[1]s", origin)
	}
	return denied("origin %s is not allowed; the operator can add it with --origin", streams.Quote(origin))
}

// writePreflight allows whichever headers are asked for, as geth does: the origin is what decides.
func writePreflight(w http.ResponseWriter, r *http.Request) {
	const requestHeaders = "Access-Control-Request-Headers"
	asked := strings.Join(r.Header.Values(requestHeaders), ", ")
	w.Header().Add("Vary", requestHeaders)
	w.Header().Set("Access-Control-Allow-Methods", "GET, POST")
	w.Header().Set("Access-Control-Allow-Headers", cmp.Or(asked, "Content-Type, Authorization, X-API-Key"))
	w.Header().Set("Access-Control-Max-Age", "600")
	w.WriteHeader(http.StatusNoContent)
}
