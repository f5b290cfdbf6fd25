package client

import (
	"context"
	"time"

	"github.com/sortie/sortie/internal/lib/backoff"
	"github.com/sortie/sortie/internal/lib/problem"
)

// maxReconnects is how often a call is repeated after its connection has broken.
const maxReconnects = 5

// isTransient reports whether err is a connection's, which a new one may cure.
func isTransient(err error) bool {
	return problem.Has(err, problem.ConnectionLost) ||
		problem.Has(err, problem.HostUnreachable) ||
		problem.Has(err, problem.CloudUnavailable)
}

func reconnectPauses() backoff.Backoff {
	return backoff.Backoff{Min: 500 * time.Millisecond, Max: 30 * time.Second}
}

// retry repeats a call for a while if its connection breaks. A host that
// cannot be reached in the first place is reported at once.
func retry(ctx context.Context, reporter Reporter, call func() error) error {
	err := call()
	if !problem.Has(err, problem.ConnectionLost) {
		return err
	}

	reporter.Say("lost the connection; trying again")
	pause := reconnectPauses()
	for range maxReconnects {
		if err := pause.Wait(ctx); err != nil {
			return err
		}
		err = call()
		if !isTransient(err) {
			break
		}
	}
	return err
}

// retryFor is retry for a call with a result.
func retryFor[T any](ctx context.Context, reporter Reporter, call func() (T, error)) (T, error) {
	var result T
	err := retry(ctx, reporter, func() (err error) {
		result, err = call()
		return err
	})
	return result, err
}
