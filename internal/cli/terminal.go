package cli

import (
	"cmp"
	"context"
	"os"
	"time"

	"golang.org/x/term"

	"github.com/sortie/sortie/internal/lib/backoff"
	"github.com/sortie/sortie/internal/runner/attach"
)

// lendTerminal hands this terminal, if there is one, to a session: every key goes there, Ctrl-C too.
func (c *console) lendTerminal(session *attach.Session, streams *attach.Streams) (restore func(), err error) {
	screen, isFile := c.stdout.(*os.File)
	if !isFile || !isTerminal(screen) || !isTerminal(c.stdin) {
		return func() {}, nil
	}
	leaveRawMode, err := c.enterRawMode()
	if err != nil {
		return nil, err
	}

	size := measureTerminal(screen)
	resized := make(chan attach.Terminal)
	session.Terminal = &size
	streams.Resized = resized
	ctx, stopWatching := context.WithCancel(context.Background())
	go watchTerminalSize(ctx, screen, size, resized)

	return func() {
		stopWatching()
		leaveRawMode()
	}, nil
}

func (c *console) enterRawMode() (leave func(), err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	before, err := term.MakeRaw(int(c.stdin.Fd()))
	if err != nil {
		return nil, err
	}
	c.isRaw = true

	return func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		_ = term.Restore(int(c.stdin.Fd()), before) // The terminal may be gone.
		c.isRaw = false
	}, nil
}

func measureTerminal(screen *os.File) attach.Terminal {
	columns, rows, _ := term.GetSize(int(screen.Fd())) // On the node too, 0 stands for unknown.
	return attach.Terminal{Kind: cmp.Or(os.Getenv("TERM"), "xterm"), Rows: uint16(rows), Columns: uint16(columns)}
}

// watchTerminalSize sends each new size until ctx ends. It polls, since Windows has no signal for that.
func watchTerminalSize(ctx context.Context, screen *os.File, last attach.Terminal, resized chan<- attach.Terminal) {
	for backoff.Sleep(ctx, 200*time.Millisecond) == nil {
		size := measureTerminal(screen)
		if size == last {
			continue
		}
		select {
		case resized <- size:
			last = size
		case <-ctx.Done():
		}
	}
}
