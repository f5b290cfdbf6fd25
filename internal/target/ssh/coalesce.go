package ssh

import (
	"bufio"
	"io"
	"sync"
	"time"
)

// coalescePause is how long small writes gather after one has been sent.
const coalescePause = 5 * time.Millisecond

// A coalescer joins small writes that follow each other closely. HTTP/2 acknowledges every read of a download,
// and on a platform each acknowledgement would wake the whole row of proxies that the data comes through.
type coalescer struct {
	mu        sync.Mutex
	w         *bufio.Writer
	isPausing bool
}

func newCoalescer(w io.Writer) *coalescer { return &coalescer{w: bufio.NewWriter(w)} }

func (c *coalescer) Write(p []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	n, err := c.w.Write(p)
	if err != nil || c.isPausing {
		return n, err
	}
	return n, c.flushAndPause()
}

func (c *coalescer) flushAndPause() error {
	if err := c.w.Flush(); err != nil {
		return err
	}
	c.isPausing = true
	time.AfterFunc(coalescePause, c.endPause)
	return nil
}

func (c *coalescer) endPause() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.isPausing = false
	if c.w.Buffered() > 0 {
		_ = c.flushAndPause() // The next write returns any error.
	}
}
