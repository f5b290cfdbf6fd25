package attach

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net"
	"slices"
	"strconv"
	"syscall"
	"time"

	"golang.org/x/crypto/ssh"
	"golang.org/x/sync/errgroup"

	"github.com/sortie/sortie/internal/env/display"
)

// A Visitor is a connection through a door.
type Visitor struct {
	conn    ssh.Conn
	windows <-chan ssh.NewChannel
	gone    chan struct{}
}

// Enter proves, over a connection to a door, that it holds the key, and has the door prove the same.
func Enter(raw net.Conn, sign Sign) (*Visitor, error) {
	defer time.AfterFunc(time.Minute, func() { _ = raw.Close() }).Stop()
	conn, windows, requests, err := ssh.NewClientConn(raw, "", &ssh.ClientConfig{
		Auth:            []ssh.AuthMethod{ssh.PublicKeys(sign.signer(visitorEnd))},
		HostKeyCallback: ssh.FixedHostKey(sign.signer(nodeEnd).PublicKey()),
	})
	if err != nil {
		return nil, err
	}
	v := &Visitor{conn, windows, make(chan struct{})}
	go func() {
		defer close(v.gone)
		ssh.DiscardRequests(requests)
	}()
	return v, nil
}

// IsHere reports whether the door is on this very machine. The node's ports are then this machine's own.
func (s Sign) IsHere() bool {
	return slices.ContainsFunc(s.Addresses, func(address string) bool {
		// Only an address that is this machine's, and taken, is worth a call.
		listener, err := net.Listen("tcp", address)
		if err == nil {
			_ = listener.Close()
		}
		if !errors.Is(err, syscall.EADDRINUSE) {
			return false
		}
		raw, err := net.DialTimeout("tcp", address, time.Second)
		if err != nil {
			return false
		}
		defer raw.Close()
		_ = raw.SetDeadline(time.Now().Add(10 * time.Second)) // it may be some other program's
		_, err = Enter(raw, s)
		return err == nil
	})
}

// Close hangs up.
func (v *Visitor) Close() error { return v.conn.Close() }

// IsGone reports whether the connection has ended.
func (v *Visitor) IsGone() bool {
	select {
	case <-v.gone:
		return true
	default:
		return false
	}
}

// Carry joins conn to a port of the node, until either end closes.
func (v *Visitor) Carry(conn net.Conn, port int) error {
	channel, requests, err := v.open(portChannel, []byte(strconv.Itoa(port)))
	if err == nil {
		joinChannel(channel, requests, conn)
	}
	return err
}

func (v *Visitor) open(kind string, data []byte) (ssh.Channel, <-chan *ssh.Request, error) {
	channel, requests, err := v.conn.OpenChannel(kind, data)
	if refusal, ok := errors.AsType[*ssh.OpenChannelError](err); ok {
		err = errors.New(refusal.Message)
	}
	return channel, requests, err
}

// A Desk is the visitor's side of a session.
type Desk struct {
	Stdin          io.Reader
	Stdout, Stderr io.Writer
	// Resized brings a terminal's new sizes.
	Resized <-chan Terminal
	// Screen, if set, shows the session's windows.
	Screen *display.Screen
}

// ErrHungUp is the end of a session whose command has not ended.
var ErrHungUp = errors.New("the connection to the node has closed")

// Run runs a session and returns its exit code. When ctx ends, it hangs up.
func (v *Visitor) Run(ctx context.Context, s Session, d Desk) (code int, err error) {
	defer context.AfterFunc(ctx, func() { _ = v.Close() })()
	if d.Screen != nil {
		s.Cookie = d.Screen.Decoy
		go v.showWindows(d.Screen)
	}
	request, _ := json.Marshal(s) // it is plain data
	channel, requests, err := v.open(sessionChannel, request)
	if err != nil {
		return 0, err
	}
	defer channel.Close()
	go func() {
		_, _ = io.Copy(channel, d.Stdin)
		_ = channel.CloseWrite()
	}()
	var output errgroup.Group
	for _, stream := range []struct {
		to   io.Writer
		from io.Reader
	}{{d.Stdout, channel}, {d.Stderr, channel.Stderr()}} {
		output.Go(func() error {
			_, err := io.Copy(stream.to, stream.from)
			if err != nil {
				_ = channel.Close() // nobody reads any more
			}
			return err
		})
	}
	for err = ErrHungUp; ; {
		select {
		case size := <-d.Resized:
			payload, _ := json.Marshal(size)
			_, _ = channel.SendRequest(resizeRequest, false, payload) // a broken connection shows below
		case request, open := <-requests:
			if !open {
				return code, cmp.Or(output.Wait(), err)
			}
			if request.Type == exitRequest {
				code, err = strconv.Atoi(string(request.Payload))
			}
		}
	}
}

func (v *Visitor) showWindows(screen *display.Screen) {
	for offer := range v.windows {
		go func() {
			channel, requests, err := offer.Accept()
			if err != nil {
				return
			}
			defer channel.Close()
			if server, err := screen.Admit(channel); err == nil {
				joinChannel(channel, requests, server)
			}
		}()
	}
}
