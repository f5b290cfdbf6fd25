package ssh

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/trace"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/store"
	"github.com/sortie/sortie/internal/store/mirror"
	"github.com/sortie/sortie/internal/target"
)

// A Client is a target.Target at the other end of a connection. It connects at
// first use, and again after the connection is lost.
type Client struct {
	name string
	dial func(context.Context) (net.Conn, error)
	// bulk, if set, is a second client of the same target, which is quicker with large files.
	bulk *Client

	mu   sync.Mutex
	conn *http.ClientConn
	// dialErr answers for all the calls that waited on the failed dial, since each try may cost a login.
	dialErr  error
	failedAt time.Time
}

// NewClient returns a client whose connections, to the host called name, come from dial.
func NewClient(name string, dial func(context.Context) (net.Conn, error)) *Client {
	return &Client{name: name, dial: dial}
}

// redialPause is shorter than any pause between a caller's own retries.
const redialPause = 200 * time.Millisecond

// connect returns the open connection, or makes one.
func (c *Client) connect(ctx context.Context) (*http.ClientConn, error) {
	asked := time.Now()
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.conn != nil && c.conn.Err() == nil {
		return c.conn, nil
	}
	if asked.Before(c.failedAt.Add(redialPause)) {
		return nil, c.dialErr
	}

	conn, err := c.newConn(ctx)
	if err != nil {
		if ctx.Err() == nil { // One caller's end says nothing of the host.
			c.dialErr = err
			c.failedAt = time.Now()
		}
		return nil, err
	}
	c.conn = conn
	return conn, nil
}

func (c *Client) newConn(ctx context.Context) (*http.ClientConn, error) {
	raw, err := c.dial(ctx)
	if err != nil {
		return nil, err
	}

	transport := &http.Transport{
		Protocols:          protocols(),
		HTTP2:              http2Config,
		DisableCompression: true,
		DialContext:        func(context.Context, string, string) (net.Conn, error) { return raw, nil },
	}
	conn, err := transport.NewClientConn(ctx, "http", runnerHost+":80")
	if err != nil {
		return nil, c.lost(ctx, err)
	}
	return conn, nil
}

// lost explains an error of the connection itself.
func (c *Client) lost(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	// The cause is not wrapped. It may be io.EOF, which a reader would take for the end of a whole answer.
	return problem.Errorf(problem.ConnectionLost, "lost the connection to %s (%s)", c.name, err.Error()).
		WithFix("try again; runs that were submitted are not affected")
}

// unknownSize is the size of a body that is streamed.
const unknownSize = -1

// send makes a call, and returns the body of a successful answer.
func (c *Client) send(ctx context.Context, path string, body io.Reader, size int64) (io.ReadCloser, error) {
	conn, err := c.connect(ctx)
	if err != nil {
		return nil, err
	}
	if size == 0 { // With a body, net/http would take 0 for an unknown size.
		body = nil
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://"+runnerHost+path, body)
	if err != nil {
		return nil, err
	}
	request.ContentLength = size

	call := trace.Begin(trace.SSH, request.URL.Path, "host", c.name)
	response, err := conn.RoundTrip(request) //nolint:bodyclose // The answerBody closes it.
	if err != nil {
		err = c.lost(ctx, err)
		endTrace(call, err)
		return nil, err
	}

	answer := &answerBody{
		body:    response.Body,
		explain: func(err error) error { return c.lost(ctx, err) },
		call:    call,
	}
	if response.StatusCode != http.StatusOK {
		defer answer.Close()
		err := readWireError(answer)
		answer.finish(err)
		return nil, err
	}
	return answer, nil
}

// An answerBody explains a read that fails because the connection has.
// It also logs its call for --debug, whose time thus includes the transfer.
type answerBody struct {
	body    io.ReadCloser
	explain func(error) error
	call    trace.Call
	logged  sync.Once
}

func (b *answerBody) Read(p []byte) (int, error) {
	n, err := b.body.Read(p)
	if err != nil && err != io.EOF { //nolint:errorlint // io.Reader promises this very value.
		err = b.explain(err)
		b.finish(err)
	}
	return n, err
}

func (b *answerBody) Close() error {
	b.finish(nil)
	return b.body.Close()
}

// finish logs the call, unless that has been done.
func (b *answerBody) finish(err error) {
	b.logged.Do(func() { endTrace(b.call, err) })
}

func (c *Client) sendJSON(ctx context.Context, path string, in any) (io.ReadCloser, error) {
	data, err := json.Marshal(in)
	if err != nil {
		return nil, err
	}
	return c.send(ctx, path, bytes.NewReader(data), int64(len(data)))
}

// callJSON makes a call whose argument and result are JSON.
func callJSON[Out any](ctx context.Context, c *Client, path string, in any) (Out, error) {
	var out Out
	answer, err := c.sendJSON(ctx, path, in)
	if err != nil {
		return out, err
	}
	defer answer.Close()

	err = json.NewDecoder(answer).Decode(&out)
	return out, err
}

// Store implements target.Target.
func (c *Client) Store() store.Store { return remoteStore{client: c} }

// Cache implements target.Target.
func (c *Client) Cache() store.Store { return remoteCache{remoteStore{client: c, isCache: true}} }

// FindImage implements target.Target.
func (c *Client) FindImage(ctx context.Context, q target.ImageQuery) (target.ImageAnswer, error) {
	return callJSON[target.ImageAnswer](ctx, c, "/image", q)
}

// Survey implements target.Target.
func (c *Client) Survey(ctx context.Context, t plan.Target) (target.Survey, error) {
	return callJSON[target.Survey](ctx, c, "/survey", t)
}

// Check implements target.Target.
func (c *Client) Check(ctx context.Context, q target.CheckRequest) (target.Report, error) {
	return callJSON[target.Report](ctx, c, "/check", q)
}

// Submit implements target.Target.
func (c *Client) Submit(ctx context.Context, s target.Submission) (run.Receipt, error) {
	return callJSON[run.Receipt](ctx, c, "/submit", s)
}

// Cancel implements target.Target.
func (c *Client) Cancel(ctx context.Context, id string) error {
	_, err := callJSON[any](ctx, c, "/cancel", id)
	return err
}

// Files implements target.Target.
func (c *Client) Files(ctx context.Context, id string) (target.Files, error) {
	return callJSON[target.Files](ctx, c, "/files", id)
}

// File implements target.Target.
func (c *Client) File(ctx context.Context, q target.FileQuery) (mirror.Entry, error) {
	return callJSON[mirror.Entry](ctx, c, "/file", q)
}

// Measure implements target.Target.
func (c *Client) Measure(ctx context.Context, q target.MeasureRequest) (map[string]target.Folder, error) {
	return callJSON[map[string]target.Folder](ctx, c, "/measure", q)
}

// Examine implements target.Target.
func (c *Client) Examine(ctx context.Context, e target.ExamineRequest) (target.Findings, error) {
	return callJSON[target.Findings](ctx, c, "/examine", e)
}

// GC implements target.Target.
func (c *Client) GC(ctx context.Context, olderThan time.Duration) (target.Freed, error) {
	return callJSON[target.Freed](ctx, c, "/gc", olderThan)
}

// Usage implements target.Target.
func (c *Client) Usage(ctx context.Context, olderThan time.Duration) (target.Usage, error) {
	return callJSON[target.Usage](ctx, c, "/usage", olderThan)
}

// Close implements target.Target.
func (c *Client) Close() error {
	if c.bulk != nil {
		_ = c.bulk.Close() // It has only read.
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.conn == nil {
		return nil
	}
	return c.conn.Close()
}
