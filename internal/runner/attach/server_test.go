package attach

import (
	"context"
	"crypto"
	"crypto/ed25519"
	"crypto/sha256"
	"io"
	"net"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/sortie/sortie/test/testenv"
)

func listen(t *testing.T) net.Listener {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	testenv.Must(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	return listener
}

func portOf(listener net.Listener) int { return listener.Addr().(*net.TCPAddr).Port }

func dial(t *testing.T, address string) *net.TCPConn {
	conn, err := net.Dial("tcp", address)
	testenv.Must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	return conn.(*net.TCPConn)
}

// serve runs a server until ctx ends.
func serve(ctx context.Context, t *testing.T, server Server) Endpoint {
	listener := listen(t)
	endpoint := Endpoint{Addresses: []string{listener.Addr().String()}, Key: "right"}
	server.SilenceLimit = time.Minute
	go server.Serve(ctx, listener, endpoint)
	return endpoint
}

func connect(t *testing.T, endpoint Endpoint) *Client {
	client, err := NewClient(dial(t, endpoint.Addresses[0]), endpoint)
	testenv.Must(t, err)
	return client
}

func TestOnlyTheKeyIsAccepted(t *testing.T) {
	endpoint := serve(t.Context(), t, Server{})
	address := endpoint.Addresses[0]
	connect(t, endpoint)

	wrong := Endpoint{Key: "wrong"}
	if _, err := NewClient(dial(t, address), wrong); err == nil {
		t.Error("a client took another run's server for its own")
	}
	for name, auth := range map[string][]ssh.AuthMethod{
		"nothing":     nil,
		"a password":  {ssh.Password("right")},
		"another key": {ssh.PublicKeys(wrong.signer(clientEnd))},
	} {
		config := &ssh.ClientConfig{Auth: auth, HostKeyCallback: ssh.FixedHostKey(endpoint.signer(serverEnd).PublicKey())}
		if _, _, _, err := ssh.NewClientConn(dial(t, address), "", config); err == nil {
			t.Errorf("a client came in with %s", name)
		}
	}
}

// A later client attaches to runs that an earlier sortie has started.
func TestKeysAreDerivedAsEver(t *testing.T) {
	endpoint := Endpoint{Key: "right"}
	for end, name := range map[string]string{serverEnd: "node", clientEnd: "visitor"} {
		want, err := ssh.NewPublicKey(keyFromText(name + "\x00right"))
		testenv.Must(t, err)
		if ssh.FingerprintSHA256(endpoint.signer(end).PublicKey()) != ssh.FingerprintSHA256(want) {
			t.Errorf("the key of the end %q has changed", name)
		}
	}
}

func keyFromText(text string) crypto.PublicKey {
	seed := sha256.Sum256([]byte(text))
	return ed25519.NewKeyFromSeed(seed[:]).Public()
}

func TestServerIsHereOnlyIfItsKeyFitsAPortOfThisMachine(t *testing.T) {
	endpoint := serve(t.Context(), t, Server{})
	if !endpoint.IsHere() {
		t.Error("a server of this machine is not here")
	}
	if elsewhere := (Endpoint{Addresses: endpoint.Addresses, Key: "another's"}); elsewhere.IsHere() {
		t.Error("a server that has the same port on another machine is here")
	}
	if free := (Endpoint{Addresses: []string{"127.0.0.1:0"}, Key: endpoint.Key}); free.IsHere() {
		t.Error("a server whose port is free is here")
	}
}

func TestPortIsCarriedWithHalfCloses(t *testing.T) {
	// The service answers only once it has read to the end.
	service := listen(t)
	go func() {
		conn, err := service.Accept()
		if err != nil {
			return
		}
		defer conn.Close()
		question, _ := io.ReadAll(conn)
		_, _ = io.WriteString(conn, strings.ToUpper(string(question)))
	}()

	client := connect(t, serve(t.Context(), t, Server{Hosts: []string{"127.0.0.1"}}))
	local := listen(t)
	browser := dial(t, local.Addr().String())
	accepted, err := local.Accept()
	testenv.Must(t, err)
	carried := make(chan error, 1)
	go func() { carried <- client.ForwardPort(accepted, portOf(service)) }()

	_, err = io.WriteString(browser, "hello")
	testenv.Must(t, err)
	testenv.Must(t, browser.CloseWrite())
	answer, err := io.ReadAll(browser)
	if err != nil || string(answer) != "HELLO" {
		t.Errorf("the answer is %q, %v", answer, err)
	}
	testenv.Must(t, <-carried)
}

func TestRefusalsAreInTheServersWords(t *testing.T) {
	client := connect(t, serve(t.Context(), t, Server{Hosts: []string{"127.0.0.1"}}))
	if err := client.ForwardPort(nil, 0); err == nil || err.Error() != "nothing listens on port 0" {
		t.Errorf("a closed port gives %v", err)
	}

	_, _, err := client.openChannel("newer@sortie", nil)
	if err == nil || err.Error() != "this run was started by an earlier sortie, which cannot do that" {
		t.Errorf("an unknown channel gives %v", err)
	}
}

func TestServerHangsUpWhenItStops(t *testing.T) {
	ctx, stop := context.WithCancel(t.Context())
	client := connect(t, serve(ctx, t, Server{}))
	if client.IsGone() {
		t.Error("a new connection is gone")
	}

	stop()
	<-client.gone
	if !client.IsGone() {
		t.Error("a closed connection is not gone")
	}
}

// A lossyConn drops what is written to it once isCut is set, as a laptop's link does when its lid is closed.
type lossyConn struct {
	net.Conn
	isCut atomic.Bool
}

func (c *lossyConn) Write(p []byte) (int, error) {
	if c.isCut.Load() {
		return len(p), nil
	}
	return c.Conn.Write(p)
}

// bufferedPipe is net.Pipe for a protocol in which both ends write first.
func bufferedPipe() (near, far net.Conn) {
	near, nearInside := net.Pipe()
	far, farInside := net.Pipe()
	go join(nearInside, farInside)
	return near, far
}

func TestSilentClientIsDroppedAndAnIdleOneIsNot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		endpoint := Endpoint{Key: "right"}
		near, far := bufferedPipe()
		go Server{SilenceLimit: time.Minute}.serveConn(t.Context(), far, Server{}.config(endpoint))
		link := &lossyConn{Conn: near}
		client, err := NewClient(link, endpoint)
		testenv.Must(t, err)

		time.Sleep(5*time.Minute + time.Second)
		if client.IsGone() {
			t.Fatal("an idle client was dropped")
		}

		link.isCut.Store(true)
		cut := time.Now()
		<-client.gone
		if waited := time.Since(cut); waited != 59*time.Second {
			t.Errorf("it was dropped %v after the cut, which came a second after its last answer", waited)
		}
	})
}
