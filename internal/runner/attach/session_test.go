//go:build unix

package attach

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sortie/sortie/internal/env/display"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/test/testenv"
)

// shellServer starts a server that runs each session's script, and returns a client and the sessions' exit codes.
func shellServer(t *testing.T) (*Client, <-chan int) {
	codes := make(chan int, 1)
	server := Server{
		Command: func(s Session) (*exec.Cmd, error) {
			if s.Command.IsZero() {
				return nil, &exec.Error{Name: "nothing", Err: exec.ErrNotFound}
			}
			cmd := exec.Command("sh", "-c", string(s.Command.Script))
			cmd.Env = []string{"PATH=" + os.Getenv("PATH")}
			return cmd, nil
		},
		OnSession: func(Session) func(int) {
			return func(code int) { codes <- code }
		},
		PrivateDir: t.TempDir(),
	}
	return connect(t, serve(t.Context(), t, server)), codes
}

// A liveSession is one that a test talks to while it runs.
type liveSession struct {
	stdin  io.Writer
	stdout *bufio.Reader
	// done gets Run's error.
	done chan error
}

func startSession(ctx context.Context, t *testing.T, client *Client, s Session, streams Streams) liveSession {
	stdin, stdinWriter := io.Pipe()
	stdout, stdoutWriter := io.Pipe()
	t.Cleanup(func() { _ = stdinWriter.Close() })
	streams.Stdin = stdin
	streams.Stdout = stdoutWriter
	streams.Stderr = io.Discard

	live := liveSession{stdin: stdinWriter, stdout: bufio.NewReader(stdout), done: make(chan error, 1)}
	go func() {
		defer stdoutWriter.Close()
		_, err := client.Run(ctx, s, streams)
		live.done <- err
	}()
	return live
}

func (s liveSession) readLine(t *testing.T) string {
	t.Helper()
	line, err := s.stdout.ReadString('\n')
	testenv.Must(t, err)
	return strings.TrimSpace(line)
}

func TestSessionCarriesThreeStreamsAndTheExitCode(t *testing.T) {
	client, codes := shellServer(t)
	var stdout, stderr strings.Builder
	session := Session{Command: plan.Command{Script: "tr a-z A-Z; echo warning >&2; exit 3"}}

	code, err := client.Run(t.Context(), session, Streams{Stdin: strings.NewReader("in"), Stdout: &stdout, Stderr: &stderr})
	testenv.Must(t, err)
	if code != 3 || stdout.String() != "IN" || stderr.String() != "warning\n" {
		t.Errorf("it exits with %d, and prints %q and %q", code, stdout.String(), stderr.String())
	}
	if code := <-codes; code != 3 {
		t.Errorf("the node is told %d", code)
	}
}

func TestCommandThatCannotStartEndsAsInAShell(t *testing.T) {
	client, _ := shellServer(t)
	var stderr strings.Builder
	streams := Streams{Stdin: strings.NewReader(""), Stdout: io.Discard, Stderr: &stderr}
	code, err := client.Run(t.Context(), Session{}, streams)
	testenv.Must(t, err)
	if code != 127 || stderr.String() != "sortie: nothing: command not found\n" {
		t.Errorf("it exits with %d, and prints %q", code, stderr.String())
	}
}

func TestCommandEndsWhenItsClientGoes(t *testing.T) {
	client, codes := shellServer(t)
	ctx, hangUp := context.WithCancel(t.Context())
	session := Session{Command: plan.Command{Script: "echo up; exec sleep 600"}}
	live := startSession(ctx, t, client, session, Streams{})
	live.readLine(t)

	hangUp()
	if err := <-live.done; !errors.Is(err, ErrHungUp) {
		t.Errorf("the session ends with %v", err)
	}
	// If the test itself was started with HUP ignored, KILL follows.
	if code := <-codes; code != 128+1 && code != 128+9 {
		t.Errorf("the command exits with %d", code)
	}
}

func TestTerminalHasItsKindAndFollowsItsSize(t *testing.T) {
	client, _ := shellServer(t)
	const script = `echo $TERM $(stty size); while [ "$(stty size)" = "24 80" ]; do :; done; stty size`
	session := Session{
		Command:  plan.Command{Script: script},
		Terminal: &Terminal{Kind: "vt100", Rows: 24, Columns: 80},
	}
	resized := make(chan Terminal)
	live := startSession(t.Context(), t, client, session, Streams{Resized: resized})

	if line := live.readLine(t); line != "vt100 24 80" {
		t.Fatalf("at first it prints %q", line)
	}
	resized <- Terminal{Rows: 50, Columns: 132}
	if line := live.readLine(t); line != "50 132" {
		t.Errorf("after the resize it prints %q", line)
	}
	testenv.Must(t, <-live.done)
}

func TestWindowsReachTheUsersScreenWithoutTheDecoy(t *testing.T) {
	const portOfDisplayZero = 6000
	xServer := listen(t)
	t.Setenv("DISPLAY", fmt.Sprintf("127.0.0.1:%d", portOf(xServer)-portOfDisplayZero))
	t.Setenv("XAUTHORITY", os.DevNull)
	screen, err := display.OwnScreen()
	testenv.Must(t, err)
	probe, err := xServer.Accept() // OwnScreen has tried it.
	testenv.Must(t, err)
	defer probe.Close()

	client, _ := shellServer(t)
	session := Session{Command: plan.Command{Script: "echo ${DISPLAY#*:}; read done"}}
	live := startSession(t.Context(), t, client, session, Streams{Screen: screen})
	number, err := strconv.Atoi(live.readLine(t))
	testenv.Must(t, err)

	// A greeting is a byte order, a version, and the lengths of a scheme's name and of a cookie.
	program := dial(t, fmt.Sprintf("127.0.0.1:%d", portOfDisplayZero+number))
	_, err = io.WriteString(program, "l\x00\x0b\x00\x00\x00\x00\x00\x10\x00\x00\x00"+screen.Decoy+"draw")
	testenv.Must(t, err)
	testenv.Must(t, program.CloseWrite())

	window, err := xServer.Accept()
	testenv.Must(t, err)
	defer window.Close()
	got, err := io.ReadAll(window)
	if err != nil || string(got) != "l\x00\x0b\x00\x00\x00\x00\x00\x00\x00\x00\x00draw" {
		t.Errorf("the screen gets %q, %v", got, err)
	}

	_, err = io.WriteString(live.stdin, "\n")
	testenv.Must(t, err)
	testenv.Must(t, <-live.done)
}

// A slowWriter stands for a terminal that is paused.
type slowWriter struct{ strings.Builder }

func (w *slowWriter) Write(p []byte) (int, error) {
	time.Sleep(2 * outputPause)
	return w.Builder.Write(p)
}

func TestOutputOutlastsItsCommandAndASlowReader(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		// The output stays open, as if a job in the background held the terminal.
		output := make(chan []byte, 2)
		output <- []byte("the ")
		output <- []byte("end")
		ended := make(chan struct{})
		close(ended)

		var got slowWriter
		sendOutput(&got, output, ended)
		if got.String() != "the end" {
			t.Errorf("got %q", got.String())
		}
	})
}
