package ssh

import (
	"context"
	"crypto/rand"
	"crypto/subtle"
	"fmt"
	"io"
	"net"
	"time"

	"github.com/sortie/sortie/internal/backend"
)

// A container runtime copies a command's output 4 kB at a time, through a process of its own.
// A forwarded port takes some round trips more to open, and then costs its node far less.

// portPatience is how long each end waits for the other's first bytes.
const portPatience = 10 * time.Second

// dialPort has a runner listen on its loopback, and connects to it. If it fails, it closes the runner's shell.
func dialPort(ctx context.Context, runner backend.Shell) (net.Conn, error) {
	// The end of this context closes both streams.
	open, closeAll := context.WithCancel(context.WithoutCancel(ctx))
	context.AfterFunc(open, func() { _ = runner.Close() })

	ctx, cancel := context.WithTimeout(ctx, portPatience)
	defer cancel()
	keepOpen := context.AfterFunc(ctx, closeAll)

	g := greeting{role: rolePort}
	_, _ = rand.Read(g.bond[:]) // It cannot fail.
	_ = g.write(runner)         // If it has failed, the read says so.
	var port string
	if _, err := fmt.Fscanln(runner, &port); err != nil {
		return nil, err
	}

	forwarded, err := runner.Forward(ctx, port)
	if err != nil {
		return nil, err
	}
	context.AfterFunc(open, func() { _ = forwarded.Close() })
	_ = g.write(forwarded) // If it has failed, the read says so.
	var accepted [1]byte
	if _, err := io.ReadFull(forwarded, accepted[:]); err != nil {
		return nil, err
	}

	keepOpen()
	return pipeConn{Reader: forwarded, Writer: forwarded, close: closeAll}, nil
}

// servePort tells w of a port, and serves the first connection there that repeats the greeting. It stops when r ends.
func servePort(r io.Reader, w io.Writer, g greeting, serve func(stream io.ReadWriter)) {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		return
	}
	shellOpen, shellEnded := context.WithCancel(context.Background())
	defer shellEnded()
	context.AfterFunc(shellOpen, func() { _ = listener.Close() })
	go func() {
		defer shellEnded()
		_, _ = io.Copy(io.Discard, r)
	}()
	_, _ = fmt.Fprintln(w, listener.Addr().(*net.TCPAddr).Port) // If it has failed, r ends too.

	for {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		context.AfterFunc(shellOpen, func() { _ = conn.Close() })
		if !repeats(conn, g) {
			_ = conn.Close() // It is a stranger's.
			continue
		}
		_, _ = conn.Write([]byte{byte(rolePort)}) // If it has failed, the first read says so.
		serve(conn)
		return
	}
}

// repeats reports whether a connection begins with a greeting. Others in the namespace may forward to the pod too.
func repeats(conn net.Conn, g greeting) bool {
	_ = conn.SetReadDeadline(time.Now().Add(portPatience)) // A TCP connection has deadlines.
	got, err := readGreeting(conn)
	_ = conn.SetReadDeadline(time.Time{})
	return err == nil && subtle.ConstantTimeCompare(got.bond[:], g.bond[:]) == 1
}
