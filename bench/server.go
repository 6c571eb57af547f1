package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/ethpush/ethpush/api"
)

// server is a running ethpush.
type server struct {
	*process
	// origin is the scheme and the address, as in http://127.0.0.1:8645.
	origin, admin string
}

func freeAddr() string {
	l := must(net.Listen("tcp", "127.0.0.1:0"))
	defer l.Close()
	return l.Addr().String()
}

func (b *bench) newDir() string { return must(os.MkdirTemp(b.dir, "")) }

// serve starts ethpush on a journal, and waits until it is ready.
func (b *bench) serve(upstream, dataDir string, flags ...string) *server {
	s := b.launch(upstream, dataDir, flags...)
	await("ethpush to be ready", s.isReady)
	return s
}

func (b *bench) launch(upstream, dataDir string, flags ...string) *server {
	addr := freeAddr()
	s := &server{origin: "http://" + addr, admin: freeAddr()}
	if slices.Contains(flags, "--tls-cert") {
		s.origin = "https://" + addr
	}
	flags = append(flags, "--upstream", upstream, "--data-dir", dataDir, "--listen", addr, "--log-level", "error")
	if b.profile != "" {
		flags = append(flags, "--admin", s.admin)
	}
	s.process = start(b.ethpush, append([]string{"serve"}, flags...)...)
	return s
}

func (s *server) isReady() bool {
	response, err := web.Get(s.origin + "/readyz")
	return err == nil && response.Body.Close() == nil && response.StatusCode == http.StatusOK
}

func (s *server) url() string { return "ws" + strings.TrimPrefix(s.origin, "http") }

var web = &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 64, TLSClientConfig: trusting()}, Timeout: timeout}

func readAll(response *http.Response, err error) []byte {
	check(err)
	defer response.Body.Close()
	return must(io.ReadAll(response.Body))
}

func (s *server) post(body []byte) []byte {
	return readAll(web.Post(s.origin, "application/json", bytes.NewReader(body)))
}

func call[T any](s *server, method string, params ...any) T {
	var reply struct{ Result *T }
	raw := s.post(request(method, params...))
	if check(json.Unmarshal(raw, &reply)); reply.Result == nil {
		panic(fmt.Sprintf("%s: %.300s", method, raw))
	}
	return *reply.Result
}

func (s *server) status() api.Status { return call[api.Status](s, "ethpush_status") }

// profileDuring saves profiles of the server as series runs, if that was asked for.
func (b *bench) profileDuring(s *server, name string, series func()) {
	var saving sync.WaitGroup
	saving.Go(func() { b.saveProfile(s, name, "cpu", fmt.Sprintf("profile?seconds=%d", 1+b.blocks/5)) })
	series()
	saving.Wait()
	b.saveProfile(s, name, "heap", "heap?gc=1")
}

func (b *bench) saveProfile(s *server, name, kind, query string) {
	if b.profile == "" {
		return
	}
	file := strings.NewReplacer(" ", "-", "/", "", ",", "", ":", "", "'", "").Replace(name) + "." + kind + ".pprof"
	check(os.MkdirAll(b.profile, 0o700))
	check(os.WriteFile(filepath.Join(b.profile, file), readAll(web.Get("http://"+s.admin+"/debug/pprof/"+query)), 0o600))
}

func request(method string, params ...any) []byte {
	return must(json.Marshal(map[string]any{"jsonrpc": "2.0", "id": 1, "method": method, "params": params}))
}

func batch(requests [][]byte) []byte {
	return append(append([]byte{'['}, bytes.Join(requests, []byte{','})...), ']')
}

// results returns the string results of a batch, all of which must have one.
func results(reply []byte, want int) (values []string) {
	var replies []struct{ Result string }
	_ = json.Unmarshal(reply, &replies) // anything else fails the count
	for _, r := range replies {
		if r.Result != "" {
			values = append(values, r.Result)
		}
	}
	if len(values) != want {
		panic(fmt.Sprintf("want %d results, got %.300s", want, reply))
	}
	return values
}
