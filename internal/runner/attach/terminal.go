package attach

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"os/exec"
	"sync"
	"time"

	"github.com/creack/pty"
	"golang.org/x/crypto/ssh"

	"github.com/sortie/sortie/internal/lib/process"
)

// outputPause is how long a terminal may be quiet after its command's end before its output counts as whole.
const outputPause = time.Second

// A ptyMaster is the controlling side of a terminal.
type ptyMaster struct {
	*os.File
	// mu keeps a resize apart from Close. A resize uses the bare descriptor, which another file may get after a close.
	mu       sync.Mutex
	isClosed bool
}

func (m *ptyMaster) setSize(size Terminal) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.isClosed {
		return os.ErrClosed
	}
	return pty.Setsize(m.File, &pty.Winsize{Rows: size.Rows, Cols: size.Columns})
}

func (m *ptyMaster) Close() error {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.isClosed = true
	return m.File.Close()
}

func (p *sessionProcess) startOnTerminal(cmd *exec.Cmd, channel ssh.Channel, t Terminal) error {
	master, inner, err := pty.Open()
	if err != nil {
		return fmt.Errorf("cannot open a terminal: %w", err)
	}
	defer inner.Close()
	outer := &ptyMaster{File: master}

	cmd.Stdin = inner
	cmd.Stdout = inner
	cmd.Stderr = inner
	cmd.Env = append(cmd.Env, "TERM="+t.Kind)
	err = outer.setSize(t)
	if err == nil {
		p.child, err = process.StartOnTerminal(cmd)
	}
	if err != nil {
		_ = outer.Close()
		return err
	}

	go func() { _, _ = io.Copy(outer, channel) }()
	output := readPieces(outer)
	sent := make(chan struct{})
	go func() {
		defer outer.Close()
		sendOutput(channel, output, p.child.Done())
		close(sent)
		for range output { //nolint:revive // The reader must not be left waiting.
		}
	}()

	p.terminal = outer
	p.awaitOutput = func() { <-sent }
	return nil
}

// readPieces returns what is printed on a terminal. The channel is closed once nobody holds the terminal.
func readPieces(terminal io.Reader) <-chan []byte {
	pieces := make(chan []byte)
	go func() {
		defer close(pieces)
		buffer := make([]byte, 32<<10)
		for {
			n, err := terminal.Read(buffer)
			if err != nil {
				return
			}
			pieces <- bytes.Clone(buffer[:n])
		}
	}()
	return pieces
}

// sendOutput sends a terminal's output until that ends. A job in the background may hold the
// terminal for ever, so it also returns if the output pauses once the command has ended.
func sendOutput(to io.Writer, output <-chan []byte, ended <-chan struct{}) {
	for {
		var paused <-chan time.Time
		if ended == nil {
			paused = time.After(outputPause)
		}

		select {
		case piece, isOpen := <-output:
			if !isOpen {
				return
			}
			_, _ = to.Write(piece) // A client that has gone is noticed elsewhere.
		case <-ended:
			ended = nil
		case <-paused:
			return
		}
	}
}
