// Package ssh carries a target over the system's ssh: HTTP/2 on the standard
// input and output of a runner, which gives streams, cancellation and flow control.
//
// Both ends are always the same build, so the protocol has no versions.
package ssh

import (
	"context"
	"errors"
	"math/rand/v2"
	"net"
	"os/exec"
	"slices"
	"strings"
	"time"

	"github.com/sortie/sortie/internal/backend"
	"github.com/sortie/sortie/internal/lib/backoff"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/lib/trace"
)

// A Runner is the program that a remote host needs.
type Runner interface {
	// Hash identifies it without building it.
	Hash() string
	// Binary returns it for Linux on an architecture.
	Binary(ctx context.Context, arch string) ([]byte, error)
}

// A Dialer reaches a target with the system's ssh, so that its config, jump hosts,
// agents and prompts work as the user knows them.
type Dialer struct {
	Config backend.Config
	Runner Runner
	// Scope keeps the shared connections of one sortie home apart from another's.
	Scope string
	// Unattended makes a login fail where ssh would ask for a password, or about a host's key.
	Unattended bool
	// HasNoTerminal is milder: a login may still get its answers from anywhere but the terminal.
	HasNoTerminal bool
}

// login logs in once, and returns the connection to a runner.
func (d Dialer) login(ctx context.Context) (net.Conn, error) {
	program, err := exec.LookPath("ssh")
	if err != nil {
		return nil, problem.Errorf(problem.CommandNotFound, "this machine has no ssh on its PATH").
			WithFix("install the OpenSSH client")
	}

	args, controlPath := d.arguments(ctx, program)
	first, err := d.startRunnerWithRetries(ctx, program, args)
	if err != nil {
		return nil, err
	}

	if controlPath == "" { // Each further lane would cost a login.
		return bondOfOneLane(first), nil
	}
	startRelay := func(ctx context.Context) (net.Conn, error) {
		return d.startRunner(ctx, program, sharedOnly(controlPath))
	}
	return bondOfManyLanes(first, startRelay), nil
}

const loginTries = 12

// startRunnerWithRetries is startRunner, tried again while the host's sshd is too busy for it.
func (d Dialer) startRunnerWithRetries(ctx context.Context, program string, args []string) (net.Conn, error) {
	pause := backoff.Backoff{Min: 200 * time.Millisecond, Max: 4 * time.Second}
	for try := 1; ; try++ {
		conn, err := d.startRunner(ctx, program, args)
		if try == loginTries || !isServerBusy(err) {
			return conn, err
		}
		// The whole pause is random, so that many clients spread out.
		if err := backoff.Sleep(ctx, rand.N(pause.Next())); err != nil {
			return nil, err
		}
	}
}

// isServerBusy recognises an sshd that has more logins under way than its MaxStartups.
// It hangs up before it asks for anything, so another try costs no prompt.
// Behind a jump host, which ssh calls UNKNOWN, it might cost that host's.
func isServerBusy(err error) bool {
	if !problem.Has(err, problem.HostUnreachable) {
		return false
	}
	message := err.Error()
	return strings.Contains(message, "_exchange_identification") && !strings.Contains(message, "UNKNOWN")
}

// startRunner runs ssh, delivers the runner if the host lacks it, and starts it.
func (d Dialer) startRunner(ctx context.Context, program string, args []string) (_ net.Conn, err error) {
	// The arguments stay out of the log, since the user's own may hold a password.
	call := trace.Begin(trace.SSH, "ssh", "host", d.Config.Host)
	defer func() { endTrace(call, err) }()

	child, err := d.startChild(program, args)
	if err != nil {
		return nil, err
	}
	stopWatching := context.AfterFunc(ctx, child.kill)
	defer stopWatching()

	noise, err := d.runBootstrap(ctx, child.stdin, child.stdout)
	if err == nil {
		return child.conn(), nil
	}

	child.close()
	<-child.exited
	_, isExplained := errors.AsType[problem.Problem](err)
	if ctx.Err() != nil || isExplained {
		return nil, errors.Join(ctx.Err(), err)
	}
	return nil, d.explain(err, child.stderr.String(), noise)
}

// explain turns what ssh printed into a problem. Only one that may pass gets problem.HostUnreachable.
func (d Dialer) explain(err error, stderr, noise string) problem.Problem {
	lines := text.LastLines(stderr, 3)
	if len(lines) == 0 {
		lines = append(text.LastLines(noise, 3), "the connection closed")
	}
	said := strings.Join(lines, "; ")

	host := d.Config.Host
	command := text.Quote(slices.Concat([]string{"ssh"}, d.Config.SSHArgs, []string{host})...)
	switch {
	case errors.Is(err, errNoFolder):
		return problem.Errorf(problem.PermissionDenied, "cannot install sortie's runner on %s: %s", host, said).
			WithFix("set the target's root to a folder that has room, and from which programs may run")
	case strings.Contains(stderr, "Host key verification failed"):
		return problem.Errorf(problem.HostKey, "ssh does not trust the key of %s: %s", host, said).
			WithFix("run `%s` once, and check the key that it shows", command)
	case strings.Contains(stderr, "Permission denied"), strings.Contains(stderr, "authentication failures"):
		fix := "make `" + command + "` work, with the right User and IdentityFile in ~/.ssh/config"
		if d.HasNoTerminal {
			fix += "; if it asks for a password or a code, keep `sortie connect " + d.Config.Name + "` running in a terminal"
		}
		return problem.Errorf(problem.LoginRefused, "%s refused the login: %s", host, said).WithFix("%s", fix)
	}
	return problem.Errorf(problem.HostUnreachable, "cannot reach %s: %s", host, said).
		WithFix("check the host's name, your network and any VPN; `%s` must work", command)
}
