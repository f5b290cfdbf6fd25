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
	// A parcel is its number and its length, and then that many bytes. An empty one takes leave of its lane.
	parcelHead = 8
	parcelSize = 128 << 10
	// backlog is how far writes may run ahead of the lanes.
	backlog = 2 * parcelSize
)

// A bond is one stream of bytes, carried in numbered parcels by whichever lanes
// it has at the time. It breaks if any lane does.
type bond struct {
	mu                        sync.Mutex
	readable, writable, ready sync.Cond
	err                       error
	lanes                     map[*lane]bool

	unsent bytes.Buffer
	sent   uint32

	// arrived holds parcels until it is their turn. HTTP/2's windows bound it.
	arrived map[uint32]*parcel
	next    uint32
}

type lane struct {
	io.ReadWriteCloser
	leaving bool
}

type parcel struct {
	buffer [parcelHead + parcelSize]byte
	unread []byte
}

var parcels = sync.Pool{New: func() any { return new(parcel) }}

func newBond() *bond {
	b := &bond{lanes: map[*lane]bool{}, arrived: map[uint32]*parcel{}}
	b.readable.L, b.writable.L, b.ready.L = &b.mu, &b.mu, &b.mu
	return b
}

// carry uses conn as a lane, and closes it once ctx has ended, the other end has left it, or the bond breaks.
func (b *bond) carry(ctx context.Context, conn io.ReadWriteCloser) {
	defer conn.Close()
	l := &lane{ReadWriteCloser: conn}
	b.mu.Lock()
	broken := b.err != nil
	b.lanes[l] = true
	b.mu.Unlock()
	if broken {
		return
	}
	defer context.AfterFunc(ctx, func() { b.leave(l) })()
	var sending sync.WaitGroup
	sending.Go(func() { b.fail(b.send(l)) })
	b.fail(b.receive(l))
	b.leave(l)
	sending.Wait()
	b.mu.Lock()
	defer b.mu.Unlock()
	delete(b.lanes, l)
}

func (b *bond) leave(l *lane) {
	b.mu.Lock()
	defer b.mu.Unlock()
	l.leaving = true
	b.ready.Broadcast()
}

func (b *bond) send(l *lane) error {
	for p := new(parcel); ; {
		b.mu.Lock()
		for b.unsent.Len() == 0 && !l.leaving && b.err == nil {
			b.ready.Wait()
		}
		n, err := 0, b.err
		if !l.leaving {
			n, _ = b.unsent.Read(p.buffer[parcelHead:])
		}
		binary.BigEndian.PutUint64(p.buffer[:], uint64(b.sent)<<32|uint64(n))
		b.sent += uint32(min(n, 1))
		if b.writable.Signal(); b.unsent.Len() > 0 {
			b.ready.Signal()
		}
		b.mu.Unlock()
		if err == nil {
			_, err = l.Write(p.buffer[:parcelHead+n])
		}
		if err != nil || n == 0 {
			return err
		}
	}
}

func (b *bond) receive(l *lane) error {
	for r := bufio.NewReader(l); ; {
		p := parcels.Get().(*parcel)
		if _, err := io.ReadFull(r, p.buffer[:parcelHead]); err != nil {
			return err
		}
		number, size := binary.BigEndian.Uint32(p.buffer[:]), binary.BigEndian.Uint32(p.buffer[4:])
		switch {
		case size == 0:
			return nil
		case size > parcelSize:
			return errors.New("something else has written to the connection")
		}
		p.unread = p.buffer[parcelHead:][:size]
		if _, err := io.ReadFull(r, p.unread); err != nil {
			return err
		}
		b.mu.Lock()
		b.arrived[number] = p
		b.readable.Signal()
		b.mu.Unlock()
	}
}

// fail breaks the bond, unless err is nil.
func (b *bond) fail(err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if err == nil || b.err != nil {
		return
	}
	b.err = err
	for l := range b.lanes {
		_ = l.Close() // which ends its reads and writes
	}
	b.readable.Broadcast()
	b.writable.Broadcast()
	b.ready.Broadcast()
}

func (b *bond) Read(to []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for b.arrived[b.next] == nil {
		if b.err != nil {
			return 0, b.err
		}
		b.readable.Wait()
	}
	p := b.arrived[b.next]
	n := copy(to, p.unread)
	if p.unread = p.unread[n:]; len(p.unread) == 0 {
		delete(b.arrived, b.next)
		b.next++
		parcels.Put(p)
	}
	return n, nil
}

func (b *bond) Write(data []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for b.unsent.Len() >= backlog && b.err == nil {
		b.writable.Wait()
	}
	if b.err != nil {
		return 0, b.err
	}
	b.ready.Signal()
	return b.unsent.Write(data)
}

func (b *bond) close() { b.fail(net.ErrClosed) }
