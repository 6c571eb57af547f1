package upstream

import (
	"bytes"
	"encoding/json"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/ethpush/ethpush/api"
)

const (
	redacted = "[redacted]"
	// Shorter pieces, such as "v3" or "base", are ordinary words of error
	// messages. They are hidden only along with their neighbours in the URL.
	minErrorSecret = 6
	// A result is changed only for a piece too long to be there by chance.
	minResultSecret = 16
)

var jwtPattern = regexp.MustCompile(jwtHeader + `\.[\w-]+\.[\w-]+`)

// secrets are all the pieces of the URLs and headers that might be keys, longest first.
type secrets struct{ pieces []string }

func findSecrets(endpoints []*endpoint, headers http.Header) *secrets {
	var found []string
	for _, values := range headers {
		for _, value := range values {
			_, token, _ := strings.Cut(value, " ")
			found = append(found, value, token)
		}
	}
	for _, e := range endpoints {
		if e.url == nil {
			continue
		}
		for _, path := range []string{e.url.Path, e.url.EscapedPath()} {
			found = append(append(found, path), strings.Split(path, "/")...)
		}
		for pair := range strings.SplitSeq(e.url.RawQuery, "&") {
			_, value, _ := strings.Cut(pair, "=")
			plain, _ := url.QueryUnescape(value) // if it is malformed, value stands for it
			found = append(found, pair, value, plain)
		}
		if e.user != nil {
			password, _ := e.user.Password()
			found = append(found, e.user.String(), e.user.Username(), password, e.basicToken())
		}
	}
	s := &secrets{}
	for _, piece := range found {
		if len(piece) >= minErrorSecret {
			quoted, _ := json.Marshal(piece) // strings always marshal
			s.pieces = append(s.pieces, piece, string(quoted[1:len(quoted)-1]), strings.ReplaceAll(piece, "/", `\/`))
		}
	}
	slices.Sort(s.pieces)
	s.pieces = slices.Compact(s.pieces)
	slices.SortStableFunc(s.pieces, func(a, b string) int { return len(b) - len(a) })
	return s
}

func (s *secrets) hide(text string) string {
	for _, piece := range s.pieces {
		text = strings.ReplaceAll(text, piece, redacted)
	}
	return jwtPattern.ReplaceAllLiteralString(text, redacted)
}

// hideInError returns a node's error, changed only if it echoes a secret.
func (s *secrets) hideInError(e *api.Error) *api.Error {
	clean := &api.Error{Code: e.Code, Message: s.hide(e.Message)}
	if data := []byte(s.hide(string(e.Data))); json.Valid(data) {
		clean.Data = data
	}
	return clean
}

// hideInResult returns a node's result, changed only if it echoes a secret.
func (s *secrets) hideInResult(result json.RawMessage) json.RawMessage {
	for _, piece := range s.pieces {
		// An address in a URL, such as where refunds go, is chain data too.
		if len(piece) >= minResultSecret && !strings.HasPrefix(piece, "0x") && bytes.Contains(result, []byte(piece)) {
			result = bytes.ReplaceAll(result, []byte(piece), []byte(redacted))
			if !json.Valid(result) {
				return json.RawMessage(`"` + redacted + `"`)
			}
		}
	}
	return result
}
