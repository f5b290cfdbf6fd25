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
	// wake tells the writer that the outbox has something.
	wake chan struct{}
	// broken is closed once nothing more can be sent.
	broken     chan struct{}
	markBroken func()

	mu     sync.Mutex
	outbox []Message
}

// NewConn starts a link over a connection whose other end is already trusted.
// The link counts as lost once it has carried nothing for as long as silence.
func NewConn(raw net.Conn, silence time.Duration) *Conn {
	c := &Conn{
		Conn:    raw,
		decoder: json.NewDecoder(raw),
		wake:    make(chan struct{}, 1),
		broken:  make(chan struct{}),
	}
	c.markBroken = sync.OnceFunc(func() { close(c.broken) })
	go c.write()
	go c.beat(silence / beats)
	return c
}

// Close ends the link. Messages that have not been written yet are dropped.
func (c *Conn) Close() error {
	c.markBroken()
	return c.Conn.Close()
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

// Receive waits for the next message.
func (c *Conn) Receive() (Message, error) {
	for {
		var m Message
		if err := c.decoder.Decode(&m); err != nil {
			return m, c.explain(err)
		}
		c.missed.Store(0)
		if m.Kind != ping {
			return m, nil
		}
	}
}

// explain words a read's error for the user.
func (c *Conn) explain(err error) error {
	if c.missed.Load() > beats {
		return ErrSilent
	}
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return errors.New("its runner is gone")
	}
	return err
}

// write sends what is queued, until the link breaks.
func (c *Conn) write() {
	defer c.markBroken()
	encoder := json.NewEncoder(c.Conn)
	for {
		select {
		case <-c.wake:
		case <-c.broken:
			return
		}
		for _, m := range c.takeOutbox() {
			if encoder.Encode(m) != nil {
				return
			}
		}
	}
}

func (c *Conn) takeOutbox() []Message {
	c.mu.Lock()
	defer c.mu.Unlock()
	batch := c.outbox
	c.outbox = nil
	return batch
}

// beat sends pings, and fails the link once too many have passed with nothing received.
func (c *Conn) beat(interval time.Duration) {
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	for c.missed.Add(1) <= beats {
		c.Send(Message{Kind: ping})
		select {
		case <-ticker.C:
		case <-c.broken:
			return
		}
	}
	_ = c.SetDeadline(time.Now()) // This fails the pending read.
}
