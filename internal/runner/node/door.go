package node

import (
	"context"
	"crypto/rand"
	"fmt"
	"net"
	"os/exec"
	"path/filepath"
	"sync"
	"syscall"
	"time"

	"github.com/sortie/sortie/internal/env/shell"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/lib/units"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/runner/attach"
	"github.com/sortie/sortie/internal/runner/link"
	"github.com/sortie/sortie/internal/store"
)

// visitorPatience is how long a visitor may be silent, and how long an interactive run waits for its own.
const visitorPatience = 3 * time.Minute

// A hold is the session for which an interactive run exists.
type hold struct {
	taken, released chan struct{}
	once            sync.Once
	code            int
}

// openDoor lets `sortie shell` and `sortie forward` in, until ctx ends.
func (n *node) openDoor(ctx context.Context) error {
	listener, addresses, err := link.Listen(n.Plan.Target.Traits.HasLoginNode)
	if err != nil {
		return err
	}
	n.hold = &hold{taken: make(chan struct{}), released: make(chan struct{})}
	sign, key := attach.Sign{Addresses: addresses, Key: rand.Text()}, n.folder.Door(n.Attempt, n.Number)
	room := attach.Room{Command: n.sessionCommand, Entered: n.hold.enter, Hosts: n.ownHosts(), Private: n.folders.private, Patience: visitorPatience}
	err = store.PutJSON(ctx, n.Store, key, sign)
	n.tasks.Go(func() {
		room.Serve(ctx, listener, sign)
		_ = n.Store.Delete(context.WithoutCancel(ctx), key) // its key opens nothing any more
	})
	return err
}

// ownHosts lists where a server on this node may have bound its port.
func (n *node) ownHosts() []string {
	return []string{"127.0.0.1", net.IPv6loopback.String(), n.seat.Members[n.Number].IP}
}

func (n *node) sessionCommand(s attach.Session) (*exec.Cmd, error) {
	env := n.env.With(n.seat.ProcessVariables(max(0, s.Index-n.self.FirstIndex())))
	if s.Command.IsZero() {
		words := []string{shell.Interpreter(env)}
		if filepath.Base(words[0]) == "bash" { // a ~/.bashrc could put another Python first
			words = append(words, "--norc")
		}
		s.Command.Words = text.Convert[text.Raw](words)
		env["PS1"] = fmt.Sprintf("%s %s$ ", n.Plan.Name, plan.Process{Role: n.self.Role.Name, Index: s.Index})
	}
	return n.command(commandLine(s.Command, env), env)
}

func (h *hold) enter(s attach.Session) (left func(int)) {
	left = func(int) {}
	if s.Holds {
		h.once.Do(func() {
			close(h.taken)
			left = func(code int) {
				h.code = code
				close(h.released)
			}
		})
	}
	return left
}

// awaitHolder stands in for a process of an interactive run. The first ends with the user's session.
func (n *node) awaitHolder(ctx context.Context, id plan.Process) {
	outcome := run.Outcome{Reason: run.ReasonExited, Cause: &id}
	if id.Index == 0 {
		select {
		case <-n.hold.taken:
		case <-ctx.Done():
		case <-time.After(visitorPatience):
			n.fail(run.Imposed(run.ReasonCancelled, "nobody came for the shell within %s", units.Duration(visitorPatience)))
		}
		select {
		case <-n.hold.released:
			outcome.ExitCode = n.hold.code
		case <-ctx.Done():
			outcome.ExitCode = 128 + int(syscall.SIGHUP)
		}
		outcome.Message = fmt.Sprintf("the shell exited with %d", outcome.ExitCode)
	}
	n.report(run.Event{Kind: run.Exited, Process: &id, Code: outcome.ExitCode, Outcome: &outcome})
}
