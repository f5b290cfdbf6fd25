// Package process starts, signals and ends whole trees of processes.
//
// The runner starts every child through this package, so that Adopt can tell
// the children that someone waits for from the orphans that nobody does.
package process

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/sortie/sortie/internal/lib/backoff"
)

// awaited holds the children that a goroutine waits for. Adopt must not reap those.
var awaited = struct {
	sync.Mutex
	pids map[int]bool
}{pids: map[int]bool{}}

// A Child is a started command that leads a session of its own.
type Child struct {
	PID     int
	process *os.Process
	done    chan struct{}
	exit    Exit
}

// Exit is how a process ended.
type Exit struct {
	// Code is the exit code as a shell gives it: 128+n for death by signal n.
	Code int
}

// Signal returns the signal that the code stands for, or 0.
func (e Exit) Signal() syscall.Signal {
	if e.Code > 128 && e.Code < 128+32 {
		return syscall.Signal(e.Code - 128)
	}
	return 0
}

func (e Exit) String() string {
	if name := signalName(e.Signal()); name != "" {
		return fmt.Sprintf("exited with %d (%s)", e.Code, name)
	}
	return fmt.Sprintf("exited with %d", e.Code)
}

// Start starts cmd in a new session, out of reach of the terminal's signals.
func Start(cmd *exec.Cmd) (*Child, error) {
	cmd.SysProcAttr = newSession()
	return start(cmd)
}

// StartOnTerminal is Start for a command whose standard input is to be its controlling terminal.
func StartOnTerminal(cmd *exec.Cmd) (*Child, error) {
	cmd.SysProcAttr = newTerminalSession()
	return start(cmd)
}

// Unstartable words the error of a start as a shell would, and gives the shell's code for it.
func Unstartable(err error) (exit Exit, why string) {
	var prefix string
	if lookupErr, ok := errors.AsType[*exec.Error](err); ok {
		prefix = lookupErr.Name + ": "
		err = lookupErr.Err
	} else if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		prefix = pathErr.Path + ": "
		err = pathErr.Err
	}
	switch {
	case errors.Is(err, exec.ErrNotFound):
		return Exit{Code: 127}, prefix + "command not found"
	case errors.Is(err, fs.ErrNotExist):
		return Exit{Code: 127}, prefix + "no such file, or no such interpreter as its #! line names"
	}
	return Exit{Code: 126}, prefix + err.Error()
}

func start(cmd *exec.Cmd) (*Child, error) {
	cmd.WaitDelay = time.Second // A daemon that the command leaves behind may hold its pipes.
	awaited.Lock()
	defer awaited.Unlock()
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	c := &Child{PID: cmd.Process.Pid, process: cmd.Process, done: make(chan struct{})}
	awaited.pids[c.PID] = true
	go c.reap(cmd)
	return c, nil
}

// reap waits for the child's command, and records how it ended.
func (c *Child) reap(cmd *exec.Cmd) {
	_ = cmd.Wait() // ProcessState says all that the error does.
	c.exit.Code = cmd.ProcessState.ExitCode()
	if status, ok := cmd.ProcessState.Sys().(syscall.WaitStatus); ok && status.Signaled() {
		c.exit.Code = 128 + int(status.Signal())
	}
	awaited.Lock()
	delete(awaited.pids, c.PID)
	awaited.Unlock()
	close(c.done)
}

// StartUntil starts cmd and waits, for up to a minute, until ready is true. If
// the command ends before that, it returns how.
func StartUntil(ctx context.Context, cmd *exec.Cmd, ready func() bool) (*Exit, error) {
	child, err := Start(cmd)
	if err != nil {
		return nil, err
	}
	var exit *Exit
	settled := backoff.Until(ctx, time.Minute, func() bool {
		select {
		case <-child.Done():
			exit = new(child.Wait())
		default:
		}
		if ready() {
			exit = nil
			return true
		}
		return exit != nil
	})
	if !settled {
		return nil, context.DeadlineExceeded
	}
	return exit, nil
}

// Done is closed when the child has ended.
func (c *Child) Done() <-chan struct{} { return c.done }

// Wait waits for the child to end.
func (c *Child) Wait() Exit {
	<-c.done
	return c.exit
}

// WaitOrKill waits for the child, and kills its group if ctx ends first.
func (c *Child) WaitOrKill(ctx context.Context) Exit {
	select {
	case <-c.done:
	case <-ctx.Done():
		c.KillGroup()
	}
	return c.Wait()
}

// TerminateWhen sends the child TERM if ctx ends before it does.
func (c *Child) TerminateWhen(ctx context.Context) {
	go func() {
		select {
		case <-c.done:
		case <-ctx.Done():
			_ = c.process.Signal(syscall.SIGTERM) // It may just have ended.
		}
	}()
}

// HangUp ends the child as a closed terminal would, and by force if that does not.
func (c *Child) HangUp() Exit {
	_ = kill(-c.PID, syscall.SIGHUP) // It may just have ended.
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
	defer cancel()
	return c.WaitOrKill(ctx)
}

// KillGroup kills the child and whatever is left in its process group.
func (c *Child) KillGroup() { _ = kill(-c.PID, syscall.SIGKILL) }

// A Failure is a command that ran and exited with a code other than 0.
type Failure struct {
	Name   string
	Exit   Exit
	Stderr string
}

func (f *Failure) Error() string { return fmt.Sprintf("%s %s: %s", f.Name, f.Exit, f.Stderr) }

// Output runs cmd to its end and returns its two streams apart.
func Output(ctx context.Context, cmd *exec.Cmd) (stdout, stderr string, err error) {
	var out, errOut bytes.Buffer
	cmd.Stdout = &out
	cmd.Stderr = &errOut
	child, err := Start(cmd)
	if err != nil {
		return "", "", err
	}
	exit := child.WaitOrKill(ctx)
	stdout = out.String()
	stderr = strings.TrimSpace(errOut.String())
	if exit.Code == 0 {
		return stdout, stderr, nil
	}
	name := filepath.Base(cmd.Path)
	if errors.Is(ctx.Err(), context.DeadlineExceeded) {
		return stdout, stderr, fmt.Errorf("%s did not answer in time", name)
	}
	return stdout, stderr, &Failure{Name: name, Exit: exit, Stderr: stderr}
}
