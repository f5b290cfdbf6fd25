package ssh

import (
	"bytes"
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sortie/sortie/test/testenv"
)

func TestBondKeepsOrderWhileLanesComeAndGo(t *testing.T) {
	near := newBond()
	defer near.close()
	far := newBond()
	addLane := func(ctx context.Context) {
		nearEnd, farEnd := net.Pipe()
		go near.runLane(ctx, nearEnd)
		go far.runLane(context.Background(), farEnd)
	}
	addLane(context.Background())
	go func() { _, _ = io.Copy(far, far) }()

	source := rand.NewChaCha8([32]byte{})
	random := rand.New(source)
	want := make([]byte, 8<<20)
	_, _ = source.Read(want)
	go func() {
		rest := want
		for len(rest) > 0 {
			ctx, leave := context.WithCancel(context.Background())
			for range random.IntN(4) {
				addLane(ctx)
			}
			for range 5 {
				size := min(len(rest), random.IntN(1<<random.IntN(20)))
				n, _ := near.Write(rest[:size])
				rest = rest[n:]
			}
			leave()
		}
	}()

	got := make([]byte, len(want))
	_, err := io.ReadFull(near, got)
	testenv.Must(t, err)
	if !bytes.Equal(got, want) {
		t.Error("the echo differs")
	}
}

func TestBondBreaksWithAnyLane(t *testing.T) {
	b := newBond()
	whole, _ := net.Pipe()
	broken, other := net.Pipe()
	go b.runLane(t.Context(), whole)
	go b.runLane(t.Context(), broken)
	testenv.Must(t, other.Close())

	if _, err := b.Read(make([]byte, 1)); err == nil {
		t.Error("it reads on")
	}
	if _, err := b.Write([]byte("x")); err == nil {
		t.Error("it writes on")
	}
}

func TestBondBreaksAtForeignOutput(t *testing.T) {
	b := newBond()
	lane, other := net.Pipe()
	go b.runLane(t.Context(), lane)
	_, err := io.WriteString(other, "Your quota is nearly used\n")
	testenv.Must(t, err)

	_, err = b.Read(make([]byte, 1))
	if err == nil || err.Error() != "something else has written to the connection" {
		t.Errorf("a read gives %v", err)
	}
}

// A fakeHub is the far end of a bond, which counts the relays that it is asked for.
type fakeHub struct {
	*bond
	refuses     bool
	asked, open atomic.Int32
}

func (h *fakeHub) startRelay(context.Context) (net.Conn, error) {
	h.asked.Add(1)
	if h.refuses {
		return nil, errors.New("open failed: administratively prohibited")
	}

	near, far := net.Pipe()
	go func() {
		h.open.Add(1)
		defer h.open.Add(-1)
		_, _ = readGreeting(far)
		_, _ = far.Write([]byte{byte(roleHub)})
		h.runLane(context.Background(), far)
	}()
	return near, nil
}

// connect returns the client's end of a bond whose first answer takes this long.
func (h *fakeHub) connect(t *testing.T, latency time.Duration) net.Conn {
	near, far := net.Pipe()
	conn := bondOfManyLanes(near, h.startRelay)
	t.Cleanup(func() { _ = conn.Close() })
	_, err := readGreeting(far)
	testenv.Must(t, err)
	go h.runLane(context.Background(), far)
	go func() { _, _ = io.Copy(io.Discard, h) }()

	time.Sleep(latency)
	_, err = h.Write([]byte{0})
	testenv.Must(t, err)
	_, err = conn.Read(make([]byte, 1))
	testenv.Must(t, err)
	return conn
}

func TestLanesAreHeldOnlyWhileAFarLinkIsBusy(t *testing.T) {
	for name, c := range map[string]struct {
		latency     time.Duration
		refuses     bool
		open, asked int32
	}{
		"near":    {latency: time.Millisecond},
		"far":     {latency: 100 * time.Millisecond, open: 3, asked: 6},
		"refused": {latency: 100 * time.Millisecond, refuses: true, asked: 3},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				hub := &fakeHub{bond: newBond(), refuses: c.refuses}
				conn := hub.connect(t, c.latency)
				data := make([]byte, busyBytes)

				for range 2 {
					for range 2 {
						_, err := conn.Write(data)
						testenv.Must(t, err)
						synctest.Wait()
					}
					if open := hub.open.Load(); open != c.open {
						t.Errorf("while busy it has %d more lanes", open)
					}

					time.Sleep(2 * busyTime)
					if open := hub.open.Load(); open != 0 {
						t.Errorf("while idle it has %d more lanes", open)
					}
				}
				if asked := hub.asked.Load(); asked != c.asked {
					t.Errorf("it has asked for %d lanes", asked)
				}
			})
		})
	}
}
