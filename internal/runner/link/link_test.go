package link

import (
	"net"
	"testing"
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
