package attach

import (
	"errors"
	"io"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/crypto/ssh"
)

// An Input is a process's standard input, which clients feed. It outlasts a broken connection. It ends when
// a client's own input does, or when no client has been there for a while: a debugger would else wait for ever.
type Input struct {
	// File is the end that the process reads.
	File *os.File

	writer   *os.File
	patience time.Duration

	mu      sync.Mutex
	clients int
	giveUp  *time.Timer
}

// NewInput returns an input that ends once it has had no client for as long as patience.
func NewInput(patience time.Duration) (*Input, error) {
	reader, writer, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	in := &Input{File: reader, writer: writer, patience: patience}
	in.giveUp = time.AfterFunc(patience, in.end)
	return in, nil
}

func (in *Input) end() { _ = in.writer.Close() } // It may have ended before.

func (in *Input) addClients(n int) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.clients += n
	if in.clients > 0 {
		in.giveUp.Stop()
	} else {
		in.giveUp.Reset(in.patience)
	}
}

func (srv Server) serveInput(offer ssh.NewChannel) {
	if srv.Input == nil {
		_ = offer.Reject(ssh.Prohibited, "no process there takes input")
		return
	}
	channel, requests, err := offer.Accept()
	if err != nil {
		return
	}
	defer channel.Close()
	srv.Input.addClients(1)
	defer srv.Input.addClients(-1)

	// A channel reads the same at its end and at a break, so the client says beforehand which it is.
	var isWhole atomic.Bool
	go func() {
		for request := range requests {
			isWhole.Store(request.Type == endInputRequest)
			_ = request.Reply(granted, nil)
		}
	}()
	_, _ = io.Copy(srv.Input.writer, channel) // A write fails only after the input's end.
	if isWhole.Load() {
		srv.Input.end()
	}
}

// SendInput gives the node's first process each piece, and ends its input once pieces is closed.
// If the connection ends before that, it returns ErrHungUp, and another client may go on.
func (c *Client) SendInput(pieces <-chan []byte) error {
	channel, requests, err := c.openChannel(inputChannel, nil)
	if err != nil {
		return err
	}
	defer channel.Close()

	for {
		select {
		case <-c.gone:
			return ErrHungUp
		case piece, isOpen := <-pieces:
			if !isOpen {
				return endInput(channel, requests)
			}
			if _, err := channel.Write(piece); err != nil {
				return errors.Join(ErrHungUp, err)
			}
		}
	}
}

// endInput returns once the server has passed all of the input on.
func endInput(channel ssh.Channel, requests <-chan *ssh.Request) error {
	if _, err := channel.SendRequest(endInputRequest, wantReply, nil); err != nil {
		return errors.Join(ErrHungUp, err)
	}
	if err := channel.CloseWrite(); err != nil {
		return errors.Join(ErrHungUp, err)
	}
	ssh.DiscardRequests(requests)
	return nil
}
