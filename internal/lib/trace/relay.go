package trace

import (
	"bytes"
	"io"
	"regexp"
	"strconv"
	"strings"
	"sync"
)

// maxLine is how much of a line a Relay holds while it waits for the end.
const maxLine = 64 << 10

// lineForm matches a line of the log, and captures its channel and its attributes.
// It may start anywhere, since what was printed before it may lack a newline.
var lineForm = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`time=\S+ level=DEBUG msg=(\w+) (.*)\n$`)
})

// A Relay takes the standard error of another sortie process. It copies the lines of that
// process's log into this one's, and passes everything else on. It is for one writer at a time.
type Relay struct {
	rest    io.Writer
	attrs   []any
	pending []byte
}

// NewRelay returns a relay that adds attrs to each line of the log, and writes all other output to rest.
func NewRelay(rest io.Writer, attrs ...any) *Relay {
	return &Relay{rest: rest, attrs: attrs}
}

// Write implements io.Writer.
func (r *Relay) Write(p []byte) (int, error) {
	for piece := range bytes.Lines(p) {
		r.pending = append(r.pending, piece...)
		if !bytes.HasSuffix(piece, []byte("\n")) && len(r.pending) < maxLine {
			continue
		}
		if err := r.Flush(); err != nil {
			return 0, err
		}
	}
	return len(p), nil
}

// Flush passes on what the relay holds, which may be a last line without a newline.
func (r *Relay) Flush() error {
	line := string(r.pending)
	r.pending = r.pending[:0]

	if match := lineForm().FindStringSubmatch(line); match != nil {
		r.log(match[1], match[2])
		line = strings.TrimSuffix(line, match[0])
	}
	_, err := io.WriteString(r.rest, line)
	return err
}

// log writes a line anew. So it bears this machine's time, and is quoted such that it cannot steer a terminal.
func (r *Relay) log(channel, attrs string) {
	if current := logger.Load(); current != nil {
		current.With(r.attrs...).Debug(channel, parseAttrs(attrs)...)
	}
}

// parseAttrs reads name=value pairs as log/slog writes them.
func parseAttrs(line string) []any {
	var attrs []any
	for {
		name, rest, found := strings.Cut(strings.TrimLeft(line, " "), "=")
		if !found {
			return attrs
		}
		var value string
		value, line = cutValue(rest)
		attrs = append(attrs, name, value)
	}
}

// cutValue splits off the value at the start of s, which is in quotes or else ends at a space.
func cutValue(s string) (value, rest string) {
	quoted, err := strconv.QuotedPrefix(s)
	if err != nil || quoted[0] != '"' {
		value, rest, _ = strings.Cut(s, " ")
		return value, rest
	}
	value, _ = strconv.Unquote(quoted) // QuotedPrefix has checked it.
	return value, s[len(quoted):]
}
