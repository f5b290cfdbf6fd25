package attach

import (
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

// handshakeTimeout is how long the two ends may take to prove their keys.
const handshakeTimeout = time.Minute

// A Client is a client of a node's attach server.
type Client struct {
	conn    ssh.Conn
	windows <-chan ssh.NewChannel
	// gone is closed once the connection has ended.
	gone chan struct{}
}

// NewClient returns a client over raw, a connection to an attach server. Each end proves that it holds the key.
func NewClient(raw net.Conn, endpoint Endpoint) (*Client, error) {
	// A connection through a tunnel has no deadlines.
	timeout := time.AfterFunc(handshakeTimeout, func() { _ = raw.Close() })
	defer timeout.Stop()

	conn, windows, requests, err := ssh.NewClientConn(raw, "", &ssh.ClientConfig{
		Auth:            []ssh.AuthMethod{ssh.PublicKeys(endpoint.signer(clientEnd))},
		HostKeyCallback: ssh.FixedHostKey(endpoint.HostKey()),
	})
	if err != nil {
		return nil, err
	}

	c := &Client{conn: conn, windows: windows, gone: make(chan struct{})}
	go func() {
		defer close(c.gone)
		ssh.DiscardRequests(requests)
	}()
	return c, nil
}

// IsHere reports whether the attach server is on this very machine. The node's ports are then this machine's own.
func (e Endpoint) IsHere() bool {
	return slices.ContainsFunc(e.Addresses, func(address string) bool {
		return isInUseHere(address) && e.isServedAt(address)
	})
}

// isInUseHere reports whether an address is this machine's, and taken. No other is worth dialling.
func isInUseHere(address string) bool {
	listener, err := net.Listen("tcp", address)
	if err == nil {
		_ = listener.Close()
	}
	return errors.Is(err, syscall.EADDRINUSE)
}

// isServedAt reports whether what listens at an address holds the key.
func (e Endpoint) isServedAt(address string) bool {
	raw, err := net.DialTimeout("tcp", address, time.Second)
	if err != nil {
		return false
	}
	defer raw.Close()

	_ = raw.SetDeadline(time.Now().Add(10 * time.Second)) // The port may be some other program's.
	_, err = NewClient(raw, e)
	return err == nil
}

// Close hangs up.
func (c *Client) Close() error { return c.conn.Close() }

// IsGone reports whether the connection has ended.
func (c *Client) IsGone() bool {
	select {
	case <-c.gone:
		return true
	default:
		return false
	}
}

// ForwardPort joins conn to a port of the node, until either end closes.
func (c *Client) ForwardPort(conn net.Conn, port int) error {
	channel, requests, err := c.openChannel(portChannel, []byte(strconv.Itoa(port)))
	if err != nil {
		return err
	}
	joinChannel(channel, requests, conn)
	return nil
}

// openChannel opens a channel. If the server refuses, the error is just the server's words.
func (c *Client) openChannel(kind string, data []byte) (ssh.Channel, <-chan *ssh.Request, error) {
	channel, requests, err := c.conn.OpenChannel(kind, data)
	if refusal, ok := errors.AsType[*ssh.OpenChannelError](err); ok {
		return nil, nil, errors.New(refusal.Message)
	}
	return channel, requests, err
}

// A Streams holds the client's input and output for a session.
type Streams struct {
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
func (c *Client) Run(ctx context.Context, s Session, streams Streams) (int, error) {
	stopWatching := context.AfterFunc(ctx, func() { _ = c.Close() })
	defer stopWatching()

	if streams.Screen != nil {
		s.Cookie = streams.Screen.Decoy
		go c.showWindows(streams.Screen)
	}
	request, _ := json.Marshal(s) // It is plain data.
	channel, requests, err := c.openChannel(sessionChannel, request)
	if err != nil {
		return 0, err
	}
	defer channel.Close()

	go func() {
		_, _ = io.Copy(channel, streams.Stdin)
		_ = channel.CloseWrite()
	}()
	var output errgroup.Group
	output.Go(func() error { return copyOutput(streams.Stdout, channel, channel) })
	output.Go(func() error { return copyOutput(streams.Stderr, channel.Stderr(), channel) })

	code, exitErr := awaitExit(channel, requests, streams.Resized)
	if err := output.Wait(); err != nil {
		return code, err
	}
	return code, exitErr
}

// copyOutput copies one stream of a session. If that fails nobody reads any more, so it closes the session.
func copyOutput(to io.Writer, from io.Reader, session io.Closer) error {
	_, err := io.Copy(to, from)
	if err != nil {
		_ = session.Close()
	}
	return err
}

// awaitExit sends a terminal's new sizes until the channel has closed, and returns the exit code that came before.
func awaitExit(channel ssh.Channel, requests <-chan *ssh.Request, resized <-chan Terminal) (int, error) {
	code := 0
	err := ErrHungUp
	for {
		select {
		case size := <-resized:
			payload, _ := json.Marshal(size)
			_, _ = channel.SendRequest(resizeRequest, noReply, payload) // A broken connection closes requests.
		case request, isOpen := <-requests:
			if !isOpen {
				return code, err
			}
			if request.Type == exitRequest {
				code, err = strconv.Atoi(string(request.Payload))
			}
		}
	}
}

func (c *Client) showWindows(screen *display.Screen) {
	for offer := range c.windows {
		go showWindow(screen, offer)
	}
}

// showWindow joins a program on the node to the user's X server, if it has the session's cookie.
func showWindow(screen *display.Screen, offer ssh.NewChannel) {
	channel, requests, err := offer.Accept()
	if err != nil {
		return
	}
	defer channel.Close()

	server, err := screen.Admit(channel)
	if err != nil {
		return
	}
	joinChannel(channel, requests, server)
}
