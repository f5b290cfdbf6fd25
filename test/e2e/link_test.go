//go:build e2e && linux

package e2e

import (
	"bytes"
	"io"
	"net"
	"os"
	"regexp"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sortie/sortie/test/slurmrig"
	"github.com/sortie/sortie/test/testenv"
)

// A link lies between one user's laptop and a rig's sshd or API server. It counts, and it can be slowed or cut.
type link struct {
	port           string
	sent, received atomic.Int64
	logins         atomic.Int64
	// cutAfter, if positive, cuts the link once this many more bytes have gone either way.
	cutAfter atomic.Int64
	down     atomic.Bool
	// far adds a round trip of 100 ms.
	far atomic.Bool

	mu    sync.Mutex
	conns []net.Conn
}

func newLink(t testing.TB, r *slurmrig.Rig) *link {
	config, err := os.ReadFile(r.SSHConfig())
	testenv.Must(t, err)
	return newLinkTo(t, "127.0.0.1:"+string(regexp.MustCompile(`Port (\d+)`).FindSubmatch(config)[1]))
}

func newLinkTo(t testing.TB, server string) *link {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	testenv.Must(t, err)
	l := &link{port: strconv.Itoa(listener.Addr().(*net.TCPAddr).Port)}
	t.Cleanup(func() {
		_ = listener.Close()
		l.cut() // which also ends ssh's shared connection
	})
	go func() {
		for {
			near, err := listener.Accept()
			if err != nil {
				return
			}
			if l.down.Load() { // it greets first, or it would pass for a busy sshd
				_, _ = io.WriteString(near, "SSH-2.0-down\r\n")
				_, _ = near.Read(make([]byte, 256))
				_ = near.Close()
				continue
			}
			far, err := net.Dial("tcp", server)
			if err != nil {
				_ = near.Close()
				continue
			}
			l.logins.Add(1)
			l.mu.Lock()
			l.conns = append(l.conns, near, far)
			l.mu.Unlock()
			go l.carry(far, near, &l.sent)
			go l.carry(near, far, &l.received)
		}
	}()
	return l
}

func (l *link) carry(to io.WriteCloser, from io.ReadCloser, count *atomic.Int64) {
	type packet struct {
		data []byte
		due  time.Time
	}
	travelling := make(chan packet, 4096)
	defer close(travelling)
	go func() {
		defer to.Close()
		for p := range travelling {
			time.Sleep(time.Until(p.due))
			if _, err := to.Write(p.data); err != nil {
				_ = from.Close()
			}
		}
	}()
	for chunk := make([]byte, 256<<10); ; {
		n, err := from.Read(chunk)
		count.Add(int64(n))
		if l.cutAfter.Load() > 0 && l.cutAfter.Add(int64(-n)) <= 0 {
			l.cut()
		}
		p := packet{bytes.Clone(chunk[:n]), time.Now()}
		if l.far.Load() {
			p.due = p.due.Add(50 * time.Millisecond)
		}
		if travelling <- p; err != nil {
			return
		}
	}
}

func (l *link) cut() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, conn := range l.conns {
		_ = conn.Close()
	}
	l.conns = nil
}
