package ssh

import (
	"context"
	"io"
	"net"
	"net/http"
	"net/url"

	"github.com/sortie/sortie/internal/target"
)

// Dial implements target.Dialer. The request's body is one direction, and the answer's the other.
func (c *Client) Dial(ctx context.Context, address string) (net.Conn, error) {
	body, bodyWriter := io.Pipe()
	answer, err := c.send(ctx, "/dial?address="+url.QueryEscape(address), body, unknownSize)
	if err != nil {
		_ = bodyWriter.Close()
		return nil, err
	}

	closeBoth := func() {
		_ = bodyWriter.Close()
		_ = answer.Close()
	}
	return pipeConn{Reader: answer, Writer: bodyWriter, close: closeBoth}, nil
}

func serveDial(site *target.Site, w http.ResponseWriter, r *http.Request) error {
	conn, err := site.Dial(r.Context(), r.URL.Query().Get("address"))
	if err != nil {
		return err
	}

	// However a copy ends, both sides see a closed connection.
	go func() {
		defer conn.Close()
		_, _ = io.Copy(conn, r.Body)
	}()
	answer := flushingWriter{w}
	_, _ = answer.Write(nil) // This sends the headers, which the client's Dial waits for.
	_, _ = io.Copy(answer, conn)
	return nil
}

// A flushingWriter sends each write at once.
type flushingWriter struct{ http.ResponseWriter }

func (w flushingWriter) Write(p []byte) (int, error) {
	n, err := w.ResponseWriter.Write(p)
	if err != nil {
		return n, err
	}
	return n, http.NewResponseController(w.ResponseWriter).Flush()
}
