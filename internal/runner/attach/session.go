package attach

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"strconv"
	"sync"
	"time"

	"github.com/creack/pty"
	"golang.org/x/crypto/ssh"

	"github.com/sortie/sortie/internal/env/display"
	"github.com/sortie/sortie/internal/lib/process"
)

// A visit is a session's running command.
type visit struct {
	child *process.Child
	// terminal is its controlling side, if it has one.
	terminal *os.File
	// drain waits until its output has been sent.
	drain func()
}

func (r Room) serveSession(conn ssh.Conn, offer ssh.NewChannel, s Session) {
	channel, requests, err := offer.Accept()
	if err != nil {
		return
	}
	code, left := 0, r.Entered(s)
	cmd, err := r.Command(s)
	if err == nil && s.Cookie != "" {
		var closeDisplay func()
		if closeDisplay, err = r.lendDisplay(conn, cmd, s.Cookie); err == nil {
			defer closeDisplay()
		}
	}
	var v visit
	if err == nil && s.Terminal != nil {
		v, err = startOnTerminal(cmd, channel, *s.Terminal)
	} else if err == nil {
		v, err = startOnPipes(cmd, channel)
	}
	gone := make(chan struct{})
	go func() {
		defer close(gone)
		v.obey(requests)
	}()
	if err != nil {
		exit, why := process.Unstartable(err)
		fmt.Fprintf(channel.Stderr(), "sortie: %s\n", why)
		code = exit.Code
	} else {
		code = v.wait(gone)
	}
	_, _ = channel.SendRequest(exitRequest, false, []byte(strconv.Itoa(code))) // the visitor may have gone
	_ = channel.Close()
	<-gone // so that it has the code before the run can end
	left(code)
}

func (v visit) obey(requests <-chan *ssh.Request) {
	for request := range requests {
		var size Terminal
		if request.Type == resizeRequest && v.terminal != nil && json.Unmarshal(request.Payload, &size) == nil {
			_ = pty.Setsize(v.terminal, &pty.Winsize{Rows: size.Rows, Cols: size.Columns}) // it may just have closed
		}
	}
}

// wait returns the command's exit code. If the visitor goes first, the command is hung up on.
func (v visit) wait(gone <-chan struct{}) int {
	select {
	case <-v.child.Done():
		v.drain()
		return v.child.Wait().Code
	case <-gone:

		return v.child.HangUp().Code
	}
}

func startOnTerminal(cmd *exec.Cmd, channel ssh.Channel, t Terminal) (v visit, err error) {
	outer, inner, err := pty.Open()
	if err != nil {
		return v, fmt.Errorf("cannot open a terminal: %w", err)
	}
	defer inner.Close()
	cmd.Stdin, cmd.Stdout, cmd.Stderr, cmd.Env = inner, inner, inner, append(cmd.Env, "TERM="+t.Kind)
	if err = pty.Setsize(outer, &pty.Winsize{Rows: t.Rows, Cols: t.Columns}); err == nil {
		v.child, err = process.StartOnTerminal(cmd)
	}
	if err != nil {
		return v, errors.Join(err, outer.Close())
	}
	go func() { _, _ = io.Copy(outer, channel) }()
	output := make(chan []byte)
	go func() {
		defer close(output)
		for buffer := make([]byte, 32<<10); ; {
			n, err := outer.Read(buffer)
			if err != nil { // nobody holds the terminal any more
				return
			}
			output <- bytes.Clone(buffer[:n])
		}
	}()
	sent := make(chan struct{})
	go func() {
		defer outer.Close()
		relay(channel, output, v.child.Done())
		close(sent)
		for range output { //nolint:revive // the reader must not be left waiting
		}
	}()
	v.terminal, v.drain = outer, func() { <-sent }
	return v, nil
}

// relay sends a terminal's output until that ends or, since a job in the background may hold it, pauses after the command's end.
func relay(to io.Writer, output <-chan []byte, ended <-chan struct{}) {
	var pause <-chan time.Time
	for {
		if ended == nil {
			pause = time.After(time.Second)
		}
		select {
		case piece, open := <-output:
			if !open {
				return
			}
			_, _ = to.Write(piece) // a visitor that has gone is noticed elsewhere
		case <-ended:
			ended = nil
		case <-pause:
			return
		}
	}
}

func startOnPipes(cmd *exec.Cmd, channel ssh.Channel) (v visit, err error) {
	stdin, err := cmd.StdinPipe()
	if err != nil {
		return v, err
	}
	var sending sync.WaitGroup
	// The pipes that exec makes are closed when the command ends, with output still in them.
	for into, to := range map[*io.Writer]io.Writer{&cmd.Stdout: channel, &cmd.Stderr: channel.Stderr()} {
		r, w, err := os.Pipe()
		if err != nil {
			return v, err
		}
		defer w.Close()
		*into = w
		sending.Go(func() {
			defer r.Close()
			_, _ = io.Copy(to, r)
		})
	}
	go func() {
		defer stdin.Close()
		_, _ = io.Copy(stdin, channel)
	}()
	v.drain = sending.Wait
	v.child, err = process.Start(cmd)
	return v, err
}

// lendDisplay gives cmd a DISPLAY whose connections go to the visitor.
func (r Room) lendDisplay(conn ssh.Conn, cmd *exec.Cmd, cookie string) (stop func(), err error) {
	listener, env, err := display.Listen(r.Private, cookie)
	if err != nil {
		return nil, err
	}
	cmd.Env = append(cmd.Env, env.List()...)
	carry := func(client net.Conn) {
		defer client.Close()
		if channel, requests, err := conn.OpenChannel(windowChannel, nil); err == nil {
			joinChannel(channel, requests, client)
		}
	}
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			go carry(client)
		}
	}()
	return func() { _ = listener.Close() }, nil
}
