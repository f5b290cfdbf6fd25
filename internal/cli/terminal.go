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
func (a *app) lendTerminal(session *attach.Session, desk *attach.Desk) (restore func(), err error) {
	screen, isFile := a.stdout.(*os.File)
	if !isFile || !isTerminal(screen) || !isTerminal(a.stdin) {
		return func() {}, nil
	}
	before, err := term.MakeRaw(int(a.stdin.Fd()))
	if err != nil {
		return nil, err
	}
	measure := func() attach.Terminal {
		columns, rows, _ := term.GetSize(int(screen.Fd())) // 0 stands for unknown there too
		return attach.Terminal{Kind: cmp.Or(os.Getenv("TERM"), "xterm"), Rows: uint16(rows), Columns: uint16(columns)}
	}
	size, resized := measure(), make(chan attach.Terminal)
	session.Terminal, desk.Resized = new(size), resized
	lent, takeBack := context.WithCancel(context.Background())
	go func() { // Windows has no signal for it
		for backoff.Sleep(lent, 200*time.Millisecond) == nil {
			if now := measure(); now != size {
				select {
				case resized <- now:
					size = now
				case <-lent.Done():
				}
			}
		}
	}()
	return func() {
		takeBack()
		_ = term.Restore(int(a.stdin.Fd()), before) // the terminal may be gone
	}, nil
}
