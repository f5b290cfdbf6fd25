package dir

import (
	"github.com/sortie/sortie/internal/lib/trace"
)

// begin starts a call's line in the debug log. While the log is off it allocates nothing.
func (s Store) begin(op, key string) trace.Call {
	if !trace.IsEnabled() {
		return trace.Call{}
	}
	return trace.Begin(trace.Store, op, "root", string(s), "key", key)
}
