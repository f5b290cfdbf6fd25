package ssh

import (
	"bufio"
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"sync"
)

const (
	// headerSize is that of a packet's number and length, which that many bytes follow.
	// An empty packet says that its sender is leaving the lane.
	headerSize = 8
	maxPayload = 128 << 10
	// maxUnsent is how far writes may run ahead of the lanes.
	maxUnsent = 2 * maxPayload
)

// A bond is one stream of bytes, carried in numbered packets by whichever connections
// it has at the time. Those are its lanes. It breaks if any lane does.
type bond struct {
	mu sync.Mutex
	// Read waits for canRead, Write for canWrite, and each lane's sender for canSend.
	canRead, canWrite, canSend sync.Cond
	// err is set once the bond has broken.
	err   error
	lanes map[*lane]bool

	unsent     bytes.Buffer
	nextToSend uint32

	// arrived holds packets until it is their turn. HTTP/2's windows bound it.
	arrived    map[uint32]*packet
	nextToRead uint32
}

// A lane is one of a bond's connections.
type lane struct {
	io.ReadWriteCloser
	isLeaving bool
}

type packet struct {
	buffer [headerSize + maxPayload]byte
	// unread is the part of the payload that Read has yet to return.
	unread []byte
}

var packetPool = sync.Pool{New: func() any { return new(packet) }}

func newBond() *bond {
	b := &bond{lanes: map[*lane]bool{}, arrived: map[uint32]*packet{}}
	b.canRead.L = &b.mu
	b.canWrite.L = &b.mu
	b.canSend.L = &b.mu
	return b
}

// runLane uses conn as a lane. It closes conn once ctx has ended, the other end has left it, or the bond breaks.
func (b *bond) runLane(ctx context.Context, conn io.ReadWriteCloser) {
	defer conn.Close()
	l := &lane{ReadWriteCloser: conn}
	if !b.add(l) {
		return
	}
	defer b.remove(l)
	stopWatching := context.AfterFunc(ctx, func() { b.leave(l) })
	defer stopWatching()

	var sending sync.WaitGroup
	sending.Go(func() {
		if err := b.send(l); err != nil {
			b.fail(err)
		}
	})
	if err := b.receive(l); err != nil {
		b.fail(err)
	}
	b.leave(l)
	sending.Wait()
}

// add gives the bond a lane, and reports false if the bond has broken.
func (b *bond) add(l *lane) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.err != nil {
		return false
	}
	b.lanes[l] = true
	return true
}

func (b *bond) remove(l *lane) {
	b.mu.Lock()
	defer b.mu.Unlock()
	delete(b.lanes, l)
}

// leave makes a lane send its empty packet, and nothing after it.
func (b *bond) leave(l *lane) {
	b.mu.Lock()
	defer b.mu.Unlock()
	l.isLeaving = true
	b.canSend.Broadcast()
}

// send writes packets to a lane until it has left.
func (b *bond) send(l *lane) error {
	p := new(packet)
	for {
		size, err := b.fill(p, l)
		if err != nil {
			return err
		}
		if _, err := l.Write(p.buffer[:headerSize+size]); err != nil {
			return err
		}
		if size == 0 {
			return nil
		}
	}
}

// fill waits until a lane has something to send, puts that into p, and returns the size of its payload.
func (b *bond) fill(p *packet, l *lane) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for b.unsent.Len() == 0 && !l.isLeaving && b.err == nil {
		b.canSend.Wait()
	}
	if b.err != nil {
		return 0, b.err
	}

	size := 0
	number := b.nextToSend
	if !l.isLeaving {
		size, _ = b.unsent.Read(p.buffer[headerSize:]) // It is not empty.
		b.nextToSend++
	}
	binary.BigEndian.PutUint32(p.buffer[0:], number)
	binary.BigEndian.PutUint32(p.buffer[4:], uint32(size))

	b.canWrite.Signal()
	if b.unsent.Len() > 0 { // Another lane can take the rest meanwhile.
		b.canSend.Signal()
	}
	return size, nil
}

// receive reads packets from a lane until the other end has left it.
func (b *bond) receive(l *lane) error {
	r := bufio.NewReader(l)
	for {
		p := packetPool.Get().(*packet)
		if _, err := io.ReadFull(r, p.buffer[:headerSize]); err != nil {
			return err
		}
		number := binary.BigEndian.Uint32(p.buffer[0:])
		size := binary.BigEndian.Uint32(p.buffer[4:])
		if size == 0 {
			return nil
		}
		if size > maxPayload {
			return errors.New("something else has written to the connection")
		}

		p.unread = p.buffer[headerSize : headerSize+size]
		if _, err := io.ReadFull(r, p.unread); err != nil {
			return err
		}

		b.mu.Lock()
		b.arrived[number] = p
		b.canRead.Signal()
		b.mu.Unlock()
	}
}

// fail breaks the bond. The first error is kept.
func (b *bond) fail(err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.err != nil {
		return
	}

	b.err = err
	for l := range b.lanes {
		_ = l.Close() // This ends its reads and writes.
	}
	b.canRead.Broadcast()
	b.canWrite.Broadcast()
	b.canSend.Broadcast()
}

func (b *bond) Read(to []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for b.arrived[b.nextToRead] == nil {
		if b.err != nil {
			return 0, b.err
		}
		b.canRead.Wait()
	}

	p := b.arrived[b.nextToRead]
	n := copy(to, p.unread)
	p.unread = p.unread[n:]
	if len(p.unread) == 0 {
		delete(b.arrived, b.nextToRead)
		b.nextToRead++
		packetPool.Put(p)
	}
	return n, nil
}

func (b *bond) Write(data []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for b.unsent.Len() >= maxUnsent && b.err == nil {
		b.canWrite.Wait()
	}
	if b.err != nil {
		return 0, b.err
	}

	b.canSend.Signal()
	return b.unsent.Write(data)
}

func (b *bond) close() { b.fail(net.ErrClosed) }
