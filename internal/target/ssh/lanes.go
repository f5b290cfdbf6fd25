package ssh

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net"
	"path/filepath"
	"runtime"
	"sync"
	"sync/atomic"
	"time"
)

// One ssh channel moves 2 MB in a round trip, so a far link needs several. They
// are held only while they are busy, since a server allows a login ten or so.
const (
	extraLanes = 3
	farther    = 30 * time.Millisecond
	// A connection is busy while it moves busyBytes in every busyTime.
	busyBytes = 1 << 20
	busyTime  = time.Second
)

// A greeting is the first thing that a runner hears: its part, and the bond's name.
type greeting [1 + 16]byte

// The parts of a runner.
const (
	alone = 'a'
	host  = 'h'
	relay = 'r'
)

func (g greeting) as(part byte) []byte { return append([]byte{part}, g[1:]...) }

// socket is where a host takes lanes from its relays.
func (g greeting) socket() string {
	if dir := socketDir(runtime.GOOS); dir != "" {
		return filepath.Join(dir, fmt.Sprintf("lanes-%x", g[1:]))
	}
	return ""
}

// A nearEnd is the client's end of a bond, which widens it as needed.
type nearEnd struct {
	*bond
	greeting greeting
	greeted  time.Time
	// latency is how long the first answer took.
	latency, moved atomic.Int64
	// progress gets a value for every busyBytes.
	progress chan struct{}
}

// bondTo returns the connection to the runner behind first. another, if set, starts one more runner beside it.
func bondTo(first net.Conn, another func(context.Context) (net.Conn, error)) net.Conn {
	e := &nearEnd{bond: newBond(), greeted: time.Now(), progress: make(chan struct{}, 1)}
	_, _ = rand.Read(e.greeting[:]) // it cannot fail
	ctx, cancel := context.WithCancel(context.Background())
	part := byte(alone)
	if another != nil {
		part = host
		go e.govern(ctx, another)
	}
	go func() {
		defer cancel()
		_, _ = first.Write(e.greeting.as(part)) // if it has failed, the read says so
		e.carry(context.Background(), first)
	}()
	return pipeConn{e, e, func() { e.close(); _ = first.Close() }}
}

func (e *nearEnd) Read(p []byte) (int, error) {
	n, err := e.bond.Read(p)
	e.latency.CompareAndSwap(0, int64(time.Since(e.greeted)))
	return e.count(n), err
}

func (e *nearEnd) Write(p []byte) (int, error) {
	n, err := e.bond.Write(p)
	return e.count(n), err
}

func (e *nearEnd) count(n int) int {
	if moved := e.moved.Add(int64(n)); moved%busyBytes < int64(n) {
		select {
		case e.progress <- struct{}{}:
		default:
		}
	}
	return n
}

// govern adds lanes while the connection is busy, until one is refused or ctx ends.
func (e *nearEnd) govern(ctx context.Context, another func(context.Context) (net.Conn, error)) {
	busy := func() bool {
		select {
		case <-e.progress:
			return true
		case <-ctx.Done():
		case <-time.After(busyTime):
		}
		return false
	}
	for refused := new(atomic.Bool); !refused.Load(); {
		select {
		case <-ctx.Done():
			return
		case <-e.progress:
		}
		if !busy() || time.Duration(e.latency.Load()) < farther {
			continue
		}
		wide, narrow := context.WithCancel(ctx)
		var lanes sync.WaitGroup
		for range extraLanes {
			lanes.Go(func() {
				if conn, err := e.openLane(wide, another); err == nil {
					e.carry(wide, conn)
				} else if wide.Err() == nil {
					refused.Store(true)
				}
			})
		}
		for busy() { // it waits
		}
		narrow()
		lanes.Wait()
	}
}

// openLane returns a lane once the host has taken it.
func (e *nearEnd) openLane(ctx context.Context, another func(context.Context) (net.Conn, error)) (net.Conn, error) {
	conn, err := another(ctx)
	if err != nil {
		return nil, err
	}
	_, _ = conn.Write(e.greeting.as(relay)) // if it has failed, the read says so
	if _, err := io.ReadFull(conn, make([]byte, 1)); err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	return conn, nil
}

// farEnd plays the part that the client asks for. For all but a relay, that is to call serve.
func farEnd(r io.Reader, w io.Writer, serve func(io.Reader, io.Writer)) {
	var g greeting
	if _, err := io.ReadFull(r, g[:]); err != nil {
		return
	}
	if g[0] == relay {
		relayLane(g.socket(), r, w)
		return
	}
	b := newBond()
	defer b.close()
	go b.carry(context.Background(), pipeConn{r, w, func() {}})
	if socket := g.socket(); g[0] == host && socket != "" {
		if listener, err := net.Listen("unix", socket); err == nil { // or it stays one lane
			defer listener.Close()
			go takeLanes(listener, b)
		}
	}
	serve(b, b)
}

func takeLanes(listener net.Listener, b *bond) {
	for {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		_, _ = conn.Write([]byte{host}) // if it has failed, the read says so
		go b.carry(context.Background(), conn)
	}
}

// relayLane joins its own ssh channel to the host. However that ends, both see a closed lane.
func relayLane(socket string, r io.Reader, w io.Writer) {
	conn, err := net.Dial("unix", socket)
	if err != nil {
		return
	}
	go func() {
		defer conn.Close()
		_, _ = io.Copy(conn, r)
	}()
	_, _ = io.Copy(w, conn)
}
