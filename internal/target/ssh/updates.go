package ssh

import (
	"io"
	"net"
	"sync"
	"time"
)

// updateDelay is short beside the time that a window of http2Config takes to fill.
const updateDelay = 20 * time.Millisecond

// An updateBatcher holds back HTTP/2's window updates for a moment, and sends them together.
// A download causes one for each frame, and on a platform each wakes half a dozen servers on its way.
type updateBatcher struct {
	w io.Writer

	mu   sync.Mutex
	held []byte
}

func batchingUpdates(conn net.Conn) net.Conn {
	closeConn := func() { _ = conn.Close() } // Whatever was under way is repeated on the next connection.
	return pipeConn{Reader: conn, Writer: &updateBatcher{w: conn}, close: closeConn}
}

// isWindowUpdate reports whether data is the update of a stream's window, of the connection's, or of both.
// If it mistakes other bytes for those, they only arrive a little later.
func isWindowUpdate(data []byte) bool {
	const (
		frameSize = 13
		typeAt    = 3
		frameType = 8
	)
	return (len(data) == frameSize || len(data) == 2*frameSize) && data[typeAt] == frameType
}

func (b *updateBatcher) Write(data []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if isWindowUpdate(data) {
		if b.held == nil {
			time.AfterFunc(updateDelay, b.flushLate)
		}
		b.held = append(b.held, data...)
		return len(data), nil
	}

	if err := b.flush(); err != nil {
		return 0, err
	}
	return b.w.Write(data)
}

func (b *updateBatcher) flushLate() {
	b.mu.Lock()
	defer b.mu.Unlock()
	_ = b.flush() // If the connection has failed, the next read says so.
}

func (b *updateBatcher) flush() error {
	if b.held == nil {
		return nil
	}
	_, err := b.w.Write(b.held)
	b.held = nil
	return err
}
