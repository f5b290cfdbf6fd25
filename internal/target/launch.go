package target

import (
	"context"
	"errors"
	"time"

	"github.com/sortie/sortie/internal/backend"
	"github.com/sortie/sortie/internal/lib/backoff"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/store"
)

// A launch sends a request to the backend so that, whatever replies are lost, it is queued once.
type launch struct {
	*Site
	request backend.Request
	// mayBeQueued is set once a request has been sent whose outcome is not known.
	mayBeQueued bool
}

// launchTries bounds how often a launch sends its request or looks for the job.
const launchTries = 4

// run queues the job and records its receipt.
func (l launch) run(ctx context.Context) (run.Receipt, error) {
	receipt, err := l.queueOnce(ctx)
	receipt.Time = time.Now()
	if err != nil {
		return receipt, err
	}
	// If the receipt is lost, the job can be found by its name.
	_ = store.PutJSON(context.WithoutCancel(ctx), l.store, run.Folder(l.request.Key.Run).Receipt(), receipt)
	return receipt, nil
}

// queueOnce looks for the job before it tries again, since a submit that timed out may still have happened.
func (l launch) queueOnce(ctx context.Context) (run.Receipt, error) {
	if l.request.Key.In != "" {
		return l.enterHold(ctx, l.request.Key)
	}
	pause := backoff.Backoff{Min: l.kind.Polling.Min, Max: 10 * time.Second}
	lastErr := backend.ErrUnknownOutcome
	for range launchTries {
		if l.mayBeQueued {
			_ = pause.Wait(ctx) // If ctx has ended, so do the calls below.
			native, err := l.findJob(ctx)
			if native != "" {
				return run.Receipt{Native: native}, nil
			}
			if err != nil {
				continue
			}
		}

		receipt, err := l.backend.Submit(ctx, l.request)
		switch {
		case errors.Is(err, backend.ErrUnknownOutcome):
			l.mayBeQueued = true
			lastErr = err
		case err != nil && l.mayBeQueued:
			// The platform may be refusing a second job because the first has arrived.
			lastErr = errors.Join(err, backend.ErrUnknownOutcome)
		default:
			return receipt, err
		}
	}
	return run.Receipt{}, lastErr
}

// findJob returns the native id of a job that is or was queued. With an error, it is not sure that there is none.
func (l launch) findJob(ctx context.Context) (string, error) {
	key := l.request.Key
	statuses, statusErr := l.backend.Status(ctx, []run.Key{key})
	if statuses[key].IsIncomplete { // It may have started all the same, but the platform would soon end it.
		return "", nil
	}

	// The folder is read second, so that a job which has run and left the queue is found there.
	record, readErr := l.runs.Record(ctx, key.Run)
	if readErr == nil && record.Key().Native != "" {
		return record.Key().Native, nil
	}
	if native := statuses[key].Native; native != "" {
		return native, nil
	}
	return "", errors.Join(statusErr, readErr)
}
