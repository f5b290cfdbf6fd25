package cli

import (
	"bytes"
	"fmt"
	"io"
	"maps"
	"slices"
	"time"

	"github.com/sortie/sortie/internal/lib/text"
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
	out, builds io.Writer
	onAttempt   func(int)
	attempt     int
	partial     map[string]*partialLine
}

type partialLine struct {
	data  []byte
	since time.Time
}

func (p *logPrinter) print(c target.Chunk) error {
	if c.IsBuild {
		_, err := p.builds.Write(c.Data)
		return err
	}
	if c.Attempt != p.attempt {
		if err := p.flush(); err != nil {
			return err
		}
		if p.attempt = c.Attempt; c.Attempt > 1 {
			p.onAttempt(c.Attempt)
		}
	}
	if c.LabelWidth == 0 {
		_, err := p.out.Write(c.Data)
		return err
	}

	label := fmt.Sprintf("%-*s ", c.LabelWidth, c.Process)
	if p.partial == nil {
		p.partial = map[string]*partialLine{}
	}
	held := p.partial[label]
	if held == nil {
		held = &partialLine{since: time.Now()}
		p.partial[label] = held
	}
	var ready []byte
	for piece := range bytes.Lines(c.Data) {
		held.data = append(held.data, piece...)
		end := len(held.data)
		if redrawn := bytes.LastIndexByte(held.data[:end-1], '\r'); piece[len(piece)-1] != '\n' && end < longestLine {
			if end = redrawn + 1; redrawn <= 0 || time.Since(held.since) < frameInterval {
				break
			}
		}
		ready = appendLine(ready, label, held.data[:end])
		held.data, held.since = append(held.data[:0], held.data[end:]...), time.Now()
	}
	_, err := p.out.Write(ready)
	return err
}

func appendLine(to []byte, label string, line []byte) []byte {
	return append(append(append(to, label...), text.LastFrame(string(bytes.TrimSuffix(line, []byte("\n"))))...), '\n')
}

// flush prints the lines that were never ended.
func (p *logPrinter) flush() error {
	var rest []byte
	for _, label := range slices.Sorted(maps.Keys(p.partial)) {
		if data := p.partial[label].data; len(data) > 0 {
			rest = appendLine(rest, label, data)
		}
	}
	if p.partial = nil; rest == nil {
		return nil
	}
	_, err := p.out.Write(rest)
	return err
}
