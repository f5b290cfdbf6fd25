package attach

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"net"
	"os/exec"
	"strconv"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/sortie/sortie/internal/lib/backoff"
)

// A Server is a node's attach server.
type Server struct {
	// Command returns what a session is to run, with its folder and variables.
	Command func(Session) (*exec.Cmd, error)
	// OnSession is called as a session begins. The function that it returns is called as the session ends.
	OnSession func(Session) (ended func(code int))
	// Hosts are the node's names for itself, on which a port is looked for.
	Hosts []string
	// PrivateDir is a folder that only the run's user can read.
	PrivateDir string
	// SilenceLimit is how long a client may be silent.
	SilenceLimit time.Duration
}

// Serve accepts the clients that hold the key. When ctx ends it hangs up on them all.
func (srv Server) Serve(ctx context.Context, listener net.Listener, endpoint Endpoint) {
	config := serverConfig(endpoint)
	context.AfterFunc(ctx, func() { _ = listener.Close() })
	for ctx.Err() == nil {
		raw, err := listener.Accept()
		if err != nil { // The listener is closed, or the process is out of descriptors for now.
			_ = backoff.Sleep(ctx, 100*time.Millisecond)
			continue
		}
		go srv.serveConn(ctx, raw, config)
	}
}

func serverConfig(endpoint Endpoint) *ssh.ServerConfig {
	clientKey := endpoint.signer(clientEnd).PublicKey().Marshal()
	config := &ssh.ServerConfig{
		PublicKeyCallback: func(_ ssh.ConnMetadata, key ssh.PublicKey) (*ssh.Permissions, error) {
			if !bytes.Equal(key.Marshal(), clientKey) {
				return nil, errors.New("that is not this run's key")
			}
			return &ssh.Permissions{}, nil
		},
	}
	config.AddHostKey(endpoint.signer(serverEnd))
	return config
}

// serveConn serves one client until it leaves, or stays silent for too long.
func (srv Server) serveConn(ctx context.Context, raw net.Conn, config *ssh.ServerConfig) {
	ctx, hangUp := context.WithCancel(ctx)
	defer hangUp()
	context.AfterFunc(ctx, func() { _ = raw.Close() })
	silence := time.AfterFunc(srv.SilenceLimit, hangUp)
	defer silence.Stop()

	conn, channels, requests, err := ssh.NewServerConn(raw, config)
	if err != nil {
		return
	}
	go ssh.DiscardRequests(requests)
	go srv.keepAlive(ctx, conn, silence)

	for offer := range channels {
		go srv.serveChannel(conn, offer)
	}
}

// keepAlive puts off the silence timer each time that the client answers.
// A laptop that vanishes must not hold an allocation.
func (srv Server) keepAlive(ctx context.Context, conn ssh.Conn, silence *time.Timer) {
	for {
		silence.Reset(srv.SilenceLimit)
		if err := backoff.Sleep(ctx, srv.SilenceLimit/10); err != nil {
			return
		}
		if _, _, err := conn.SendRequest(keepaliveRequest, wantReply, nil); err != nil {
			return
		}
	}
}

func (srv Server) serveChannel(conn ssh.Conn, offer ssh.NewChannel) {
	switch offer.ChannelType() {
	case portChannel:
		srv.servePort(offer)
		return
	case sessionChannel:
		var session Session
		if err := json.Unmarshal(offer.ExtraData(), &session); err == nil {
			srv.serveSession(conn, offer, session)
			return
		}
	}
	_ = offer.Reject(ssh.UnknownChannelType, "this run was started by an earlier sortie, which cannot do that")
}

func (srv Server) servePort(offer ssh.NewChannel) {
	port, _ := strconv.Atoi(string(offer.ExtraData())) // Nothing listens on port 0.
	conn, err := DialPort(srv.Hosts, port)
	if err != nil {
		_ = offer.Reject(ssh.ConnectionFailed, "nothing listens on port "+strconv.Itoa(port))
		return
	}
	defer conn.Close()

	channel, requests, err := offer.Accept()
	if err != nil {
		return
	}
	joinChannel(channel, requests, conn)
}

// DialPort connects to a port on the first of this machine's names that has it open.
func DialPort(hosts []string, port int) (net.Conn, error) {
	lastErr := errors.New("there is no host to dial")
	for _, host := range hosts {
		address := net.JoinHostPort(host, strconv.Itoa(port))
		conn, err := net.DialTimeout("tcp", address, 5*time.Second)
		if err == nil {
			return conn, nil
		}
		lastErr = err
	}
	return nil, lastErr
}
