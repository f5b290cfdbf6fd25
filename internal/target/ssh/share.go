package ssh

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"os"
	"path/filepath"
	"runtime"
	"time"

	"github.com/sortie/sortie/internal/lib/problem"
)

// sharedSocket is where a held connection to this target, by this build, takes other commands' calls; "" if there can be none.
func (s SSH) sharedSocket() string {
	dir := socketDir(runtime.GOOS)
	if runtime.GOOS == "windows" {
		dir = os.TempDir() // the user's own
	}
	if dir == "" {
		return ""
	}
	c := s.Config
	identity, _ := json.Marshal([]any{s.Scope, s.Runner.Hash(), c.Kind, c.Host, c.SSHArgs, c.Root, c.Cache})
	sum := sha256.Sum256(identity)
	return filepath.Join(dir, fmt.Sprintf("sortie-%x.sock", sum[:8]))
}

// Dial connects to the target's runner: through a connection that is being held, or else by a login.
func (s SSH) Dial(ctx context.Context) (net.Conn, error) {
	if conn, err := net.Dial("unix", s.sharedSocket()); err == nil {
		return conn, nil
	}
	return s.login(ctx)
}

// Hold logs in, calls ready, and lends the connection to other commands until it breaks or ctx ends.
func (s SSH) Hold(ctx context.Context, ready func()) error {
	socket := s.sharedSocket()
	if socket == "" {
		return problem.Errorf(problem.PermissionDenied, "the folder for shared connections, %s, is not yours alone", ownSocketDir()).WithFix("have it removed")
	}
	if conn, err := net.Dial("unix", socket); err == nil {
		return errors.Join(conn.Close(), problem.Errorf(problem.AlreadyConnected, "another `sortie connect` holds a connection to %s", s.Config.Name).WithFix("go on using that one"))
	}
	client := NewClient(s.Config.Host, s.login)
	defer client.Close()
	conn, err := client.connect(ctx)
	if err != nil {
		return err
	}
	_ = os.Remove(socket) // one that was killed leaves it behind
	listener, err := net.Listen("unix", socket)
	if err != nil {
		return err
	}
	quiet := log.New(io.Discard, "", 0)
	server := &http.Server{Protocols: protocols(), HTTP2: tuning, ErrorLog: quiet, ReadHeaderTimeout: time.Hour, Handler: &httputil.ReverseProxy{
		Rewrite:   func(r *httputil.ProxyRequest) { r.Out.URL.Scheme, r.Out.URL.Host = "http", "runner" },
		Transport: conn, FlushInterval: -1, ErrorLog: quiet,
		ErrorHandler: func(http.ResponseWriter, *http.Request, error) { panic(http.ErrAbortHandler) }, // the caller sees a lost connection
	}}
	shut := func() { _ = server.Close() }
	defer context.AfterFunc(ctx, shut)()
	conn.SetStateHook(func(conn *http.ClientConn) {
		if conn.Err() != nil {
			go shut()
		}
	})
	ready()
	if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) || ctx.Err() != nil {
		return cmp.Or(ctx.Err(), err)
	}
	return problem.Errorf(problem.ConnectionLost, "lost the connection to %s", s.Config.Host).WithFix("run `sortie connect %s` again; until then each command logs in by itself", s.Config.Name)
}
