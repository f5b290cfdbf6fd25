package ssh

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"iter"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/store"
	"github.com/sortie/sortie/internal/target"
)

// A Client is a target.Target at the other end of a connection. It connects at
// first use, and again after the connection is lost.
type Client struct {
	name string
	dial func(context.Context) (net.Conn, error)

	mu   sync.Mutex
	conn *http.ClientConn
	// A failed dial answers for all the calls that waited on it: each try may cost a login.
	dialErr  error
	failedAt time.Time
}

// NewClient returns a client whose connections, to the host called name, come from dial.
func NewClient(name string, dial func(context.Context) (net.Conn, error)) *Client {
	return &Client{name: name, dial: dial}
}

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
	raw, err := c.dial(ctx)
	if err == nil {
		transport := &http.Transport{
			Protocols: protocols(), HTTP2: tuning, DisableCompression: true,
			DialContext: func(context.Context, string, string) (net.Conn, error) { return raw, nil },
		}
		c.conn, err = transport.NewClientConn(ctx, "http", "runner:80")
		err = c.lost(ctx, err)
	}
	if err != nil && ctx.Err() == nil {
		c.dialErr, c.failedAt = err, time.Now()
	}
	return c.conn, err
}

// redialPause is shorter than any pause between a caller's own retries.
const redialPause = 200 * time.Millisecond

// lost explains an error of the connection itself.
func (c *Client) lost(ctx context.Context, err error) error {
	if err == nil {
		return nil
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	return problem.Errorf(problem.ConnectionLost, "lost the connection to %s (%v)", c.name, err).WithFix("try again; runs that were submitted are not affected")
}

// send makes a request and returns the body of a successful answer.
func (c *Client) send(ctx context.Context, path string, body io.Reader, size int64) (io.ReadCloser, error) {
	conn, err := c.connect(ctx)
	if err != nil {
		return nil, err
	}
	if size == 0 {
		body = nil
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://runner"+path, body)
	if err != nil {
		return nil, err
	}
	request.ContentLength = size
	response, err := conn.RoundTrip(request) //nolint:bodyclose // it is returned
	if err != nil {
		return nil, c.lost(ctx, err)
	}
	answer := &watchedBody{response.Body, func(err error) error { return c.lost(ctx, err) }}
	if response.StatusCode == http.StatusOK {
		return answer, nil
	}
	defer answer.Close()
	return nil, readRefusal(answer)
}

func readRefusal(r io.Reader) error {
	refusal := &wireError{}
	if err := json.NewDecoder(r).Decode(refusal); err != nil {
		return err
	}
	return refusal
}

// watchedBody explains a read that fails because the connection has.
type watchedBody struct {
	io.ReadCloser
	explain func(error) error
}

func (b *watchedBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if err != nil && err != io.EOF { //nolint:errorlint // io.Reader promises this very value
		err = b.explain(err)
	}
	return n, err
}

func (c *Client) sendJSON(ctx context.Context, path string, in any) (io.ReadCloser, error) {
	data, err := json.Marshal(in)
	if err != nil {
		return nil, err
	}
	return c.send(ctx, path, bytes.NewReader(data), int64(len(data)))
}

func call[Out any](ctx context.Context, c *Client, path string, in any) (out Out, err error) {
	body, err := c.sendJSON(ctx, path, in)
	if err != nil {
		return out, err
	}
	defer body.Close()
	err = json.NewDecoder(body).Decode(&out)
	return out, err
}

// Store implements target.Target.
func (c *Client) Store() store.Store { return remoteStore{c, false} }

// Cache implements target.Target.
func (c *Client) Cache() store.Store { return remoteStore{c, true} }

// FindImage implements target.Target.
func (c *Client) FindImage(ctx context.Context, q target.ImageQuery) (target.ImageAnswer, error) {
	return call[target.ImageAnswer](ctx, c, "/image", q)
}

// Survey implements target.Target.
func (c *Client) Survey(ctx context.Context, t plan.Target) (target.Survey, error) {
	return call[target.Survey](ctx, c, "/survey", t)
}

// Check implements target.Target.
func (c *Client) Check(ctx context.Context, q target.CheckRequest) (target.Report, error) {
	return call[target.Report](ctx, c, "/check", q)
}

// Submit implements target.Target.
func (c *Client) Submit(ctx context.Context, s target.Submission) (run.Receipt, error) {
	return call[run.Receipt](ctx, c, "/submit", s)
}

// Cancel implements target.Target.
func (c *Client) Cancel(ctx context.Context, id string) error {
	_, err := call[any](ctx, c, "/cancel", id)
	return err
}

// Files implements target.Target.
func (c *Client) Files(ctx context.Context, id string) (target.Files, error) {
	return call[target.Files](ctx, c, "/files", id)
}

// Examine implements target.Target.
func (c *Client) Examine(ctx context.Context, e target.Examination) (target.Findings, error) {
	return call[target.Findings](ctx, c, "/examine", e)
}

// GC implements target.Target.
func (c *Client) GC(ctx context.Context, olderThan time.Duration) (target.Freed, error) {
	return call[target.Freed](ctx, c, "/gc", olderThan)
}

// Watch implements target.Target.
func (c *Client) Watch(ctx context.Context, q target.Query) iter.Seq2[target.Update, error] {
	return func(yield func(target.Update, error) bool) {
		body, err := c.sendJSON(ctx, "/watch", q)
		if err == nil {
			defer body.Close()
		}
		for frames := (&frameReader{r: body}); err == nil; {
			var f frame
			if f, err = frames.read(); f.Error != nil {
				err = f.Error
			} else if err == nil && !yield(f.Update, nil) {
				return
			}
		}
		if err != io.EOF { //nolint:errorlint // only a clean end between frames is this very value
			yield(target.Update{}, err)
		}
	}
}

// Close implements target.Target.
func (c *Client) Close() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.conn == nil {
		return nil
	}
	return c.conn.Close()
}
