package dir

import (
	"errors"
	"io/fs"

	"github.com/sortie/sortie/internal/lib/trace"
)

// begin starts a call's line in the debug log. While the log is off it allocates nothing.
func (s Store) begin(op, key string) trace.Call {
	if !trace.IsEnabled() {
		return trace.Call{}
	}
	return trace.Begin(trace.Store, op, "root", string(s), "key", key)
}

// endRead logs a read. A missing key is an ordinary answer, which must not look like a failure in a bug report.
func endRead(call trace.Call, err error) {
	if errors.Is(err, fs.ErrNotExist) {
		call.End(nil, "answer", "missing")
		return
	}
	call.End(err)
}

// endWrite logs a write. A claim that someone else has won is an ordinary answer too.
func endWrite(call trace.Call, err error) {
	if errors.Is(err, fs.ErrExist) {
		call.End(nil, "answer", "taken")
		return
	}
	call.End(err)
}
