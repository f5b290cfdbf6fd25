package ssh

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/url"

	"github.com/sortie/sortie/internal/target"
)

// Dial implements target.Dialer. The request's body is one direction, and the answer's the other.
func (c *Client) Dial(ctx context.Context, address string) (net.Conn, error) {
	r, w := io.Pipe()
	answer, err := c.send(ctx, "/dial?address="+url.QueryEscape(address), r, -1)
	if err != nil {
		return nil, errors.Join(err, w.Close())
	}
	return pipeConn{answer, w, func() { _, _ = w.Close(), answer.Close() }}, nil
}

func serveDial(site *target.Site, w http.ResponseWriter, r *http.Request) error {
	conn, err := site.Dial(r.Context(), r.URL.Query().Get("address"))
	if err != nil {
		return err
	}
	go func() {
		defer conn.Close()
		_, _ = io.Copy(conn, r.Body)
	}()
	// However it ends, both sides see a closed connection.
	out := flushingWriter{w}
	_, _ = out.Write(nil)
	_, _ = io.Copy(out, conn)
	return nil
}

type flushingWriter struct{ http.ResponseWriter }

func (w flushingWriter) Write(p []byte) (int, error) {
	n, err := w.ResponseWriter.Write(p)
	return n, errors.Join(err, http.NewResponseController(w.ResponseWriter).Flush())
}
