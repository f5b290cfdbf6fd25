package ssh

import (
	"context"
	"crypto/rand"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"time"
)

// One ssh channel moves 2 MB in a round trip, so a far link needs several. They
// are held only while they are busy, since a server allows a login ten or so.
const (
	extraLanes = 3
	// farLatency is the least round trip for which more lanes pay.
	farLatency = 30 * time.Millisecond
	// A connection is busy while it moves busyBytes in every busyTime.
	busyBytes = 1 << 20
	busyTime  = time.Second
)

// A startFunc starts one more runner on the same host, and returns the connection to it.
type startFunc func(context.Context) (net.Conn, error)

// A clientBond is the client's end of a bond. It measures the traffic, to tell when more lanes would help.
type clientBond struct {
	*bond
	id      bondID
	started time.Time
	// latency is how long the first answer took, as a time.Duration.
	latency atomic.Int64
	// moved counts the bytes of both directions.
	moved atomic.Int64
	// progress gets a value for every busyBytes.
	progress chan struct{}
}

func newClientBond() *clientBond {
	b := &clientBond{bond: newBond(), started: time.Now(), progress: make(chan struct{}, 1)}
	_, _ = rand.Read(b.id[:]) // It cannot fail.
	return b
}

// bondOfOneLane returns the connection to the runner behind first.
func bondOfOneLane(first net.Conn) net.Conn {
	b := newClientBond()
	go b.runFirstLane(first, roleAlone)
	return b.conn(first)
}

// bondOfManyLanes is bondOfOneLane, but uses startRelay for more lanes while the connection is busy.
func bondOfManyLanes(first net.Conn, startRelay startFunc) net.Conn {
	b := newClientBond()
	ctx, cancel := context.WithCancel(context.Background())
	go b.manageLanes(ctx, startRelay)
	go func() {
		defer cancel()
		b.runFirstLane(first, roleHub)
	}()
	return b.conn(first)
}

func (b *clientBond) runFirstLane(first net.Conn, r role) {
	_ = greeting{role: r, bond: b.id}.write(first) // If it has failed, the read says so.
	b.runLane(context.Background(), first)
}

func (b *clientBond) conn(first net.Conn) net.Conn {
	closeAll := func() {
		b.close()
		_ = first.Close() // It may not be a lane yet.
	}
	return pipeConn{Reader: b, Writer: b, close: closeAll}
}

func (b *clientBond) Read(p []byte) (int, error) {
	n, err := b.bond.Read(p)
	b.latency.CompareAndSwap(0, int64(time.Since(b.started)))
	b.count(n)
	return n, err
}

func (b *clientBond) Write(p []byte) (int, error) {
	n, err := b.bond.Write(p)
	b.count(n)
	return n, err
}

// count adds n to the bytes moved, and reports progress if that passes a multiple of busyBytes.
func (b *clientBond) count(n int) {
	moved := b.moved.Add(int64(n))
	if moved%busyBytes >= int64(n) {
		return
	}
	select {
	case b.progress <- struct{}{}:
	default:
	}
}

// staysBusy waits for the next busyBytes, and reports whether they came in time.
func (b *clientBond) staysBusy(ctx context.Context) bool {
	select {
	case <-b.progress:
		return true
	case <-ctx.Done():
		return false
	case <-time.After(busyTime):
		return false
	}
}

// manageLanes adds lanes whenever a far connection is busy, until one is refused or ctx ends.
func (b *clientBond) manageLanes(ctx context.Context, startRelay startFunc) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-b.progress:
		}
		if !b.staysBusy(ctx) || time.Duration(b.latency.Load()) < farLatency {
			continue
		}
		if wasRefused := b.runExtraLanes(ctx, startRelay); wasRefused {
			return
		}
	}
}

// runExtraLanes holds extraLanes more lanes for as long as the connection is busy.
func (b *clientBond) runExtraLanes(ctx context.Context, startRelay startFunc) (wasRefused bool) {
	lanesCtx, closeLanes := context.WithCancel(ctx)
	var refused atomic.Bool
	var lanes sync.WaitGroup
	for range extraLanes {
		lanes.Go(func() {
			conn, err := b.openLane(lanesCtx, startRelay)
			if err == nil {
				b.runLane(lanesCtx, conn)
			} else if lanesCtx.Err() == nil {
				refused.Store(true)
			}
		})
	}

	for isBusy := true; isBusy; {
		isBusy = b.staysBusy(ctx)
	}
	closeLanes()
	lanes.Wait()
	return refused.Load()
}

// openLane starts a relay, and returns the connection to it once the hub has taken it.
func (b *clientBond) openLane(ctx context.Context, startRelay startFunc) (net.Conn, error) {
	conn, err := startRelay(ctx)
	if err != nil {
		return nil, err
	}

	_ = greeting{role: roleRelay, bond: b.id}.write(conn) // If it has failed, the read says so.
	var accepted [1]byte
	if _, err := io.ReadFull(conn, accepted[:]); err != nil {
		_ = conn.Close()
		return nil, err
	}
	return conn, nil
}
