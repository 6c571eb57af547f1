package backup

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
)

// A backup has every client's lists, filters and webhooks, and the server's secret. So it goes by HTTP over a Unix
// socket in the data folder, which only the server's own user can reach, and over no port.

func socketPath(dataDir string) string { return filepath.Join(dataDir, "control", "socket") }

// Listen opens the socket of a data folder that the caller has locked.
func Listen(dataDir string) (net.Listener, error) {
	path := socketPath(dataDir)
	if err := os.RemoveAll(filepath.Dir(path)); err != nil { // a crash leaves it behind
		return nil, err
	}
	if err := os.Mkdir(filepath.Dir(path), 0o700); err != nil {
		return nil, err
	}
	return net.Listen("unix", path)
}

// errorTrailer says why a reply failed, since a backup may do so after it has begun.
const errorTrailer = "Ethpush-Error"

// Handler serves that socket.
func (r Registry) Handler() http.Handler {
	mux := http.NewServeMux()
	handle := func(pattern string, serve func(http.ResponseWriter, *http.Request) error) {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, request *http.Request) {
			w.Header().Set("Trailer", errorTrailer)
			if err := serve(w, request); err != nil {
				_, _ = io.Copy(io.Discard, request.Body) // or the sender would see only a broken pipe
				w.Header().Set(errorTrailer, err.Error())
			}
		})
	}
	handle("GET /backup", func(w http.ResponseWriter, request *http.Request) error { return r.Write(request.Context(), w) })
	handle("PUT /backup", func(w http.ResponseWriter, request *http.Request) error {
		restored, err := r.Restore(request.Context(), request.Body)
		return errors.Join(err, json.NewEncoder(w).Encode(restored))
	})
	return mux
}

// ask makes a request of the server that runs in dataDir, and copies its reply to out.
func ask(ctx context.Context, dataDir, method string, body io.Reader, out io.Writer) error {
	dial := func(ctx context.Context, _, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "unix", socketPath(dataDir))
	}
	request, err := http.NewRequestWithContext(ctx, method, "http://ethpush/backup", body)
	if err != nil {
		return err
	}
	response, err := (&http.Transport{DialContext: dial, DisableKeepAlives: true, DisableCompression: true}).RoundTrip(request)
	if err != nil {
		return fmt.Errorf("cannot reach a server in %s (%w); give the --data-dir of one that is running, and run this as its user", dataDir, err)
	}
	defer response.Body.Close()
	if _, err := io.Copy(out, response.Body); err != nil {
		return err
	}
	if cause := response.Trailer.Get(errorTrailer); cause != "" {
		return errors.New(cause)
	}
	return nil
}
