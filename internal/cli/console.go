package cli

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"runtime"
	"strings"
	"sync"
	"text/tabwriter"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"

	"github.com/sortie/sortie/internal/client"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/text"
)

// A console is the two output streams. It implements client.Reporter, and makes
// all text printable, since much of it comes from jobs and remote hosts.
type console struct {
	stdout, stderr io.Writer
	// fancy allows colour and progress bars on stderr.
	fancy bool

	mu sync.Mutex
	// midLine is set while a job's output has left the terminal's cursor inside a line.
	midLine bool
}

func newConsole(stdout, stderr io.Writer) *console {
	// The older Windows console would show the escape codes.
	capable := os.Getenv("TERM") != "dumb" && (runtime.GOOS != "windows" || os.Getenv("WT_SESSION") != "")
	return &console{stdout: stdout, stderr: stderr, fancy: isTerminal(stderr) && capable && os.Getenv("NO_COLOR") == ""}
}

func isTerminal(w io.Writer) bool {
	f, ok := w.(*os.File)
	return ok && term.IsTerminal(int(f.Fd()))
}

// The SGR codes in use.
const (
	dim    = "2"
	red    = "1;31"
	yellow = "1;33"
	cyan   = "36"
)

func (c *console) line(colour, label, message string) {
	if c.fancy {
		label = "\x1b[" + colour + "m" + label + "\x1b[0m"
	}
	if c.midLine {
		label, c.midLine = "\n"+label, false
	}
	fmt.Fprintln(c.stderr, label, text.Printable(message))
}

// Say prints a line of progress.
func (c *console) Say(format string, args ...any) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.line(dim, "sortie:", fmt.Sprintf(format, args...))
}

// Warn prints a problem, whatever its severity.
func (c *console) Warn(p problem.Problem) {
	c.mu.Lock()
	defer c.mu.Unlock()
	colour := red
	if p.Severity == problem.Warning {
		colour = yellow
	}
	c.line(colour, string(p.Severity)+":", p.Message)
	if p.Fix != "" {
		c.line(cyan, "  fix:", p.Fix)
	}
}

// Log returns where a tool's own progress goes.
func (c *console) Log() io.Writer { return c.stderr }

// problems prints warnings and then errors, so that what stopped a command is last on the screen.
func (c *console) problems(all problem.List) {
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
		c.midLine = isTerminal(c.stderr) && len(p) > 0 && p[len(p)-1] != '\n'
		return w.Write(p)
	})
}

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(p []byte) (int, error) { return f(p) }

func (c *console) printJSON(v any) error {
	encoder := json.NewEncoder(c.stdout)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(v)
}

// printTable aligns rows on stdout.
func (c *console) printTable(rows [][]string) error { return writeTable(c.stdout, rows) }

func writeTable(to io.Writer, rows [][]string) error {
	var aligned strings.Builder
	w := tabwriter.NewWriter(&aligned, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		for i := range row {
			row[i] = text.Printable(row[i])
		}
		fmt.Fprintln(w, strings.Join(row, "\t"))
	}
	err := w.Flush()
	for line := range strings.Lines(aligned.String()) {
		if err == nil {
			_, err = fmt.Fprintln(to, strings.TrimRight(line, " \n"))
		}
	}
	return err
}

// Progress shows a bar, on a terminal and for a transfer that is large enough to need one.
func (c *console) Progress(label string, total int64) client.Progress {
	return bar{progressbar.NewOptions64(max(total, 1),
		progressbar.OptionSetVisibility(c.fancy && total > 1<<20),
		progressbar.OptionSetWriter(c.stderr), progressbar.OptionSetDescription(label),
		progressbar.OptionShowBytes(true), progressbar.OptionShowCount(), progressbar.OptionUseIECUnits(true),
		progressbar.OptionSetWidth(20), progressbar.OptionThrottle(100*time.Millisecond), progressbar.OptionClearOnFinish(),
	)}
}

// A bar ignores errors: a transfer may outgrow its total, and must not fail for its display.
type bar struct{ bar *progressbar.ProgressBar }

func (b bar) Add(bytes int64) { _ = b.bar.Add64(bytes) }

func (b bar) Write(p []byte) (int, error) {
	b.Add(int64(len(p)))
	return len(p), nil
}

func (b bar) Close() error {
	_ = b.bar.Finish()
	return nil
}
