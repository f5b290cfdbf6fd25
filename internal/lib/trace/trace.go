// Package trace logs the calls that leave the program, for --debug.
//
// A caller names what it calls, and never passes content: no body, no header,
// no variable and no script. That is what keeps secrets out of the log.
package trace

import (
	"io"
	"log/slog"
	"os"
	"slices"
	"strconv"
	"sync/atomic"
	"time"
)

// Variable turns the log on when it is set to 1 or true.
const Variable = "SORTIE_DEBUG"

// A Channel is a way out of the program.
type Channel string

// The channels.
const (
	SSH       Channel = "ssh"
	Scheduler Channel = "scheduler"
	Store     Channel = "store"
	Cloud     Channel = "cloud"
	Webhook   Channel = "webhook"
)

var logger atomic.Pointer[slog.Logger]

// IsWanted reports whether the environment asks for the log.
func IsWanted() bool {
	isWanted, _ := strconv.ParseBool(os.Getenv(Variable)) // Any other value means no.
	return isWanted
}

// Enable sends the log to w, and adds attrs to each of its lines.
func Enable(w io.Writer, attrs ...any) {
	handler := slog.NewTextHandler(w, &slog.HandlerOptions{Level: slog.LevelDebug})
	logger.Store(slog.New(handler).With(attrs...))
}

// Disable ends the log.
func Disable() { logger.Store(nil) }

// IsEnabled reports whether calls are being logged.
func IsEnabled() bool { return logger.Load() != nil }

// A Call is one that has begun.
type Call struct {
	logger  *slog.Logger
	channel Channel
	attrs   []any
	began   time.Time
}

// Begin starts to time a call. attrs are pairs of a name and a value, as in log/slog.
func Begin(channel Channel, operation string, attrs ...any) Call {
	current := logger.Load()
	if current == nil {
		return Call{}
	}
	return Call{logger: current, channel: channel, attrs: append([]any{"call", operation}, attrs...), began: time.Now()}
}

// End logs the call with its time and its error. attrs say more of its answer.
func (c Call) End(err error, attrs ...any) {
	if c.logger == nil {
		return
	}
	all := slices.Concat(c.attrs, attrs)
	all = append(all, "took", time.Since(c.began).Round(time.Microsecond))
	if err != nil {
		all = append(all, "error", err.Error())
	}
	c.logger.Debug(string(c.channel), all...)
}
