package store

import (
	"errors"
	"io/fs"

	"github.com/sortie/sortie/internal/lib/trace"
)

// EndRead logs a read. A missing key is an ordinary answer, which must not look like a failure in a bug report.
func EndRead(call trace.Call, err error) {
	if errors.Is(err, fs.ErrNotExist) {
		call.End(nil, "answer", "missing")
		return
	}
	call.End(err)
}

// EndWrite logs a write. A claim that someone else has won is an ordinary answer too.
func EndWrite(call trace.Call, err error) {
	if errors.Is(err, fs.ErrExist) {
		call.End(nil, "answer", "taken")
		return
	}
	call.End(err)
}
