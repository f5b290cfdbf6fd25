package kubernetes

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net"
	"net/http"
	"net/url"
	"sync"
	"time"

	"github.com/coder/websocket"

	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/trace"
)

// channelProtocol starts each message with the number of its channel. The next version only adds half-closing,
// which sortie does not need, and makes the API server translate every byte for the node.
const channelProtocol = "v4.channel.k8s.io"

// channels says what the channels of one kind of stream are for.
type channels struct {
	send, receive byte
	// preamble is how many bytes each channel has before its data.
	preamble int
}

// exec starts a command in a pod's main container, and returns its standard input and output.
func (a *api) exec(ctx context.Context, podName string, command ...string) (net.Conn, error) {
	query := url.Values{"container": {mainContainer}, "command": command, "stdin": {"true"}, "stdout": {"true"}}
	return a.openStream(ctx, a.path(pods, podName, "exec"), query, channels{send: 0, receive: 1})
}

// forward connects to a port on a pod's loopback.
func (a *api) forward(ctx context.Context, podName, port string) (net.Conn, error) {
	const portSize = 2
	path := a.path(pods, podName, "portforward")
	return a.openStream(ctx, path, url.Values{"ports": {port}}, channels{send: 0, receive: 0, preamble: portSize})
}

// openStream returns a connection that outlasts ctx.
func (a *api) openStream(ctx context.Context, path string, query url.Values, use channels) (_ net.Conn, err error) {
	conn, err := a.connect()
	if err != nil {
		return nil, err
	}
	user, err := conn.login.credential(ctx)
	if err != nil {
		return nil, err
	}

	call := trace.Begin(trace.Scheduler, http.MethodGet+" "+path)
	defer func() { call.End(err) }()
	options := &websocket.DialOptions{
		HTTPClient:   conn.client,
		HTTPHeader:   conn.login.header(user),
		Subprotocols: []string{channelProtocol},
	}
	socket, response, err := websocket.Dial(ctx, conn.server+path+"?"+query.Encode(), options) //nolint:bodyclose // Dial has.
	if err != nil && response != nil && response.StatusCode >= http.StatusBadRequest {
		return nil, conn.refusalOf(response, user)
	}
	if err != nil {
		return nil, conn.unreachable(ctx, err)
	}

	const noLimit = -1
	messages := websocket.NetConn(context.WithoutCancel(ctx), socket, websocket.MessageBinary)
	socket.SetReadLimit(noLimit)
	go keepAlive(socket)
	return &stream{Conn: messages, socket: socket, use: use, toSkip: use.preamble}, nil
}

// keepAlive sends empty messages until the socket is closed. A load balancer may cut one that is idle for a minute.
func keepAlive(socket *websocket.Conn) {
	for range time.Tick(20 * time.Second) {
		if socket.Write(context.Background(), websocket.MessageBinary, nil) != nil {
			return
		}
	}
}

// A stream is the data channels of a WebSocket as one connection.
type stream struct {
	// Conn sends each write as one message. Its reads would hide where messages begin.
	net.Conn
	socket *websocket.Conn
	use    channels

	// message has the rest of the one that is being read, if there is one.
	message io.Reader
	toSkip  int
	// complaint is the last thing that came on another channel.
	complaint string

	sending sync.Mutex
	outbox  []byte
}

func (s *stream) Read(p []byte) (int, error) {
	for {
		if s.message == nil {
			if err := s.nextMessage(); err != nil {
				return 0, s.explain(err)
			}
			continue
		}

		n, err := s.message.Read(p)
		if err == io.EOF { // Only the end of a whole message is this very value.
			s.message = nil
			err = nil
		}
		if n > 0 || err != nil || len(p) == 0 {
			return n, err
		}
	}
}

// nextMessage reads the start of one, and sets s.message if it has data.
func (s *stream) nextMessage() error {
	_, message, err := s.socket.Reader(context.Background())
	if err != nil {
		return err
	}
	var channel [1]byte
	if _, err := io.ReadFull(message, channel[:]); err != nil {
		return ignoreEOF(err) // An empty message keeps the connection alive.
	}

	if channel[0] != s.use.receive {
		said, err := io.ReadAll(message)
		if len(said) > s.use.preamble {
			s.complaint = string(said)
		}
		return err
	}
	skipped, err := io.CopyN(io.Discard, message, int64(s.toSkip))
	s.toSkip -= int(skipped)
	if err == nil {
		s.message = message
	}
	return ignoreEOF(err)
}

func ignoreEOF(err error) error {
	if err == io.EOF { //nolint:errorlint // A connection that breaks wraps it.
		return nil
	}
	return err
}

// explain returns the reason that the node gave for ending the stream, or else io.EOF for an end that was orderly.
func (s *stream) explain(err error) error {
	// A command's end is told as a status, and a port's in plain words.
	var end struct{ Status, Message string }
	if json.Unmarshal([]byte(s.complaint), &end) != nil {
		end.Message = s.complaint
	}
	if end.Message != "" && end.Status != "Success" {
		return problem.Errorf(problem.ConnectionLost, "its node says: %.300s", oneLine(end.Message))
	}
	if _, isClosed := errors.AsType[websocket.CloseError](err); isClosed {
		return io.EOF
	}
	return err
}

// longestMessage is far below what any server or proxy refuses.
const longestMessage = 256 << 10

func (s *stream) Write(p []byte) (int, error) {
	s.sending.Lock()
	defer s.sending.Unlock()
	sent := 0
	for sent < len(p) {
		size := min(len(p)-sent, longestMessage)
		s.outbox = append(s.outbox[:0], s.use.send)
		s.outbox = append(s.outbox, p[sent:sent+size]...)
		if _, err := s.Conn.Write(s.outbox); err != nil {
			return sent, err
		}
		sent += size
	}
	return sent, nil
}

// Close does not wait for the other end, which may be out of reach.
func (s *stream) Close() error { return s.socket.CloseNow() }
