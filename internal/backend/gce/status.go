package gce

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sortie/sortie/internal/backend/googlecloud"
	"github.com/sortie/sortie/internal/cloud/google"
	"github.com/sortie/sortie/internal/lib/backoff"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/lib/units"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/store"
)

// A survey is a run's machines, less its keeper, and then its record.
type survey struct {
	key      run.Key
	orders   []order
	machines []Machine
	record   *run.Record
	isKept   bool
	// isSilent is set if the leader's machine has been up for long, and its runner has not shown itself.
	isSilent bool
}

func (b *Backend) survey(ctx context.Context, k run.Key, fleet map[string]Machine) (s survey, err error) {
	s.key, s.isKept = k, slices.Contains([]state{starting, up}, fleet[Native(k.Run)+keeperSuffix].state)
	if s.orders, err = b.orders(ctx, k); err != nil || s.orders == nil {
		return s, err
	}
	s.orders = slices.DeleteFunc(s.orders, func(o order) bool { return o.machine().isKeeper() })
	for _, o := range s.orders {
		m, listed := fleet[o.machine().Name]
		if !listed {
			if m, err = b.look(ctx, o.machine()); err != nil {
				return s, err
			}
		}
		if m.state == starting || m.state == up { // someone else may have replaced it
			b.shortSince.Delete(m.Name)
		}
		m.isSpot = o.machine().isSpot
		s.machines = append(s.machines, m)
	}
	if s.record, err = b.runs().Record(ctx, k.Run); err != nil {
		return s, err
	}
	for i, m := range s.machines {
		// Just after a preemption, capacity is often short for a while.
		if m.state == refused && s.hasStarted() && !expired().MatchString(m.failure) {
			s.machines[i].state = dead
		}
		// A sweep's worker leaves when there is no trial left for it.
		number, _ := strconv.Atoi(m.Name[strings.LastIndexByte(m.Name, '-')+1:])
		if r := s.record; s.hasStarted() && r.Plan.Sweep != nil && !r.WantsTrials() && !r.IsBusy(number/len(r.Plan.Nodes())) {
			s.machines[i].state = going
		}
	}
	if s.awaitsRunner() && s.machines[0].state == up {
		s.isSilent, err = b.isOverdue(ctx, k, s.machines[0])
	}
	return s, err
}

// awaitsRunner reports whether no leader has begun yet.
func (s survey) awaitsRunner() bool {
	return s.record.Owner == nil && s.record.Result == nil && len(s.record.Attempts)+len(s.record.Trials) == 0
}

func (s survey) in(states ...state) []Machine {
	return slices.DeleteFunc(slices.Clone(s.machines), func(m Machine) bool { return !slices.Contains(states, m.state) })
}

// wasCreated reports whether every machine has existed at some time.
func (s survey) wasCreated() bool {
	return s.record.Receipt != nil || len(s.in(missing)) == 0 || s.hasStarted()
}

func (s survey) hasStarted() bool {
	return len(s.record.Trials) > 0 || slices.ContainsFunc(s.record.Attempts, func(a run.Attempt) bool { return a.Last(run.Started) != nil })
}

// Status implements backend.Backend.
func (b *Backend) Status(ctx context.Context, keys []run.Key) (map[run.Key]run.Status, error) {
	fleet, err := b.list(ctx)
	statuses := map[run.Key]run.Status{}
	for i := 0; err == nil && i < len(keys); i++ {
		var s survey
		if s, err = b.survey(ctx, keys[i], fleet); err == nil {
			statuses[keys[i]], err = b.assess(ctx, s)
		}
	}
	return statuses, err
}

func (b *Backend) assess(ctx context.Context, s survey) (run.Status, error) {
	if s.orders == nil {
		return run.Status{Phase: run.PhaseAbsent}, nil
	}
	status := run.Status{Phase: run.PhaseEnded, Native: Native(s.key.Run)}
	p, attempt, lost := s.record.Plan, s.record.Current(), s.in(missing, dead)
	switch failed := s.in(refused); {
	case len(failed) > 0:
		fault := b.refusal(failed[0], failed[0].failure)
		if fault.ID == problem.CloudRequestInvalid && expired().MatchString(failed[0].failure) {
			fault = b.refusal(failed[0], "no capacity came within "+units.Duration(p.QueueLimit())+" (limits.queue): "+failed[0].failure)
		}
		status.Reason, status.Detail = run.ReasonSetupFailed, fault.Message+"; "+fault.Fix
	case s.record.Cancelled && !s.hasStarted():
	case !s.wasCreated():
		return b.assessCreation(ctx, s)
	case s.isSilent || s.hasGivenUp():
		status.Detail = b.whyNoRunner(ctx, s, s.machines[0])
	case len(lost) == 0 && len(s.in(waiting)) > 0:
		status.Phase, status.Detail = run.PhaseQueued, fmt.Sprintf("waiting for capacity for %s, for up to %s", text.Count(len(s.in(waiting)), "TPU"), units.Duration(p.QueueLimit()))
	case len(lost) == 0 && len(s.in(starting)) > 0:
		status.Phase, status.Detail = run.PhaseQueued, "Google is starting "+text.Count(len(s.in(starting)), "machine")
	case len(lost) == 0 && s.awaitsRunner():
		status.Phase, status.Detail = run.PhaseQueued, "the machines are up and billed, and are installing what the job needs"
	case len(lost) == 0:
		status.Phase = run.PhaseRunning
	default:
		hopeless, err := b.whyNotReplace(ctx, s, lost)
		if err != nil {
			return status, err
		}
		isLeader := func(m Machine) bool { return m.Name == nameOf(p.ID, 0) }
		isUnderWay := attempt.Last(run.Started) != nil && attempt.Last(run.Ended) == nil
		switch {
		case isUnderWay && !slices.ContainsFunc(lost, isLeader): // the leader has the others save, and ends the attempt
			status.Phase = run.PhaseRunning
		case hopeless == "":
			status.Phase, status.Requeues, status.Detail = run.PhaseQueued, 1, "replacing "+lost[0].String()
			if !s.isKept {
				status.Detail = lost[0].String() + " is gone, and is replaced while `sortie wait` runs"
			}
		case len(s.record.Attempts)+len(s.record.Trials) == 0 && !lost[0].isSpot:
			status.Detail = b.whyNoRunner(ctx, s, lost[0])
		case lost[0].isSpot:
			status.Reason, status.Detail = run.ReasonPreempted, fmt.Sprintf("%s was preempted; %s", lost[0], hopeless)
		case attempt.Outcome() == nil:
			status.Reason, status.Detail = run.ReasonNodeLost, fmt.Sprintf("%s is gone; %s", lost[0], hopeless)
		}
	}
	return status, nil
}

// hasGivenUp reports whether the leader's VM has turned itself off, as one does that cannot call Google. Another would too.
func (s survey) hasGivenUp() bool {
	leader := s.machines[0]
	return s.awaitsRunner() && leader.state == dead && !leader.isTPU && !leader.isSpot
}

// whyNoRunner explains a machine on which no runner has begun.
func (b *Backend) whyNoRunner(ctx context.Context, s survey, m Machine) string {
	if hasLog, _ := store.Exists(ctx, b.Store, bootLog(s.key, m.Name)); hasLog { // which is shown with this
		return m.String() + " could not start it"
	}
	fault := b.cutOff(ctx, s.record.Plan, m)
	return fault.Message + "; " + fault.Fix
}

var expired = text.Pattern(`(?i)valid.?until|expire`)

// assessCreation waits a few pulses to learn whether the submit lives. No clocks are compared.
func (b *Backend) assessCreation(ctx context.Context, s survey) (run.Status, error) {
	before, _ := store.Read(ctx, b.Store, pulse(s.key))
	var err error
	lives := backoff.Until(ctx, 6*pulseInterval, func() bool {
		_ = backoff.Sleep(ctx, pulseInterval/4)
		now, readErr := store.Read(ctx, b.Store, pulse(s.key))
		err = s.record.Refresh(ctx, b.Store)
		return err != nil || s.record.Receipt != nil || readErr == nil && !bytes.Equal(before, now)
	})
	if lives {
		return run.Status{}, err
	}
	return run.Status{Phase: run.PhaseEnded, Reason: run.ReasonCancelled, Detail: "the submit was interrupted before it had all of the machines"}, ctx.Err()
}

// replacements holds a value for each time that a machine has been replaced.
func replacements(k run.Key, m Machine) string {
	return run.Folder(k.Run).Launch() + "/replaced/" + m.Name
}

type shortage struct {
	since time.Time
	err   error
	// replaced is how often the machine had been replaced by then. After one more time, the shortage is over.
	replaced int
}

// shortageOf returns the shortage that keeps a machine from being replaced now, if there is one.
func (b *Backend) shortageOf(m Machine, replaced int) (shortage, bool) {
	value, _ := b.shortSince.Load(m.Name)
	found, ok := value.(shortage)
	return found, ok && found.replaced == replaced
}

// whyNotReplace returns "" if the lost machines are to be replaced.
func (b *Backend) whyNotReplace(ctx context.Context, s survey, lost []Machine) (string, error) {
	p := s.record.Plan
	switch {
	case s.record.Cancelled || s.record.Result != nil || s.record.Current().IsFinal():
		return "the run is over", nil
	case p.Resume == nil && (p.Sweep == nil || !s.hasStarted() && !slices.ContainsFunc(lost, func(m Machine) bool { return m.isSpot })):
		return "with `resume: true` it would be replaced", nil
	case time.Since(p.Created) > googlecloud.Lifetime(p):
		return "the run's time is up", nil
	}
	for _, m := range lost {
		earlier, err := store.Entries(ctx, b.Store, replacements(s.key, m))
		if err != nil || len(earlier)+1 >= p.MaxAttempts() {
			return fmt.Sprintf("it has been replaced %s (resume.max_attempts)", text.Count(len(earlier), "time")), err
		}
		if found, ok := b.shortageOf(m, len(earlier)); ok && time.Since(found.since) > p.QueueLimit() {
			return fmt.Sprintf("for %s, %v", units.Duration(p.QueueLimit()), found.err), nil
		}
	}
	return "", nil
}

// Mend takes one step towards replacing the lost machines of runs that resume. Any number of callers may do so at once.
func (b *Backend) Mend(ctx context.Context, keys []run.Key) error {
	fleet, err := b.list(ctx)
	if err != nil {
		return err
	}
	for _, k := range keys {
		s, surveyErr := b.survey(ctx, k, fleet)
		if surveyErr != nil || s.orders == nil || !s.wasCreated() || s.hasGivenUp() {
			err = errors.Join(err, surveyErr)
			continue
		}
		if hopeless, readErr := b.whyNotReplace(ctx, s, s.in(missing, dead)); hopeless != "" {
			err = errors.Join(err, readErr)
			continue
		}
		for i, m := range s.machines {
			switch m.state {
			case dead: // it is made again once its name is free
				err = errors.Join(err, b.remove(ctx, m))
			case missing:
				err = errors.Join(err, b.replace(ctx, k, s.orders[i]))
			}
		}
	}
	return err
}

func (b *Backend) replace(ctx context.Context, k run.Key, o order) error {
	m := o.machine()
	earlier, err := store.Entries(ctx, b.Store, replacements(k, m))
	if err != nil {
		return err
	}
	err = b.create(ctx, o)
	if err == nil {
		b.shortSince.Delete(m.Name)
		return b.Store.Put(ctx, fmt.Sprintf("%s/%d", replacements(k, m), len(earlier)+1), store.Bytes(nil))
	}
	if google.IsTaken(err) { // another watcher is at it
		return nil
	}
	if _, known := b.shortageOf(m, len(earlier)); !known {
		b.shortSince.Store(m.Name, shortage{time.Now(), err, len(earlier)})
	}
	if problem.Has(err, problem.CloudCapacity) {
		return nil
	}
	return err
}
