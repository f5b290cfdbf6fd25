package ssh

import (
	"bufio"
	"io"
	"net"
	"os"
	"os/exec"
	"slices"
	"sync"
	"time"

	"github.com/sortie/sortie/internal/lib/trace"
)

// exitGrace is how long ssh has to end by itself once its pipes are closed.
const exitGrace = time.Second

// An sshChild is a running ssh whose remote command is sh.
type sshChild struct {
	process *os.Process
	stdin   io.WriteCloser
	stdout  *bufio.Reader
	// stdoutPipe is what stdout reads from.
	stdoutPipe *os.File
	// stderr has the end of what ssh and the host have printed, less the runner's --debug log.
	stderr tailBuffer
	// exited is closed once ssh has ended and stderr is whole.
	exited    chan struct{}
	closeOnce sync.Once
}

func (d Dialer) startChild(program string, args []string) (*sshChild, error) {
	host := d.Config.Host
	// The pipe that exec would make is closed when ssh ends, with output still in it.
	stdout, stdoutWriter, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer stdoutWriter.Close()

	child := &sshChild{
		stdout:     bufio.NewReaderSize(stdout, 64<<10),
		stdoutPipe: stdout,
		exited:     make(chan struct{}),
	}
	stderr := trace.NewRelay(&child.stderr, "host", host)

	cmd := exec.Command(program, slices.Concat(args, []string{"--", host, "sh"})...)
	if d.HasNoTerminal {
		keepFromTerminal(cmd)
	}
	cmd.Stdout = stdoutWriter
	cmd.Stderr = stderr
	cmd.WaitDelay = 200 * time.Millisecond // A shared connection's master may keep stderr open.
	child.stdin, err = cmd.StdinPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		_ = stdout.Close()
		return nil, err
	}

	child.process = cmd.Process
	go func() {
		defer close(child.exited)
		_ = cmd.Wait()     // What ssh printed says more than its exit code.
		_ = stderr.Flush() // A tailBuffer cannot fail.
	}()
	return child, nil
}

// conn returns the child's standard input and output as a connection.
func (c *sshChild) conn() net.Conn {
	return pipeConn{Reader: c.stdout, Writer: c.stdin, close: c.close}
}

// close closes the child's pipes, and kills it if that does not end it.
func (c *sshChild) close() {
	c.closeOnce.Do(func() {
		_ = c.stdin.Close()
		_ = c.stdoutPipe.Close()
		time.AfterFunc(exitGrace, func() { _ = c.process.Kill() })

		// The runner's last lines of log may still be on their way, and this program may be about to exit.
		if trace.IsEnabled() {
			<-c.exited
		}
	})
}

// kill ends the child at once.
func (c *sshChild) kill() {
	_ = c.process.Kill() // It may just have ended.
	c.close()
}

// tailSize is how much a tailBuffer keeps.
const tailSize = 4096

// A tailBuffer keeps the end of what is written to it.
type tailBuffer struct {
	mu   sync.Mutex
	data []byte
}

func (b *tailBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.data = append(b.data, p...)
	b.data = b.data[max(0, len(b.data)-tailSize):]
	return len(p), nil
}

func (b *tailBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return string(b.data)
}
