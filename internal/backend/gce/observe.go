package gce

import (
	"context"
	"slices"

	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/run"
)

// An observation is what one look has found of a run: its machines, less its keeper, and then its record.
type observation struct {
	key run.Key
	// orders is nil if the run has not been submitted. Otherwise machines has one entry for each.
	orders   []order
	machines []instance
	record   *run.Record
	// isKept is set if a keeper is at work.
	isKept bool
	// isSilent is set if the leader's machine has been up for long, and its runner has not shown itself.
	isSilent bool
}

func (b *Backend) observe(ctx context.Context, k run.Key, fleet map[string]instance) (observation, error) {
	o := observation{key: k, isKept: fleet[keeperName(k.Run)].isAlive()}
	orders, err := b.orders(ctx, k)
	if err != nil || orders == nil {
		return o, err
	}
	o.orders = slices.DeleteFunc(orders, func(ordered order) bool { return ordered.machine().isKeeper() })
	if len(o.orders) == 0 {
		return o, problem.Errorf(problem.DamagedFile, "%s names none of the run's machines", run.Folder(k.Run).Request()).
			WithFix("remove the run with `sortie rm --force %s`", k.Run)
	}

	for _, ordered := range o.orders {
		m, err := b.find(ctx, ordered.machine(), fleet)
		if err != nil {
			return o, err
		}
		o.machines = append(o.machines, m)
	}

	o.record, err = b.runs().Record(ctx, k.Run)
	if err != nil {
		return o, err
	}
	for i, m := range o.machines {
		o.machines[i].state = o.stateOf(m)
	}

	if o.awaitsRunner() && o.leader().state == up {
		o.isSilent, err = b.isOverdue(ctx, k, o.leader())
	}
	return o, err
}

// find returns the state of a machine that was ordered.
func (b *Backend) find(ctx context.Context, ordered instance, fleet map[string]instance) (instance, error) {
	m, isListed := fleet[ordered.name]
	if !isListed {
		var err error
		m, err = b.look(ctx, ordered)
		if err != nil {
			return m, err
		}
	}
	if m.isAlive() { // Someone else may have replaced it.
		b.shortages.Delete(m.name)
	}
	m.isSpot = ordered.isSpot
	return m, nil
}

var expired = text.Pattern(`(?i)valid.?until|expire`)

// stateOf returns what a machine's state means for the run, given how far that has got.
func (o observation) stateOf(m instance) state {
	if !o.hasStarted() {
		return m.state
	}
	// A sweep's worker leaves when there is no trial left for it.
	r := o.record
	if r.Plan.Sweep != nil && !r.WantsTrials() && !r.IsBusy(m.number()/len(r.Plan.Nodes())) {
		return going
	}
	// Just after a preemption, capacity is often short for a while.
	if m.state == refused && !expired().MatchString(m.failure) {
		return dead
	}
	return m.state
}

func (o observation) leader() instance { return o.machines[0] }

// in returns the machines that are in any of these states.
func (o observation) in(states ...state) []instance {
	var found []instance
	for _, m := range o.machines {
		if slices.Contains(states, m.state) {
			found = append(found, m)
		}
	}
	return found
}

// hasNoAttempts reports whether no attempt and no trial has begun.
func (o observation) hasNoAttempts() bool {
	return len(o.record.Attempts) == 0 && len(o.record.Trials) == 0
}

// awaitsRunner reports whether no leader has begun yet.
func (o observation) awaitsRunner() bool {
	return o.record.Owner == nil && o.record.Result == nil && o.hasNoAttempts()
}

// hasStarted reports whether the job has ever been started.
func (o observation) hasStarted() bool {
	started := func(a run.Attempt) bool { return a.Last(run.Started) != nil }
	return len(o.record.Trials) > 0 || slices.ContainsFunc(o.record.Attempts, started)
}

// wasCreated reports whether every machine has existed at some time.
func (o observation) wasCreated() bool {
	return o.record.Receipt != nil || len(o.in(missing)) == 0 || o.hasStarted()
}

// hasGivenUp reports whether the leader's VM has turned itself off, as one does that cannot call Google.
// Another would too.
func (o observation) hasGivenUp() bool {
	leader := o.leader()
	return o.awaitsRunner() && leader.state == dead && !leader.isTPU && !leader.isSpot
}
