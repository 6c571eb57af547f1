package web_test

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/ethpush/ethpush/web"
)

func TestHandler(t *testing.T) {
	handler := web.Handler(web.Options{DemoWallets: []web.Wallet{{Name: `"><script>alert(1)</script>`}}})
	get := func(path, etag string) *httptest.ResponseRecorder {
		request, reply := httptest.NewRequest(http.MethodGet, path, nil), httptest.NewRecorder()
		request.Header.Set("If-None-Match", etag)
		handler.ServeHTTP(reply, request)
		return reply
	}
	for path, contentType := range map[string]string{"/": "text/html", "/key/": "text/html", "/assets/main.js": "text/javascript", "/assets/page.css": "text/css"} {
		reply := get(path, "")
		if header := reply.Header(); reply.Code != http.StatusOK || !strings.HasPrefix(header.Get("Content-Type"), contentType) || header.Get("Content-Security-Policy") == "" {
			t.Errorf("%s: status %d, header %v", path, reply.Code, header)
		}
		if again := get(path, reply.Header().Get("ETag")); again.Code != http.StatusNotModified {
			t.Errorf("%s: status %d for an unchanged file", path, again.Code)
		}
	}
	for _, path := range []string{"/assets/", "/assets/none.js", "/assets/../index.html"} {
		if reply := get(path, ""); reply.Code != http.StatusNotFound {
			t.Errorf("%s: status %d", path, reply.Code)
		}
	}
	if page := get("/", "").Body.String(); strings.Contains(page, "<script>alert") || !strings.Contains(page, "alert(1)") {
		t.Errorf("a wallet's name did not stay text:\n%s", page)
	}
}
