package link

import (
	"encoding/json"
	"errors"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"time"
)

// beats is how many pings fit in the silence that counts as a lost link.
const beats = 8

// ErrSilent is the error of a link that has stopped carrying anything.
var ErrSilent = errors.New("it stopped answering")

// A Conn carries messages both ways, and notices when the other end is gone.
type Conn struct {
	net.Conn
	decoder *json.Decoder
	// missed counts beats instead of comparing times, so that a job that was
	// suspended as a whole does not wake to find its links lost.
	missed atomic.Int32
	wake   chan struct{}

	mu     sync.Mutex
	outbox []Message
}

func newConn(raw net.Conn, silence time.Duration) *Conn {
	c := &Conn{Conn: raw, decoder: json.NewDecoder(raw), wake: make(chan struct{}, 1)}
	failed := make(chan struct{})
	go func() {
		defer close(failed)
		c.write()
	}()
	go func() {
		ticker := time.NewTicker(silence / beats)
		defer ticker.Stop()
		for c.missed.Add(1) <= beats {
			c.Send(Message{Kind: ping})
			select {
			case <-ticker.C:
			case <-failed:
				return
			}
		}
		_ = raw.SetDeadline(time.Now()) // fails the pending read
	}()
	return c
}

// Send queues a message. It never blocks, and a failure shows in Receive.
func (c *Conn) Send(m Message) {
	c.mu.Lock()
	c.outbox = append(c.outbox, m)
	c.mu.Unlock()
	select {
	case c.wake <- struct{}{}:
	default:
	}
}

func (c *Conn) write() {
	encoder := json.NewEncoder(c.Conn)
	for range c.wake {
		c.mu.Lock()
		batch := c.outbox
		c.outbox = nil
		c.mu.Unlock()
		for _, m := range batch {
			if encoder.Encode(m) != nil {
				return
			}
		}
	}
}

// Receive waits for the next message.
func (c *Conn) Receive() (Message, error) {
	for {
		var m Message
		switch err := c.decoder.Decode(&m); {
		case err == nil:
		case c.missed.Load() > beats:
			return m, ErrSilent
		case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
			return m, errors.New("its runner is gone")
		default:
			return m, err
		}
		if c.missed.Store(0); m.Kind != ping {
			return m, nil
		}
	}
}
