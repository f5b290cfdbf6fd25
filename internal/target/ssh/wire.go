// Package ssh carries a target over the system's ssh: HTTP/2 on the standard
// input and output of a runner, which gives streams, cancellation and flow control.
//
// Both ends are always the same build, so the protocol has no versions.
package ssh

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"slices"
	"time"

	"github.com/sortie/sortie/internal/backend"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/target"
)

// The defaults would stall a far link long before the windows of four ssh channels do.
// net/http documents a limit of 4 MiB and has none; with one it would only be slower.
var tuning = &http.HTTP2Config{
	MaxConcurrentStreams: 1000, MaxReadFrameSize: 256 << 10,
	MaxReceiveBufferPerConnection: 24 << 20, MaxReceiveBufferPerStream: 10 << 20,
}

func protocols() *http.Protocols {
	var p http.Protocols
	p.SetUnencryptedHTTP2(true)
	return &p
}

// sentinels are the errors that callers test for, and that must survive the trip.
var sentinels = []error{fs.ErrNotExist, fs.ErrExist, fs.ErrInvalid, backend.ErrUnknownOutcome}

// A wireError is an error from the other end.
type wireError struct {
	Problems  problem.List `json:"problems"`
	Sentinels []int        `json:"sentinels"`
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

func (e *wireError) Error() string { return e.Problems.Error() }
func (e *wireError) Unwrap() error { return e.Problems }

func (e *wireError) Is(other error) bool {
	return slices.ContainsFunc(e.Sentinels, func(i int) bool { return errors.Is(sentinels[i], other) })
}

// A frame is one item of a watch. A chunk's data follows it as raw bytes.
type frame struct {
	Update target.Update `json:"update"`
	Error  *wireError    `json:"error,omitempty"`
}

func writeFrame(w io.Writer, f frame) error {
	head, err := json.Marshal(f)
	if err != nil {
		return err
	}
	var data []byte
	if f.Update.Chunk != nil {
		data = f.Update.Chunk.Data
	}
	sizes := binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint32(nil, uint32(len(head))), uint32(len(data)))
	_, err = (&net.Buffers{sizes, head, data}).WriteTo(w)
	return err
}

// A frameReader reuses its buffer, so a chunk's data lasts until the next read.
type frameReader struct {
	r    io.Reader
	body []byte
}

func (r *frameReader) read() (f frame, err error) {
	var sizes [8]byte
	if _, err := io.ReadFull(r.r, sizes[:]); err != nil {
		return f, err
	}
	headSize := int(binary.BigEndian.Uint32(sizes[:]))
	size := headSize + int(binary.BigEndian.Uint32(sizes[4:]))
	r.body = slices.Grow(r.body[:0], size)[:size]
	if _, err := io.ReadFull(r.r, r.body); err != nil {
		return f, fmt.Errorf("reading a frame: %w", err)
	}
	if err = json.Unmarshal(r.body[:headSize], &f); f.Update.Chunk != nil {
		f.Update.Chunk.Data = r.body[headSize:]
	}
	return f, err
}

// A pipeConn is a pair of pipes that passes for a network connection.
type pipeConn struct {
	io.Reader
	io.Writer
	close func()
}

func (c pipeConn) Close() error                   { c.close(); return nil }
func (pipeConn) LocalAddr() net.Addr              { return &net.UnixAddr{Name: "ssh"} }
func (pipeConn) RemoteAddr() net.Addr             { return &net.UnixAddr{Name: "ssh"} }
func (pipeConn) SetDeadline(time.Time) error      { return nil }
func (pipeConn) SetReadDeadline(time.Time) error  { return nil }
func (pipeConn) SetWriteDeadline(time.Time) error { return nil }
