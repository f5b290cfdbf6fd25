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

// A Room is what lies behind a door.
type Room struct {
	// Command returns what a session is to run, with its folder and variables.
	Command func(Session) (*exec.Cmd, error)
	// Entered is called as a session begins, and what it returns as the session ends.
	Entered func(Session) (left func(code int))
	// Hosts are the node's names for itself, on which a port is looked for.
	Hosts []string
	// Private is a folder that only the run's user can enter.
	Private string
	// Patience is how long a visitor may be silent.
	Patience time.Duration
}

// Serve lets in those who hold the sign's key. When ctx ends it hangs up on them all.
func (r Room) Serve(ctx context.Context, listener net.Listener, sign Sign) {
	visitor := sign.signer(visitorEnd).PublicKey().Marshal()
	config := &ssh.ServerConfig{PublicKeyCallback: func(_ ssh.ConnMetadata, key ssh.PublicKey) (*ssh.Permissions, error) {
		if !bytes.Equal(key.Marshal(), visitor) {
			return nil, errors.New("that is not this run's key")
		}
		return &ssh.Permissions{}, nil
	}}
	config.AddHostKey(sign.signer(nodeEnd))
	context.AfterFunc(ctx, func() { _ = listener.Close() })
	for ctx.Err() == nil {
		if raw, err := listener.Accept(); err == nil {
			go r.admit(ctx, raw, config)
		} else {
			_ = backoff.Sleep(ctx, 100*time.Millisecond) // out of descriptors, or closed
		}
	}
}

func (r Room) admit(ctx context.Context, raw net.Conn, config *ssh.ServerConfig) {
	ctx, hangUp := context.WithCancel(ctx)
	defer hangUp()
	context.AfterFunc(ctx, func() { _ = raw.Close() })
	silence := time.AfterFunc(r.Patience, hangUp)
	defer silence.Stop()
	conn, channels, requests, err := ssh.NewServerConn(raw, config)
	if err != nil {
		return
	}
	go ssh.DiscardRequests(requests)
	go func() { // a laptop that vanishes must not hold an allocation
		for err := error(nil); err == nil; _, _, err = conn.SendRequest("keepalive", true, nil) {
			silence.Reset(r.Patience)
			_ = backoff.Sleep(ctx, r.Patience/10)
		}
	}()
	for offer := range channels {
		var session Session
		switch kind := offer.ChannelType(); {
		case kind == portChannel:
			go r.servePort(offer)
		case kind == sessionChannel && json.Unmarshal(offer.ExtraData(), &session) == nil:
			go r.serveSession(conn, offer, session)
		default:
			_ = offer.Reject(ssh.UnknownChannelType, "this run was started by an earlier sortie, which cannot do that")
		}
	}
}

func (r Room) servePort(offer ssh.NewChannel) {
	port, _ := strconv.Atoi(string(offer.ExtraData()))
	conn, err := DialPort(r.Hosts, port)
	if err != nil {
		_ = offer.Reject(ssh.ConnectionFailed, "nothing listens on port "+strconv.Itoa(port))
		return
	}
	defer conn.Close()
	if channel, requests, err := offer.Accept(); err == nil {
		joinChannel(channel, requests, conn)
	}
}

// DialPort connects to a port on the first of this machine's names that has it open.
func DialPort(hosts []string, port int) (conn net.Conn, err error) {
	for _, host := range hosts {
		if conn, err = net.DialTimeout("tcp", net.JoinHostPort(host, strconv.Itoa(port)), 5*time.Second); err == nil {
			break
		}
	}
	return conn, err
}

// joinChannel is Join, and also lets go of a peer that stays silent once the channel is gone.
func joinChannel(channel ssh.Channel, requests <-chan *ssh.Request, conn net.Conn) {
	go func() {
		ssh.DiscardRequests(requests)
		_ = conn.SetReadDeadline(time.Now().Add(time.Minute)) // what was sent before is still delivered
	}()
	Join(channel, conn)
}
