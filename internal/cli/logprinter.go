package cli

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/sortie/sortie/internal/client"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/target"
)

const (
	// longestLine bounds what is held back for one process.
	longestLine = 1 << 20
	// frameInterval is how often a progress bar that never ends its line is shown.
	frameInterval = 10 * time.Second
)

// A logPrinter prints one process's bytes unchanged. With several processes it
// prints whole lines, each labelled, and only the last frame of a progress bar.
type logPrinter struct {
	console *console
	out     io.Writer
	// builds gets the logs of images and environments.
	builds io.Writer

	attempt int
	// partial holds each process's unfinished line, by the process's label.
	partial map[string]*partialLine
}

func newLogPrinter(con *console, out, builds io.Writer) *logPrinter {
	return &logPrinter{console: con, out: con.jobOutput(out), builds: builds, partial: map[string]*partialLine{}}
}

// streamLogs watches a run, and gives the logs that the watcher picks to a printer.
func streamLogs(ctx context.Context, r *client.Run, printer *logPrinter, watcher client.Watcher) (run.View, error) {
	watcher.Chunk = printer.print
	view, err := r.Watch(ctx, watcher)
	// What has been read is printed even if the watch has failed.
	flushErr := printer.flush()
	return view, errors.Join(err, flushErr)
}

func (p *logPrinter) print(chunk target.Chunk) error {
	if chunk.IsBuild {
		_, err := p.builds.Write(chunk.Data)
		return err
	}
	if chunk.Attempt != p.attempt {
		if err := p.flush(); err != nil {
			return err
		}
		p.attempt = chunk.Attempt
		if chunk.Attempt > 1 {
			p.console.Say("attempt %d", chunk.Attempt)
		}
	}

	shown := chunk.Data
	if chunk.LabelWidth > 0 {
		shown = p.labelLines(chunk)
	}
	_, err := p.out.Write(shown)
	return err
}

// labelLines returns the lines that a chunk completes, and holds back the rest.
func (p *logPrinter) labelLines(chunk target.Chunk) []byte {
	label := fmt.Sprintf("%-*s ", chunk.LabelWidth, chunk.Process)
	held := p.partial[label]
	if held == nil {
		held = &partialLine{since: time.Now()}
		p.partial[label] = held
	}

	var lines []byte
	for piece := range bytes.Lines(chunk.Data) {
		held.data = append(held.data, piece...)
		end := held.readyLength()
		if end == 0 {
			break
		}
		lines = appendLine(lines, label, held.data[:end])
		held.data = append(held.data[:0], held.data[end:]...)
		held.since = time.Now()
	}
	return lines
}

// A partialLine is what a process has written since its last line was printed.
type partialLine struct {
	data  []byte
	since time.Time
}

// readyLength returns how much of the line, which must not be empty, is due to be printed.
func (l *partialLine) readyLength() int {
	last := len(l.data) - 1
	if l.data[last] == '\n' || len(l.data) >= longestLine {
		return len(l.data)
	}
	// A progress bar is printed up to the start of the frame that it is drawing.
	redrawnAt := bytes.LastIndexByte(l.data[:last], '\r')
	if redrawnAt > 0 && time.Since(l.since) >= frameInterval {
		return redrawnAt + 1
	}
	return 0
}

func appendLine(to []byte, label string, line []byte) []byte {
	frame := text.LastFrame(strings.TrimSuffix(string(line), "\n"))
	to = append(to, label...)
	to = append(to, frame...)
	return append(to, '\n')
}

// flush prints the lines that were never ended.
func (p *logPrinter) flush() error {
	var rest []byte
	for _, label := range slices.Sorted(maps.Keys(p.partial)) {
		if data := p.partial[label].data; len(data) > 0 {
			rest = appendLine(rest, label, data)
		}
	}
	clear(p.partial)
	if rest == nil {
		return nil
	}
	_, err := p.out.Write(rest)
	return err
}
