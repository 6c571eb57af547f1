package upstream

import (
	"bytes"
	"cmp"
	"encoding/json"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/ethpush/ethpush/api"
)

const (
	redacted = "[redacted]"
	// A shorter piece, such as "v3" or "base", is a secret only if its place says so, as a password's does.
	minUnnamedSecret = 6
	// A piece this long is nowhere by chance. A shorter one is hidden only where it stands alone, and never in a result.
	longSecret = 16
)

var (
	jwtPattern = regexp.MustCompile(jwtHeader + `\.[\w-]+\.[\w-]+`)
	// secretName matches the names of headers and query parameters whose values are secrets, whatever they look like.
	secretName = regexp.MustCompile(`(?i)(key|token|secret|pass|password|pwd|auth|authorization|cookie|sig|signature)$`)
	// plainWords matches up to three words or numbers, such as "execution", "eth-mainnet-v2" or "application/json".
	plainWords = regexp.MustCompile(`^(?:(?:[A-Za-z][a-z]{0,13}|[a-z]?[0-9]{1,10})(?:[-_./ ]|$)){1,3}$`)
	// unpronounceable tells most short keys of random letters from words.
	unpronounceable = regexp.MustCompile(`[b-df-hj-np-tv-xz]{5}`)
	// aboutKeys matches a text in which even a plain word may be a key.
	aboutKeys = regexp.MustCompile(`(?i)key|token|secret|password|credential|unauthori[sz]ed|authenticat|forbidden`)
	// escapeEnd matches a text that ends in one of URLs' or JSON's escapes, whose letters are no part of a word.
	escapeEnd     = regexp.MustCompile(`(%[[:xdigit:]]{2}|\\[nrt]|\\u[[:xdigit:]]{4})$`)
	wordCharacter = regexp.MustCompile(`\w`)
)

// secrecy says where a piece is hidden. Each level includes those before it.
type secrecy int

const (
	inErrorsAboutKeys secrecy = iota // plain words, which nodes' messages have too
	inErrors                         // a stretch of a URL, which only an echo has
	inResults                        // a key
)

// piece is a part of a URL or a header, in one spelling.
type piece struct {
	text    string
	secrecy secrecy
}

// secrets are all the pieces of the URLs and headers that might be keys, longest first.
type secrets struct{ pieces []piece }

func findSecrets(endpoints []*endpoint, headers http.Header) *secrets {
	s := &secrets{}
	for name, values := range headers {
		for _, value := range values {
			s.addValue(name, value)
			s.addValue(name, value[strings.LastIndex(value, " ")+1:]) // without a scheme, such as Bearer
			for field := range strings.SplitSeq(value, ";") {         // as in a cookie
				name, value, _ := strings.Cut(field, "=")
				s.addValue(name, strings.Trim(value, "="))
			}
		}
	}
	for _, e := range endpoints {
		if e.url != nil {
			s.addURL(e.url)
		}
		if e.user != nil {
			password, _ := e.user.Password()
			s.addValue("", e.user.Username())
			s.add(inResults, cmp.Or(password, e.user.Username()), e.user.String(), e.basicToken())
		}
	}
	slices.SortFunc(s.pieces, func(a, b piece) int {
		return cmp.Or(len(b.text)-len(a.text), strings.Compare(a.text, b.text), int(b.secrecy-a.secrecy))
	})
	s.pieces = slices.CompactFunc(s.pieces, func(a, b piece) bool { return a.text == b.text })
	return s
}

func (s *secrets) addURL(u *url.URL) {
	for _, path := range []string{u.Path, u.EscapedPath()} {
		if len(path) > minUnnamedSecret {
			s.add(inErrors, path, u.Host+path)
		}
		for segment := range strings.SplitSeq(path, "/") {
			s.addValue("", segment)
		}
	}
	for pair := range strings.SplitSeq(u.RawQuery, "&") {
		name, value, named := strings.Cut(pair, "=")
		if !named {
			name, value = "", pair
		} else if len(value) >= minUnnamedSecret {
			s.add(inErrors, pair)
		}
		plain, _ := url.QueryUnescape(value) // if it is malformed, value stands for it
		s.addValue(name, value)
		s.addValue(name, plain)
	}
}

// addValue judges a value by its name, if it has one, and then by its looks.
func (s *secrets) addValue(name, value string) {
	switch {
	case secretName.MatchString(name):
		s.add(inResults, value)
	case len(value) < minUnnamedSecret:
	case plainWords.MatchString(value) && !unpronounceable.MatchString(value) && !aboutKeys.MatchString(value):
		s.add(inErrorsAboutKeys, value)
	default:
		s.add(inResults, value)
	}
}

func (s *secrets) add(level secrecy, texts ...string) {
	for _, text := range texts {
		if text == "" {
			continue
		}
		quoted, _ := json.Marshal(text) // strings always marshal
		for _, spelling := range []string{text, string(quoted[1 : len(quoted)-1]), strings.ReplaceAll(text, "/", `\/`)} {
			s.pieces = append(s.pieces, piece{spelling, level})
		}
	}
}

// hide returns the text of an error, changed only if it echoes a secret.
func (s *secrets) hide(text string) string {
	// A contract's reason may speak of tokens or keys, but not of ours. It may be long too, so the search for those words comes last.
	whole, reverted := text, strings.Contains(text, "revert")
	hideWords := sync.OnceValue(func() bool { return !reverted && aboutKeys.MatchString(whole) })
	for _, p := range s.pieces {
		if strings.Contains(text, p.text) && (p.secrecy > inErrorsAboutKeys || hideWords()) {
			text = p.hideIn(text)
		}
	}
	return jwtPattern.ReplaceAllLiteralString(text, redacted)
}

func (p piece) hideIn(text string) string {
	var hidden strings.Builder
	for {
		before, after, found := strings.Cut(text, p.text)
		if hidden.WriteString(before); !found {
			return hidden.String()
		}
		if len(p.text) >= longSecret || p.standsAlone(hidden.String(), after) {
			hidden.WriteString(redacted)
		} else {
			hidden.WriteString(p.text)
		}
		text = after
	}
}

// standsAlone reports whether the piece, between these texts, is no part of a longer word or of a URL's host.
func (p piece) standsAlone(before, after string) bool {
	tail := func(n int) string { return before[max(0, len(before)-n):] }
	if tail(1) == "/" && p.text[0] == '/' || wordCharacter.MatchString(after[:min(1, len(after))]) {
		return false
	}
	return !wordCharacter.MatchString(tail(1)) || escapeEnd.MatchString(tail(len(`\u0000`)))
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
	for _, p := range s.pieces {
		// An address in a URL, such as where refunds go, is chain data too.
		if p.secrecy == inResults && len(p.text) >= longSecret && !strings.HasPrefix(p.text, "0x") && bytes.Contains(result, []byte(p.text)) {
			result = bytes.ReplaceAll(result, []byte(p.text), []byte(redacted))
			if !json.Valid(result) {
				return json.RawMessage(`"` + redacted + `"`)
			}
		}
	}
	return result
}
