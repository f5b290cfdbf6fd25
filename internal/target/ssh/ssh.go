package ssh

import (
	"bufio"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path"
	"strings"
	"sync"
	"time"

	"github.com/sortie/sortie/internal/backend"
	"github.com/sortie/sortie/internal/lib/backoff"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/target"
)

//go:embed bootstrap.sh
var bootstrap string

// A Runner is the program that a remote host needs.
type Runner interface {
	// Hash identifies it without building it.
	Hash() string
	// Binary returns it for Linux on an architecture.
	Binary(ctx context.Context, arch string) ([]byte, error)
}

// SSH reaches a target with the system's ssh, so that its config, jump hosts,
// agents and prompts work as the user knows them.
type SSH struct {
	Config backend.Config
	Runner Runner
	// Scope keeps the shared connections of one sortie home apart from another's.
	Scope string
	// Unattended makes a login fail where ssh would ask for a password, or about a host's key.
	Unattended bool
}

// login logs in once, and returns the connection to a runner.
func (s SSH) login(ctx context.Context) (net.Conn, error) {
	program, err := exec.LookPath("ssh")
	if err != nil {
		return nil, problem.Errorf(problem.CommandNotFound, "this machine has no ssh on its PATH").WithFix("install the OpenSSH client")
	}
	args, controlPath := s.arguments(ctx, program)
	first, err := s.startRunner(ctx, program, args)
	for pause, tries := (backoff.Backoff{Min: 200 * time.Millisecond, Max: 4 * time.Second}), 1; tries < loginTries && isTurnedAway(err); tries++ {
		if err = backoff.Sleep(ctx, rand.N(pause.Next())); err == nil { // at random, so that a crowd spreads out
			first, err = s.startRunner(ctx, program, args)
		}
	}
	switch {
	case err != nil:
		return nil, err
	case controlPath == "":
		return bondTo(first, nil), nil
	}
	return bondTo(first, func(ctx context.Context) (net.Conn, error) {
		return s.startRunner(ctx, program, sharedOnly(controlPath))
	}), nil
}

const loginTries = 12

// isTurnedAway recognises an sshd that has more logins under way than its MaxStartups. It hangs up before it asks for
// anything, so another try costs no prompt. Behind a jump host, which ssh calls UNKNOWN, it might cost that host's.
func isTurnedAway(err error) bool {
	return problem.Has(err, problem.HostUnreachable) && strings.Contains(err.Error(), "_exchange_identification") && !strings.Contains(err.Error(), "UNKNOWN")
}

// startRunner runs ssh, delivers the runner if the host lacks it, and starts it.
func (s SSH) startRunner(ctx context.Context, program string, args []string) (net.Conn, error) {
	cmd := exec.Command(program, append(args, "--", s.Config.Host, "sh")...)
	stderr := &tailBuffer{}
	cmd.Stderr, cmd.WaitDelay = stderr, 200*time.Millisecond // a shared connection's master may keep stderr
	stdin, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	stdout, stdoutWriter, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	cmd.Stdout = stdoutWriter
	if err := errors.Join(cmd.Start(), stdoutWriter.Close()); err != nil {
		return nil, errors.Join(err, stdout.Close())
	}
	exited := make(chan struct{})
	go func() {
		_ = cmd.Wait() // what ssh printed says more than its exit code
		close(exited)
	}()
	conn := pipeConn{bufio.NewReaderSize(stdout, 64<<10), stdin, sync.OnceFunc(func() {
		_, _ = stdin.Close(), stdout.Close()
		time.AfterFunc(time.Second, func() { _ = cmd.Process.Kill() })
	})}

	abort := context.AfterFunc(ctx, func() { _, _ = cmd.Process.Kill(), conn.Close() })
	defer abort()
	noise, err := s.handshake(ctx, conn)
	if err == nil {
		return conn, nil
	}
	conn.close()
	<-exited
	if _, explained := errors.AsType[problem.Problem](err); ctx.Err() != nil || explained {
		return nil, errors.Join(ctx.Err(), err)
	}
	return nil, s.explain(stderr.String(), noise, errors.Is(err, errNowhere))
}

func (s SSH) script() string {
	// A root that uses the login's variables cannot be found before the runner is there to do it.
	rootBin, root := "''", s.Config.Root
	switch {
	case strings.Contains(root, "$"):
	case path.IsAbs(root):
		rootBin = text.Quote(path.Join(root, run.RunnerDir))
	default:
		rootBin = `"$HOME"/` + text.Quote(path.Join(strings.TrimPrefix(root+"/", "~/"), run.RunnerDir))
	}
	return fmt.Sprintf("{\nrunner=%s root_bin=%s kind=%s root=%s cache=%s\n%s}\n",
		text.Quote(target.RunnerPrefix+s.Runner.Hash()), rootBin, text.Quote(s.Config.Kind), text.Quote(root), text.Quote(s.Config.Cache),
		strings.ReplaceAll(bootstrap, "\r", "")) // a Windows checkout may have added them
}

var errNowhere = errors.New("no folder takes the runner")

// handshake follows the bootstrap script. What comes between its markers is a login's noise.
func (s SSH) handshake(ctx context.Context, conn pipeConn) (noise string, err error) {
	_, _ = io.WriteString(conn, s.script()) // if ssh has failed, the read says so
	var heard tailBuffer
	for lines := conn.Reader.(*bufio.Reader); ; {
		line, err := lines.ReadString('\n')
		if err != nil {
			return heard.String() + line, err
		}
		marked, ok := strings.CutPrefix(strings.TrimSpace(line), "sortie-bootstrap ")
		if !ok {
			_, _ = heard.Write([]byte(line))
			continue
		}
		switch verb, argument, _ := strings.Cut(marked, " "); verb {
		case "ready":
			return "", nil
		case "send":
			binary, err := s.Runner.Binary(ctx, argument)
			if err != nil {
				return "", problem.First(err)
			}
			_, _ = (&net.Buffers{fmt.Appendf(nil, "%d\n", len(binary)), binary}).WriteTo(conn)
		case "unsupported":
			return "", problem.Errorf(problem.BadTarget, "%s is %s, and sortie's runner needs Linux on x86-64 or ARM64", s.Config.Host, text.Printable(argument)).
				WithFix("use another host")
		default:
			return "", errNowhere
		}
	}
}

// explain turns what ssh printed into a problem. Only one that may pass gets problem.HostUnreachable.
func (s SSH) explain(stderr, noise string, nowhere bool) problem.Problem {
	said := text.LastLines(stderr, 3)
	if said == nil {
		said = append(text.LastLines(noise, 3), "the connection closed")
	}
	message := strings.Join(said, "; ")
	try := "`" + text.Quote(append(append([]string{"ssh"}, s.Config.SSHArgs...), s.Config.Host)...) + "`"
	switch {
	case nowhere:
		return problem.Errorf(problem.PermissionDenied, "cannot install sortie's runner on %s: %s", s.Config.Host, message).
			WithFix("set the target's root to a folder that has room, and from which programs may run")
	case strings.Contains(stderr, "Host key verification failed"):
		return problem.Errorf(problem.HostKey, "ssh does not trust the key of %s: %s", s.Config.Host, message).WithFix("run %s once, and check the key that it shows", try)
	case strings.Contains(stderr, "Permission denied"), strings.Contains(stderr, "authentication failures"):
		return problem.Errorf(problem.LoginRefused, "%s refused the login: %s", s.Config.Host, message).WithFix("make %s work, with the right User and IdentityFile in ~/.ssh/config", try)
	}
	return problem.Errorf(problem.HostUnreachable, "cannot reach %s: %s", s.Config.Host, message).WithFix("check the host's name, your network and any VPN; %s must work", try)
}

// A tailBuffer keeps the last few kilobytes written to it.
type tailBuffer struct {
	mu   sync.Mutex
	data []byte
}

func (b *tailBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.data = append(b.data, p...)
	b.data = b.data[max(0, len(b.data)-4096):]
	return len(p), nil
}

func (b *tailBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return string(b.data)
}
