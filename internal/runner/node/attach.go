package node

import (
	"context"
	"crypto/rand"
	"errors"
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

// clientTimeout is how long an attached client may be silent, and how long an interactive run waits for its own.
const clientTimeout = 3 * time.Minute

// An ownerSession is the session for which an interactive run exists.
type ownerSession struct {
	once  sync.Once
	begun chan struct{}
	ended chan struct{}
	// code is the shell's exit code, once ended is closed.
	code int
}

func newOwnerSession() *ownerSession {
	return &ownerSession{begun: make(chan struct{}), ended: make(chan struct{})}
}

// serveAttach lets `sortie shell`, `sortie forward` and ssh in, until ctx ends.
func (n *node) serveAttach(ctx context.Context) error {
	listen := link.ListenOnLoopback
	if n.Plan.Target.Traits.HasLoginNode { // Clients come by way of that host.
		listen = link.ListenOnNetwork
	}
	if n.Plan.Target.Traits.PlatformForwards {
		listen = link.ListenForPlatform
	}
	listener, addresses, err := listen()
	if err != nil {
		return err
	}
	n.owner = newOwnerSession()
	if n.Plan.TakesInput && n.Number == 0 {
		n.input, err = attach.NewInput(clientTimeout)
		if err != nil {
			return errors.Join(err, listener.Close())
		}
	}
	server := attach.Server{
		Command:      n.sessionCommand,
		OnSession:    n.owner.begin,
		OnClient:     n.countClient,
		IsAuthorized: func(keyName string) bool { return n.isAuthorized(ctx, keyName) },
		Input:        n.input,
		WorkDir:      n.folders.work,
		Hosts:        n.ownHosts(),
		PrivateDir:   n.folders.private,
		SilenceLimit: clientTimeout,
	}

	// The server runs even if the write seems to fail, since it may have taken effect.
	contact := attach.Endpoint{Addresses: addresses, Key: rand.Text(), IsStandard: true}
	key := n.folder.AttachEndpoint(n.Attempt, n.Number)
	err = store.PutJSON(ctx, n.Store, key, contact)
	n.tasks.Go(func() {
		server.Serve(ctx, listener, contact)
		_ = n.Store.Delete(context.WithoutCancel(ctx), key) // If it stays, its key opens nothing any more.
	})
	return err
}

// isAuthorized reports whether someone who can write to the run's folder has let a key in.
func (n *node) isAuthorized(ctx context.Context, keyName string) bool {
	exists, err := store.Exists(ctx, n.Store, n.folder.AuthorizedKey(keyName))
	return exists && err == nil
}

// ownHosts lists where a server on this node may have bound its port.
func (n *node) ownHosts() []string {
	return []string{"127.0.0.1", net.IPv6loopback.String(), n.view.Members[n.Number].IP}
}

func (n *node) sessionCommand(s attach.Session) (*exec.Cmd, error) {
	local := max(0, s.Index-n.self.FirstIndex())
	env := n.env.With(n.view.ProcessVariables(local))
	if s.Command.IsZero() {
		words := []string{shell.Interpreter(env)}
		if filepath.Base(words[0]) == "bash" { // A ~/.bashrc could put another Python first.
			words = append(words, "--norc")
		}
		if s.Line == "" {
			beside := plan.Process{Role: n.self.Role.Name, Index: n.self.FirstIndex() + local}
			env["PS1"] = fmt.Sprintf("%s %s$ ", n.Plan.Name, beside)
		} else {
			words = append(words, "-c", string(s.Line))
		}
		s.Command.Words = text.Convert[text.Raw](words)
	}
	return n.command(commandLine(s.Command, env), env)
}

// begin is called for every session, and returns what to call with its exit code.
// Only the first session that claims the run counts.
func (o *ownerSession) begin(s attach.Session) (end func(code int)) {
	end = func(int) {}
	if !s.Holds {
		return end
	}
	o.once.Do(func() {
		close(o.begun)
		end = func(code int) {
			o.code = code
			close(o.ended)
		}
	})
	return end
}

// awaitOwner stands in for a process of an interactive run. The first ends with the user's session.
func (n *node) awaitOwner(ctx context.Context, id plan.Process) {
	outcome := run.Outcome{Reason: run.ReasonExited, Cause: &id}
	if id.Index == 0 {
		select {
		case <-n.owner.begun:
		case <-ctx.Done():
		case <-time.After(clientTimeout):
			waited := units.Duration(clientTimeout)
			n.fail(run.Imposed(run.ReasonCancelled, "nobody came for the shell within %s", waited))
		}
		select {
		case <-n.owner.ended:
			outcome.ExitCode = n.owner.code
		case <-ctx.Done():
			outcome.ExitCode = 128 + int(syscall.SIGHUP)
		}
		outcome.Message = fmt.Sprintf("the shell exited with %d", outcome.ExitCode)
	}
	n.report(run.Event{Kind: run.Exited, Process: &id, Code: outcome.ExitCode, Outcome: &outcome})
}
