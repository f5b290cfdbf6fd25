package link

import (
	"errors"
	"net"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sortie/sortie/test/testenv"
)

func TestOnlyHoldersOfTheKeyMeet(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	testenv.Must(t, err)
	defer listener.Close()
	key, addresses := NewKey(), []string{listener.Addr().String()}
	testenv.Must(t, key.Serve(listener, time.Minute, func(c *Conn) {
		for m, err := c.Receive(); err == nil; m, err = c.Receive() {
			c.Send(m)
		}
	}))
	if _, err := NewKey().Dial(t.Context(), addresses, time.Minute); err == nil {
		t.Error("another run's node is let in")
	}
	conn, err := key.Dial(t.Context(), addresses, time.Minute)
	testenv.Must(t, err)
	defer conn.Close()
	conn.Send(Message{Kind: Hello, Node: 7})
	if m, err := conn.Receive(); err != nil || m.Node != 7 {
		t.Error(m, err)
	}
}

func TestALinkOutlastsALongQuietButNotASilentPeer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		near, far := net.Pipe()
		conn, peer := NewConn(near, time.Minute), NewConn(far, time.Minute)
		defer conn.Close()
		defer peer.Close()
		go func() { _, _ = peer.Receive() }()
		time.AfterFunc(time.Hour, func() { peer.Send(Message{Kind: Stop}) })
		if m, err := conn.Receive(); err != nil || m.Kind != Stop {
			t.Errorf("after a quiet hour: %v, %v", m, err)
		}
	})
	synctest.Test(t, func(t *testing.T) {
		near, _ := net.Pipe()
		conn := NewConn(near, time.Minute)
		defer conn.Close()
		began := time.Now()
		if _, err := conn.Receive(); !errors.Is(err, ErrSilent) || time.Since(began) != time.Minute {
			t.Errorf("with a silent peer: %v after %v", err, time.Since(began))
		}
	})
}
