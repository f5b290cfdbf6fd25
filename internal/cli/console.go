package cli

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"runtime"
	"strings"
	"sync"

	"golang.org/x/term"

	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/text"
)

// A console is the three standard streams. It implements client.Reporter, and makes
// all text printable, since much of it comes from jobs and remote hosts.
type console struct {
	stdin  *os.File
	stdout io.Writer
	stderr io.Writer
	// wantsJSON is set by --json.
	wantsJSON bool
	// hasPrintedJSON is set once stdout has the command's result, which no second document may follow.
	hasPrintedJSON bool
	// isFancy allows colour and progress bars on stderr.
	isFancy bool

	mu sync.Mutex
	// isMidLine is set while a job's output has left the terminal's cursor inside a line.
	isMidLine bool
	// isRaw is set while a shell has the terminal, which then does not return the cursor at the end of a line.
	isRaw bool
}

func newConsole(stdin *os.File, stdout, stderr io.Writer) *console {
	// The older Windows console would show the escape codes.
	isOldWindows := runtime.GOOS == "windows" && os.Getenv("WT_SESSION") == ""
	knowsEscapes := os.Getenv("TERM") != "dumb" && !isOldWindows
	return &console{
		stdin:   stdin,
		stdout:  stdout,
		stderr:  stderr,
		isFancy: isTerminal(stderr) && knowsEscapes && os.Getenv("NO_COLOR") == "",
	}
}

func isTerminal(w io.Writer) bool {
	file, isFile := w.(*os.File)
	return isFile && term.IsTerminal(int(file.Fd()))
}

// isAttended reports whether someone can see a question and answer it.
func (c *console) isAttended() bool { return isTerminal(c.stdin) && isTerminal(c.stderr) }

// hasTerminal reports whether any stream is a terminal. A program that an agent or a script has started may have
// none, and yet be able to open that of the user, who is not looking at it.
func (c *console) hasTerminal() bool {
	return isTerminal(c.stdin) || isTerminal(c.stdout) || isTerminal(c.stderr)
}

// isAtDesktop reports whether a person is there to see a browser open.
func (c *console) isAtDesktop() bool {
	hasDisplay := runtime.GOOS != "linux" || os.Getenv("DISPLAY") != "" || os.Getenv("WAYLAND_DISPLAY") != ""
	return isTerminal(c.stdout) && os.Getenv("SSH_CONNECTION") == "" && hasDisplay
}

// A colour is an SGR code.
type colour string

const (
	dim    colour = "2"
	red    colour = "1;31"
	yellow colour = "1;33"
	cyan   colour = "36"
)

func (c colour) paint(s string) string { return "\x1b[" + string(c) + "m" + s + "\x1b[0m" }

// lineBreak returns what has to come before a line of sortie's own, for that to start a line. c.mu must be held.
func (c *console) lineBreak() string {
	if !c.isMidLine {
		return ""
	}
	c.isMidLine = false
	return "\n"
}

// printLine writes a labelled line to stderr. c.mu must be held.
func (c *console) printLine(labelColour colour, label, message string) {
	if c.isFancy {
		label = labelColour.paint(label)
	}
	fmt.Fprintln(c.stderr, c.lineBreak()+label, text.Printable(message))
}

// Say prints a line of progress.
func (c *console) Say(format string, args ...any) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.printLine(dim, "sortie:", fmt.Sprintf(format, args...))
}

// Warn prints a problem, whatever its severity.
func (c *console) Warn(p problem.Problem) {
	c.mu.Lock()
	defer c.mu.Unlock()
	labelColour := red
	if p.Severity == problem.Warning {
		labelColour = yellow
	}
	c.printLine(labelColour, string(p.Severity)+":", p.Message)
	if p.Fix != "" {
		c.printLine(cyan, "  fix:", p.Fix)
	}
}

// Log returns where a tool's own progress goes.
func (c *console) Log() io.Writer { return c.stderr }

// printProblems prints warnings and then errors, so that what stopped a command is last on the screen.
func (c *console) printProblems(all problem.List) {
	for _, severity := range []problem.Severity{problem.Warning, problem.Error} {
		for _, p := range all {
			if p.Severity == severity {
				c.Warn(p)
			}
		}
	}
}

// jobOutput returns a writer to w that lets sortie's own lines start on a fresh one.
func (c *console) jobOutput(w io.Writer) io.Writer {
	if !isTerminal(w) {
		return w
	}
	return writerFunc(func(p []byte) (int, error) {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.isMidLine = isTerminal(c.stderr) && len(p) > 0 && p[len(p)-1] != '\n'
		return w.Write(p)
	})
}

// debugWriter returns a writer to stderr for whole lines, which keeps them apart from all else that is shown.
func (c *console) debugWriter() io.Writer {
	return writerFunc(func(line []byte) (int, error) {
		c.mu.Lock()
		defer c.mu.Unlock()
		shown := c.lineBreak() + string(line)
		if c.isRaw && isTerminal(c.stderr) {
			shown = strings.ReplaceAll(shown, "\n", "\r\n")
		}
		if _, err := io.WriteString(c.stderr, shown); err != nil {
			return 0, err
		}
		return len(line), nil
	})
}

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(p []byte) (int, error) { return f(p) }

// confirm asks once. Enter means yes; the end of input and Ctrl-C mean no.
func (c *console) confirm(ctx context.Context, question string) bool {
	fmt.Fprintf(c.stderr, "%s [Y/n] ", question)
	answers := make(chan string, 1)
	go func() {
		defer close(answers)
		if line, err := bufio.NewReader(c.stdin).ReadString('\n'); err == nil {
			answers <- line
		}
	}()

	select {
	case line, isAnswered := <-answers:
		if isAnswered {
			answer := strings.ToLower(strings.TrimSpace(line))
			return answer == "" || answer == "y" || answer == "yes"
		}
	case <-ctx.Done():
	}
	fmt.Fprintln(c.stderr)
	return false
}
