package attach

import (
	"net"
	"strings"
	"testing"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/sortie/sortie/test/testenv"
)

func TestOnlyTheKeyOpens(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	testenv.Must(t, err)
	sign := Sign{Key: "right"}
	go Room{Patience: time.Minute}.Serve(t.Context(), listener, sign)
	dial := func() net.Conn {
		conn, err := net.Dial("tcp", listener.Addr().String())
		testenv.Must(t, err)
		return conn
	}

	visitor, err := Enter(dial(), sign)
	testenv.Must(t, err)
	defer visitor.Close()
	if _, err := Enter(dial(), Sign{Key: "wrong"}); err == nil {
		t.Error("a visitor took another run's door for its own")
	}
	for name, auth := range map[string][]ssh.AuthMethod{
		"nothing": nil, "a password": {ssh.Password("right")}, "another key": {ssh.PublicKeys(Sign{Key: "wrong"}.signer(visitorEnd))},
	} {
		if _, _, _, err := ssh.NewClientConn(dial(), "", &ssh.ClientConfig{Auth: auth, HostKeyCallback: ssh.InsecureIgnoreHostKey()}); err == nil {
			t.Errorf("a stranger came in with %s", name)
		}
	}
}

func TestADoorIsHereOnlyIfItsKeyOpensAPortOfThisMachine(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	testenv.Must(t, err)
	sign := Sign{Addresses: []string{listener.Addr().String()}, Key: "right"}
	go Room{Patience: time.Minute}.Serve(t.Context(), listener, sign)
	if !sign.IsHere() {
		t.Error("a door of this machine is not here")
	}
	if (Sign{Addresses: sign.Addresses, Key: "another's"}).IsHere() {
		t.Error("a door that has the same port on another machine is here")
	}
	if testenv.Must(t, listener.Close()); sign.IsHere() {
		t.Error("a door whose port is free is here")
	}
}

// A slowWriter stands for a terminal that is paused.
type slowWriter struct{ strings.Builder }

func (w *slowWriter) Write(p []byte) (int, error) {
	time.Sleep(1200 * time.Millisecond)
	return w.Builder.Write(p)
}

func TestOutputOutlastsItsCommandAndASlowReader(t *testing.T) {
	output, ended := make(chan []byte, 2), make(chan struct{})
	output <- []byte("the ")
	output <- []byte("end")
	close(ended)
	var got slowWriter
	if relay(&got, output, ended); got.String() != "the end" {
		t.Errorf("got %q", got.String())
	}
}
