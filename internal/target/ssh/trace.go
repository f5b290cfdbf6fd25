package ssh

import (
	"context"
	"errors"
	"strings"

	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/trace"
)

// endTrace logs a call for --debug. Of a failure it gives only the ids, since the
// message may quote what a login or a user's setup has printed on the far side.
func endTrace(call trace.Call, err error) {
	switch {
	case err == nil:
		call.End(nil)
	case errors.Is(err, context.Canceled):
		call.End(context.Canceled)
	case errors.Is(err, context.DeadlineExceeded):
		call.End(context.DeadlineExceeded)
	default:
		var ids []string
		for _, p := range problem.From(err) {
			ids = append(ids, p.ID)
		}
		call.End(errors.New(strings.Join(ids, ",")))
	}
}
