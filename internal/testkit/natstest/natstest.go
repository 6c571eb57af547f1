// Package natstest runs nats-server for tests, in processes of its own that can
// be killed. They are the test binary started again, so TestMain must call Main.
package natstest

import (
	"errors"
	"flag"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/ethpush/ethpush/internal/testkit"
)

const childEnv = "NATSTEST_SERVER"

// Main becomes nats-server and exits, if Start has started this process.
func Main() {
	if os.Getenv(childEnv) == "" {
		return
	}
	var s *server.Server
	opts, err := server.ConfigureOptions(flag.NewFlagSet("nats-server", flag.ExitOnError), os.Args[1:], nil, nil, nil)
	if err == nil {
		s, err = server.NewServer(opts)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	s.ConfigureLogger()
	s.Start()
	_, _ = os.Stdin.Read(make([]byte, 1)) // returns if the test dies
	os.Exit(0)
}

// Server is one nats-server on loopback. It is killed when the test ends.
type Server struct {
	URL string

	t       testing.TB
	store   string
	addr    string
	args    []string
	command *exec.Cmd
	log     testkit.Log
}

// Start starts a server with its own defaults, but for flags such as "-js".
func Start(t testing.TB, flags ...string) *Server {
	t.Helper()
	s := &Server{t: t, addr: testkit.FreeAddr(t), store: filepath.Join(t.TempDir(), "store")}
	host, port, _ := net.SplitHostPort(s.addr)
	s.URL, s.args = "nats://"+s.addr, append([]string{"-a", host, "-p", port, "-sd", s.store}, flags...)
	t.Cleanup(func() {
		s.Kill()
		if t.Failed() {
			t.Logf("nats-server at %s:\n%s", s.addr, s.log.Tail())
		}
	})
	s.Restart()
	return s
}

// Cluster starts n servers with JetStream, named "0" upwards, that form a cluster.
func Cluster(t testing.TB, n int) (servers []*Server) {
	t.Helper()
	listen, routes := make([]string, n), ""
	for i := range listen {
		listen[i] = "nats://" + testkit.FreeAddr(t)
		routes += "," + listen[i]
	}
	for i := range listen {
		servers = append(servers, Start(t, "-js", "-n", fmt.Sprint(i), "-cluster_name", "test", "-cluster", listen[i], "-routes", routes[1:]))
	}
	return servers
}

// Restart kills the server if it is running, starts it, and waits until it greets.
func (s *Server) Restart() {
	s.t.Helper()
	s.Kill()
	command := exec.Command(os.Args[0], s.args...)
	command.Env, command.Stdout, command.Stderr = append(os.Environ(), childEnv+"=1"), &s.log, &s.log
	_, err := command.StdinPipe()
	if err == nil {
		err = command.Start()
	}
	testkit.OK(s.t, err)
	s.command = command
	testkit.Await(s.t, func() error {
		conn, err := net.Dial("tcp", s.addr)
		if err != nil {
			return err
		}
		defer conn.Close()
		// Connecting proves nothing: a child that is being forked may still hold FreeAddr's listener.
		_ = conn.SetDeadline(time.Now().Add(testkit.Timeout))
		_, err = conn.Read(make([]byte, 1))
		return err
	})
}

// Kill is kill -9.
func (s *Server) Kill() {
	if s.command != nil {
		_ = s.command.Process.Kill() // it fails only if the process has exited
		_ = s.command.Wait()
		s.command = nil
	}
}

// Backup restarts the server, and returns a function that restarts it with what
// it had stored by then, as if it had lost all later writes.
func (s *Server) Backup() (rollBack func()) {
	s.t.Helper()
	backup := s.t.TempDir()
	replace := func(dir, with string) {
		s.t.Helper()
		s.Kill()
		testkit.OK(s.t, errors.Join(os.RemoveAll(dir), os.CopyFS(dir, os.DirFS(with))))
		s.Restart()
	}
	replace(backup, s.store)
	return func() { replace(s.store, backup) }
}

// JetStream returns a client, which is closed with the test.
func (s *Server) JetStream() jetstream.JetStream {
	s.t.Helper()
	conn, err := nats.Connect(s.URL, nats.Timeout(testkit.Timeout))
	testkit.OK(s.t, err)
	s.t.Cleanup(conn.Close)
	js, _ := jetstream.New(conn, jetstream.WithDefaultTimeout(testkit.Timeout)) // the option is valid
	return js
}
