package ssh

import (
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"log"
	"net"
	"net/http"
	"slices"
	"time"

	"github.com/sortie/sortie/internal/backend"
	"github.com/sortie/sortie/internal/lib/problem"
)

// runnerHost is the host in every request's URL. It is never looked up.
const runnerHost = "runner"

// http2Config has large windows, since the defaults would stall a far link long before those of four ssh channels do.
// net/http documents a limit of 4 MiB and has none. With one it would only be slower.
var http2Config = &http.HTTP2Config{
	MaxConcurrentStreams:          1000,
	MaxReadFrameSize:              256 << 10,
	MaxReceiveBufferPerConnection: 24 << 20,
	MaxReceiveBufferPerStream:     10 << 20,
}

func protocols() *http.Protocols {
	var p http.Protocols
	p.SetUnencryptedHTTP2(true)
	return &p
}

func silentLog() *log.Logger { return log.New(io.Discard, "", 0) }

// newServer returns a server of the protocol that a Client speaks.
func newServer(handler http.Handler) *http.Server {
	return &http.Server{
		Handler:           handler,
		Protocols:         protocols(),
		HTTP2:             http2Config,
		ErrorLog:          silentLog(),
		ReadHeaderTimeout: time.Hour,
	}
}

// abortAnswer ends a handler such that the client sees a lost connection.
// Once a body has begun, nothing else can tell the client that it is not whole.
func abortAnswer() { panic(http.ErrAbortHandler) }

// sentinels are the errors that callers test for, and that must survive the trip.
var sentinels = []error{fs.ErrNotExist, fs.ErrExist, fs.ErrInvalid, backend.ErrUnknownOutcome}

// A wireError is an error from the other end.
type wireError struct {
	Problems problem.List `json:"problems"`
	// Sentinels has the indexes in sentinels of those that the error matched.
	Sentinels []int `json:"sentinels"`
}

func toWire(err error) *wireError {
	e := &wireError{Problems: problem.From(err)}
	for i, sentinel := range sentinels {
		if errors.Is(err, sentinel) {
			e.Sentinels = append(e.Sentinels, i)
		}
	}
	return e
}

// readWireError returns the error that r holds, or else the error of reading it.
func readWireError(r io.Reader) error {
	e := &wireError{}
	if err := json.NewDecoder(r).Decode(e); err != nil {
		return err
	}
	return e
}

func (e *wireError) Error() string { return e.Problems.Error() }
func (e *wireError) Unwrap() error { return e.Problems }

func (e *wireError) Is(other error) bool {
	return slices.ContainsFunc(e.Sentinels, func(i int) bool { return errors.Is(sentinels[i], other) })
}

// A pipeConn is a pair of pipes that passes for a network connection.
type pipeConn struct {
	io.Reader
	io.Writer
	close func()
}

func (c pipeConn) Close() error {
	c.close()
	return nil
}

func (pipeConn) LocalAddr() net.Addr              { return &net.UnixAddr{Name: "ssh"} }
func (pipeConn) RemoteAddr() net.Addr             { return &net.UnixAddr{Name: "ssh"} }
func (pipeConn) SetDeadline(time.Time) error      { return nil }
func (pipeConn) SetReadDeadline(time.Time) error  { return nil }
func (pipeConn) SetWriteDeadline(time.Time) error { return nil }
