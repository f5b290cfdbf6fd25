package attach

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"strconv"
	"sync"

	"golang.org/x/crypto/ssh"

	"github.com/sortie/sortie/internal/env/display"
	"github.com/sortie/sortie/internal/lib/process"
)

// A sessionProcess is a session's running command.
type sessionProcess struct {
	child *process.Child
	// terminal is set if it has one.
	terminal *ptyMaster
	// display, if set, takes the connections of its windows.
	display net.Listener
	// awaitOutput waits until its output has been sent.
	awaitOutput func()
}

func (srv Server) serveSession(conn ssh.Conn, offer ssh.NewChannel) {
	var s Session
	if err := json.Unmarshal(offer.ExtraData(), &s); err != nil {
		rejectAsUnknown(offer)
		return
	}
	channel, requests, err := offer.Accept()
	if err != nil {
		return
	}
	srv.runSession(conn, channel, requests, s, sendExit)
}

func sendExit(channel ssh.Channel, code int) {
	_, _ = channel.SendRequest(exitRequest, noReply, []byte(strconv.Itoa(code))) // The client may have gone.
}

// runSession runs a session's command to its end, and gives the client its exit code through sendCode.
func (srv Server) runSession(
	conn ssh.Conn, channel ssh.Channel, requests <-chan *ssh.Request, s Session, sendCode func(ssh.Channel, int),
) {
	ended := srv.OnSession(s)

	p, err := srv.start(conn, channel, s)
	if p.display != nil {
		defer p.display.Close()
	}
	clientGone := make(chan struct{})
	go func() {
		defer close(clientGone)
		p.handleRequests(requests)
	}()

	var code int
	if err == nil {
		code = p.wait(clientGone)
	} else {
		exit, why := process.Unstartable(err)
		fmt.Fprintf(channel.Stderr(), "sortie: %s\n", why)
		code = exit.Code
	}

	sendCode(channel, code)
	_ = channel.Close()
	<-clientGone // The client must have the code before the run can end.
	ended(code)
}

// start starts a session's command. The caller must close any display, even after an error.
func (srv Server) start(conn ssh.Conn, channel ssh.Channel, s Session) (*sessionProcess, error) {
	p := &sessionProcess{}
	cmd, err := srv.Command(s)
	if err != nil {
		return p, err
	}

	if s.Cookie != "" {
		listener, env, err := display.Listen(srv.PrivateDir, s.Cookie)
		if err != nil {
			return p, err
		}
		p.display = listener
		cmd.Env = append(cmd.Env, env.List()...)
		go forwardWindows(listener, conn)
	}

	if s.Terminal != nil {
		return p, p.startOnTerminal(cmd, channel, *s.Terminal)
	}
	return p, p.startOnPipes(cmd, channel)
}

// handleRequests resizes the terminal as the client asks, until the channel has closed.
func (p *sessionProcess) handleRequests(requests <-chan *ssh.Request) {
	for request := range requests {
		size, err := parseResize(request)
		if err == nil && p.terminal != nil {
			_ = p.terminal.setSize(size) // It may just have closed.
		}
		_ = request.Reply(err == nil, nil) // This does nothing unless the client waits for it.
	}
}

// parseResize returns the size that a request gives a terminal, in sortie's own form or the standard one.
func parseResize(request *ssh.Request) (size Terminal, err error) {
	switch request.Type {
	case resizeRequest:
		err = json.Unmarshal(request.Payload, &size)
		return size, err
	case windowRequest:
		return parseWindow(request.Payload)
	}
	return size, errors.ErrUnsupported
}

// wait returns the command's exit code. If the client goes first, it hangs up on the command.
func (p *sessionProcess) wait(clientGone <-chan struct{}) int {
	select {
	case <-p.child.Done():
		p.awaitOutput()
		return p.child.Wait().Code
	case <-clientGone:
		return p.child.HangUp().Code
	}
}

func (p *sessionProcess) startOnPipes(cmd *exec.Cmd, channel ssh.Channel) error {
	var sending sync.WaitGroup
	p.awaitOutput = sending.Wait

	stdout, err := pipeTo(channel, &sending)
	if err != nil {
		return err
	}
	defer stdout.Close()
	cmd.Stdout = stdout

	stderr, err := pipeTo(channel.Stderr(), &sending)
	if err != nil {
		return err
	}
	defer stderr.Close()
	cmd.Stderr = stderr

	stdin, err := cmd.StdinPipe()
	if err != nil {
		return err
	}
	go func() {
		defer stdin.Close()
		_, _ = io.Copy(stdin, channel)
	}()

	p.child, err = process.Start(cmd)
	return err
}

// pipeTo returns a pipe whose bytes go to w, and counts that copy in sending.
// The pipes that exec makes would be closed when the command ends, with output still in them.
func pipeTo(w io.Writer, sending *sync.WaitGroup) (*os.File, error) {
	reader, writer, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	sending.Go(func() {
		defer reader.Close()
		_, _ = io.Copy(w, reader)
	})
	return writer, nil
}

// forwardWindows passes each connection to a display on to the client, until the listener is closed.
func forwardWindows(listener net.Listener, conn ssh.Conn) {
	for {
		window, err := listener.Accept()
		if err != nil {
			return
		}
		go forwardWindow(window, conn)
	}
}

func forwardWindow(window net.Conn, conn ssh.Conn) {
	defer window.Close()
	channel, requests, err := conn.OpenChannel(windowChannel, nil)
	if err != nil {
		return
	}
	joinChannel(channel, requests, window)
}
