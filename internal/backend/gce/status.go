package gce

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/sortie/sortie/internal/lib/backoff"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/lib/units"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/store"
)

// Status implements backend.Backend.
func (b *Backend) Status(ctx context.Context, keys []run.Key) (map[run.Key]run.Status, error) {
	statuses := map[run.Key]run.Status{}
	fleet, err := b.list(ctx)
	if err != nil {
		return statuses, err
	}
	for _, k := range keys {
		o, err := b.observe(ctx, k, fleet)
		if err != nil {
			return statuses, err
		}
		status, err := b.assess(ctx, o)
		if err != nil {
			return statuses, err
		}
		statuses[k] = status
	}
	return statuses, nil
}

func (b *Backend) assess(ctx context.Context, o observation) (run.Status, error) {
	if o.orders == nil {
		return run.Status{Phase: run.PhaseAbsent}, nil
	}
	if failed := o.in(refused); len(failed) > 0 {
		return o.ended(run.ReasonSetupFailed, b.whyRefused(o.record.Plan, failed[0])), nil
	}

	switch {
	case o.record.Cancelled && !o.hasStarted():
		return o.status(run.PhaseEnded, ""), nil
	case !o.wasCreated():
		return b.assessCreation(ctx, o)
	case o.isSilent || o.hasGivenUp():
		return o.status(run.PhaseEnded, b.whyNoRunner(ctx, o, o.leader())), nil
	}

	if lost := o.in(missing, dead); len(lost) > 0 {
		return b.assessLoss(ctx, o, lost)
	}
	return o.progress(), nil
}

func (o observation) status(phase run.Phase, detail string) run.Status {
	return run.Status{Phase: phase, Native: nativeID(o.key.Run), Detail: detail}
}

func (o observation) ended(reason run.Reason, detail string) run.Status {
	status := o.status(run.PhaseEnded, detail)
	status.Reason = reason
	return status
}

// progress is the status of a run that has lost no machine.
func (o observation) progress() run.Status {
	if n := len(o.in(waiting)); n > 0 {
		patience := units.Duration(o.record.Plan.QueueLimit())
		return o.status(run.PhaseQueued, fmt.Sprintf("waiting for capacity for %s, for up to %s", text.Count(n, "TPU"), patience))
	}
	if n := len(o.in(starting)); n > 0 {
		return o.status(run.PhaseQueued, "Google is starting "+text.Count(n, "machine"))
	}
	if o.awaitsRunner() {
		return o.status(run.PhaseQueued, "the machines are up and billed, and are installing what the job needs")
	}
	return o.status(run.PhaseRunning, "")
}

// assessLoss returns the status of a run that has lost machines.
func (b *Backend) assessLoss(ctx context.Context, o observation, lost []instance) (run.Status, error) {
	action, why, err := b.decide(ctx, o, lost)
	if err != nil {
		return run.Status{}, err
	}
	attempt := o.record.Current()
	isUnderWay := attempt.Last(run.Started) != nil && attempt.Last(run.Ended) == nil
	first := lost[0]

	switch {
	case isUnderWay && !slices.ContainsFunc(lost, instance.isLeader):
		// The leader has the others save, and ends the attempt.
		return o.status(run.PhaseRunning, ""), nil
	case action == run.Continue:
		return o.replacing(first), nil
	case first.isSpot:
		return o.ended(run.ReasonPreempted, fmt.Sprintf("%s was preempted; %s", first, why)), nil
	case o.hasNoAttempts():
		return o.status(run.PhaseEnded, b.whyNoRunner(ctx, o, first)), nil
	case attempt.Outcome() == nil:
		return o.ended(run.ReasonNodeLost, fmt.Sprintf("%s is gone; %s", first, why)), nil
	}
	return o.status(run.PhaseEnded, ""), nil
}

func (o observation) replacing(m instance) run.Status {
	status := o.status(run.PhaseQueued, "replacing "+m.String())
	status.Requeues = 1
	if !o.isKept {
		status.Detail = m.String() + " is gone, and is replaced while `sortie wait` runs"
	}
	return status
}

// whyRefused explains a TPU whose request has failed.
func (b *Backend) whyRefused(p *plan.Plan, m instance) string {
	fault := b.refusal(m, m.failure)
	if fault.ID == problem.CloudRequestInvalid && expired().MatchString(m.failure) {
		said := fmt.Sprintf("no capacity came within %s (limits.queue): %s", units.Duration(p.QueueLimit()), m.failure)
		fault = b.refusal(m, said)
	}
	return fault.Message + "; " + fault.Fix
}

// whyNoRunner explains a machine on which no runner has begun.
func (b *Backend) whyNoRunner(ctx context.Context, o observation, m instance) string {
	hasLog, _ := store.Exists(ctx, b.Store, bootLog(o.key, m.name))
	if hasLog { // The log is shown with this.
		return m.String() + " could not start it"
	}
	fault := b.cutOff(ctx, o.record.Plan, m)
	return fault.Message + "; " + fault.Fix
}

// assessCreation waits a few pulses to learn whether the submit lives. No clocks are compared.
func (b *Backend) assessCreation(ctx context.Context, o observation) (run.Status, error) {
	before, _ := store.Read(ctx, b.Store, pulseKey(o.key)) // There may be none yet.
	deadline := time.Now().Add(6 * pulseInterval)
	for time.Now().Before(deadline) {
		if err := backoff.Sleep(ctx, pulseInterval/4); err != nil {
			return run.Status{}, err
		}
		pulse, readErr := store.Read(ctx, b.Store, pulseKey(o.key))
		if err := o.record.Refresh(ctx, b.Store); err != nil {
			return run.Status{}, err
		}
		hasBeaten := readErr == nil && !bytes.Equal(before, pulse)
		if hasBeaten || o.record.Receipt != nil {
			return run.Status{}, nil
		}
	}
	return run.Status{
		Phase:  run.PhaseEnded,
		Reason: run.ReasonCancelled,
		Detail: "the submit was interrupted before it had all of the machines",
	}, nil
}
