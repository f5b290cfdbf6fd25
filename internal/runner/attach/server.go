package attach

import (
	"bytes"
	"context"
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
	// OnClient, if set, is called as a client has proved its key. The function that it returns is called as it leaves.
	OnClient func() (left func())
	// IsAuthorized, if set, says whether a key other than the endpoint's may come in. It is given the KeyName.
	IsAuthorized func(keyName string) bool
	// Input, if set, is that of the node's first process.
	Input *Input
	// WorkDir is the folder from which SFTP's relative paths start.
	WorkDir string
	// Hosts are the node's names for itself, on which a port is looked for.
	Hosts []string
	// PrivateDir is a folder that only the run's user can read.
	PrivateDir string
	// SilenceLimit is how long a client may be silent.
	SilenceLimit time.Duration
}

// Serve accepts the clients that hold the key. When ctx ends it hangs up on them all.
func (srv Server) Serve(ctx context.Context, listener net.Listener, endpoint Endpoint) {
	config := srv.config(endpoint)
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

func (srv Server) config(endpoint Endpoint) *ssh.ServerConfig {
	clientKey := endpoint.signer(clientEnd).PublicKey().Marshal()
	config := &ssh.ServerConfig{
		PublicKeyCallback: func(_ ssh.ConnMetadata, key ssh.PublicKey) (*ssh.Permissions, error) {
			if bytes.Equal(key.Marshal(), clientKey) {
				return &ssh.Permissions{}, nil
			}
			if srv.IsAuthorized != nil && srv.IsAuthorized(KeyName(key)) {
				return &ssh.Permissions{}, nil
			}
			return nil, errors.New("that is not this run's key")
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
	if srv.OnClient != nil {
		left := srv.OnClient()
		defer left()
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
	case sessionChannel:
		srv.serveSession(conn, offer)
	case portChannel:
		srv.servePort(offer)
	case inputChannel:
		srv.serveInput(offer)
	case standardSessionChannel:
		srv.serveStandardSession(conn, offer)
	case standardPortChannel:
		srv.serveStandardPort(offer)
	case standardSocketChannel:
		serveStandardSocket(offer)
	default:
		rejectAsUnknown(offer)
	}
}

func rejectAsUnknown(offer ssh.NewChannel) {
	_ = offer.Reject(ssh.UnknownChannelType, "this run was started by an earlier sortie, which cannot do that")
}

func (srv Server) servePort(offer ssh.NewChannel) {
	port, _ := strconv.Atoi(string(offer.ExtraData())) // Nothing listens on port 0.
	conn, err := DialPort(srv.Hosts, port)
	if err != nil {
		_ = offer.Reject(ssh.ConnectionFailed, "nothing listens on port "+strconv.Itoa(port))
		return
	}
	acceptAndJoin(offer, conn)
}

// acceptAndJoin joins a channel to a connection until either ends.
func acceptAndJoin(offer ssh.NewChannel, conn net.Conn) {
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
