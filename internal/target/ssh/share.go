package ssh

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httputil"
	"os"
	"path/filepath"
	"runtime"

	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/trace"
)

// sharedSocket returns where `sortie connect` takes this build's calls to this target, or "" if it cannot.
func (d Dialer) sharedSocket() string {
	dir := socketDir(runtime.GOOS)
	if runtime.GOOS == "windows" {
		dir = os.TempDir() // There it is the user's own.
	}
	if dir == "" {
		return ""
	}

	c := d.Config
	identity, _ := json.Marshal([]any{d.Scope, d.Runner.Hash(), c.Kind, c.Host, c.SSHArgs, c.Root, c.Cache})
	sum := sha256.Sum256(identity)
	return filepath.Join(dir, fmt.Sprintf("sortie-%x.sock", sum[:8]))
}

// Dial connects to the target's runner: through a connection that is being held, or else by a login.
func (d Dialer) Dial(ctx context.Context) (net.Conn, error) {
	call := trace.Begin(trace.SSH, "use-held-connection", "host", d.Config.Host)
	conn, err := net.Dial("unix", d.sharedSocket())
	if err != nil {
		return d.login(ctx)
	}
	// This line tells why the runner's own are missing: they go to the command that holds the connection.
	call.End(nil)
	return conn, nil
}

// Hold logs in, calls ready, and shares the connection with other commands until it breaks or ctx ends.
func (d Dialer) Hold(ctx context.Context, ready func()) error {
	socket := d.sharedSocket()
	if err := d.checkSocketIsFree(socket); err != nil {
		return err
	}

	client := NewClient(d.Config.Host, d.login)
	defer client.Close()
	conn, err := client.connect(ctx)
	if err != nil {
		return err
	}

	_ = os.Remove(socket) // A holder that was killed leaves it behind.
	listener, err := net.Listen("unix", socket)
	if err != nil {
		return err
	}
	server := newServer(proxyTo(conn))
	closeServer := func() { _ = server.Close() }
	stopWatching := context.AfterFunc(ctx, closeServer)
	defer stopWatching()
	conn.SetStateHook(func(conn *http.ClientConn) {
		if conn.Err() != nil {
			go closeServer()
		}
	})

	ready()
	err = server.Serve(listener)
	if ctx.Err() != nil {
		return ctx.Err()
	}
	if !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return problem.Errorf(problem.ConnectionLost, "lost the connection to %s", d.Config.Host).
		WithFix("run `sortie connect %s` again; until then each command logs in by itself", d.Config.Name)
}

func (d Dialer) checkSocketIsFree(socket string) error {
	if socket == "" {
		const format = "the folder for shared connections, %s, is not yours alone"
		return problem.Errorf(problem.PermissionDenied, format, ownSocketDir()).WithFix("have it removed")
	}
	if conn, err := net.Dial("unix", socket); err == nil {
		_ = conn.Close()
		const format = "another `sortie connect` holds a connection to %s"
		return problem.Errorf(problem.AlreadyConnected, format, d.Config.Name).WithFix("go on using that one")
	}
	return nil
}

// flushEachWrite is the FlushInterval that holds nothing back.
const flushEachWrite = -1

// proxyTo returns a handler that passes every call on to a runner.
func proxyTo(conn *http.ClientConn) http.Handler {
	return &httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) {
			r.Out.URL.Scheme = "http"
			r.Out.URL.Host = runnerHost
		},
		Transport:     conn,
		FlushInterval: flushEachWrite,
		ErrorLog:      silentLog(),
		ErrorHandler:  func(http.ResponseWriter, *http.Request, error) { abortAnswer() },
	}
}
