package target

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strconv"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/sortie/sortie/internal/lib/backoff"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/store"
)

// A target's limits must hold when many submits come at once, from any number of machines. So the runs that have been
// admitted are listed in a ledger, which comes in numbered versions. A submit stores its plan, reads the latest version,
// counts, and claims the next number for a version that also lists its own run. If another submit was first, it counts
// again. There is no lock, so a submit that is killed holds nobody up.
const (
	ledgerDir = "admitted"
	// ledgersKept is how many versions stay, so that a listing finds one while others are being made and deleted.
	ledgersKept = 8
)

// A ledger is one version of that list.
type ledger struct {
	claimant
	// Admitted has the runs that were let in, and have not been seen to end.
	Admitted []string `json:"admitted"`
	// Ended has the runs that need not be read again.
	Ended []string `json:"ended"`
}

func ledgerKey(number int) string { return ledgerDir + "/" + strconv.Itoa(number) }

// ledgerNumbers returns those of the stored versions, in order.
func (s *Site) ledgerNumbers(ctx context.Context) ([]int, error) {
	entries, err := store.Entries(ctx, s.store, ledgerDir)
	var numbers []int
	for _, entry := range entries {
		if number, err := strconv.Atoi(entry.Name); err == nil {
			numbers = append(numbers, number)
		}
	}
	slices.Sort(numbers)
	return numbers, err
}

// An admission decides whether one new run fits beside the others.
type admission struct {
	*Site
	plan *plan.Plan

	// versions are those that were stored when latest was read.
	versions []int
	latest   ledger
	// live and ended have the store's other runs, by id.
	live  map[string]liveRun
	ended map[string]bool
	// hasAskedBackend is set once the runs that died unseen have been looked for.
	hasAskedBackend bool
}

// A liveRun has a plan and no result.
type liveRun struct {
	plan *plan.Plan
	// isHere is false for a run of another cluster or host that shares the store.
	isHere bool
}

func (s *Site) newAdmission(p *plan.Plan) *admission {
	return &admission{Site: s, plan: p, live: map[string]liveRun{}, ended: map[string]bool{}}
}

// checkRoom says whether a plan would be admitted now. Whatever else goes wrong is for its submit to report.
func (s *Site) checkRoom(ctx context.Context, p *plan.Plan) problem.List {
	limit := p.Target.Limits.GPUs
	neverFits := limit != nil && p.Accelerators() > *limit // The client has said so, and waiting would not help.
	if !p.NeedsAdmission() || neverFits {
		return nil
	}
	a := s.newAdmission(p)
	if err := runSteps(ctx, a.readLedger, a.requireRoom); problem.Has(err, problem.OverLimit) {
		return problem.From(err)
	}
	return nil
}

// admit lists the run in the ledger, or returns a problem.OverLimit. Its plan must be stored. It may be repeated.
func (s *submit) admit(ctx context.Context) error {
	if !s.Plan.NeedsAdmission() {
		return nil
	}
	a := s.newAdmission(s.Plan)
	pause := backoff.Backoff{Min: 5 * time.Millisecond, Max: time.Second}
	for {
		err := runSteps(ctx, a.readLedger, a.requireRoom, a.writeLedger)
		if !errors.Is(err, errOvertaken) {
			return err
		}
		if err := pause.Wait(ctx); err != nil {
			return err
		}
	}
}

var errOvertaken = errors.New("another submit has written the ledger meanwhile")

func (a *admission) readLedger(ctx context.Context) (err error) {
	a.latest = ledger{}
	a.versions, err = a.ledgerNumbers(ctx)
	if err != nil || len(a.versions) == 0 {
		return err
	}
	err = store.GetJSON(ctx, a.store, ledgerKey(slices.Max(a.versions)), &a.latest)
	if errors.Is(err, fs.ErrNotExist) {
		return errOvertaken
	}
	for _, id := range a.latest.Ended {
		a.markEnded(id)
	}
	return err
}

func (a *admission) markEnded(id string) {
	delete(a.live, id)
	a.ended[id] = true
}

// requireRoom spares the scheduler a question unless the run folders alone say that the target is full.
func (a *admission) requireRoom(ctx context.Context) error {
	if err := a.readRuns(ctx); err != nil {
		return fmt.Errorf("cannot count the runs on %s against its limits: %w", a.plan.Target.Name, err)
	}
	refusal := overLimit(a.plan, a.counted())
	if refusal == nil || a.hasAskedBackend {
		return refusal
	}

	a.hasAskedBackend = true
	for update, err := range a.Watch(ctx, Query{Runs: idsOf(a.counted())}) {
		if err != nil {
			return err
		}
		if view := update.View; view != nil && view.State.Final() {
			a.markEnded(view.ID)
		}
	}
	return overLimit(a.plan, a.counted())
}

// readRuns reads the runs that are new to it, and forgets those that have been removed.
func (a *admission) readRuns(ctx context.Context) error {
	entries, err := store.Entries(ctx, a.store, run.Dir)
	if err != nil {
		return err
	}
	stored := map[string]bool{}
	for _, entry := range entries {
		stored[entry.Name] = plan.IsID(entry.Name) && entry.Name != a.plan.ID
	}
	for _, id := range a.latest.Admitted { // A shared filesystem's listing may lag behind.
		stored[id] = id != a.plan.ID
	}
	maps.DeleteFunc(a.live, func(id string, _ liveRun) bool { return !stored[id] })
	maps.DeleteFunc(a.ended, func(id string, _ bool) bool { return !stored[id] })
	maps.DeleteFunc(stored, func(id string, isOther bool) bool { return !isOther || a.ended[id] || a.live[id].plan != nil })

	var mu sync.Mutex
	var reads errgroup.Group
	reads.SetLimit(16)
	for id := range stored {
		reads.Go(func() error {
			found, hasEnded, err := a.readRun(ctx, id)
			mu.Lock()
			defer mu.Unlock()
			if hasEnded {
				a.markEnded(id)
			} else if found.plan != nil {
				a.live[id] = found
			}
			return err
		})
	}
	return reads.Wait()
}

// readRun returns no plan for a run that has ended, or whose submit has not stored one yet.
func (a *admission) readRun(ctx context.Context, id string) (found liveRun, hasEnded bool, err error) {
	hasEnded, err = store.Exists(ctx, a.store, run.Folder(id).Result())
	if err != nil || hasEnded {
		return liveRun{}, hasEnded, err
	}
	record, err := a.runs.Record(ctx, id)
	if problem.Has(err, problem.RunNotFound) {
		return liveRun{}, false, nil
	}
	if err != nil {
		return liveRun{}, false, err
	}
	isHere := a.owns(record.Plan) && !problem.Has(a.checkPlace(ctx, record), problem.WrongHost)
	return liveRun{plan: record.Plan, isHere: isHere}, false, nil
}

// counted returns the runs that the limits apply to, in order: those that were admitted, and those that were
// submitted under no limits. Any other is still asking to be let in.
func (a *admission) counted() []*plan.Plan {
	var plans []*plan.Plan
	for _, id := range slices.Sorted(maps.Keys(a.live)) {
		other := a.live[id]
		isIn := !other.plan.NeedsAdmission() || slices.Contains(a.latest.Admitted, id)
		if other.isHere && other.plan.In == "" && isIn {
			plans = append(plans, other.plan)
		}
	}
	return plans
}

// writeLedger claims the version after the one that was counted with.
func (a *admission) writeLedger(ctx context.Context) error {
	next := ledger{claimant: newClaimant(), Admitted: []string{a.plan.ID}, Ended: slices.Sorted(maps.Keys(a.ended))}
	for _, id := range a.latest.Admitted {
		if _, isLive := a.live[id]; isLive {
			next.Admitted = append(next.Admitted, id)
		}
	}
	number := 1
	if len(a.versions) > 0 {
		number = slices.Max(a.versions) + 1
	}
	err := a.claimAs(ctx, next.claimant, ledgerKey(number), next)
	if errors.Is(err, fs.ErrExist) || errors.Is(err, fs.ErrNotExist) {
		return errOvertaken
	}
	if err != nil {
		return err
	}

	// The number may have been free only because its version was old, and had been deleted.
	if err := a.readLedger(ctx); err != nil {
		return err
	}
	if !slices.Contains(a.latest.Admitted, a.plan.ID) {
		return errOvertaken
	}
	for _, old := range a.versions[:max(0, len(a.versions)-ledgersKept)] {
		_ = a.store.Delete(ctx, ledgerKey(old)) // If this fails, the next submit deletes it.
	}
	return nil
}

// overLimit returns a problem.OverLimit if a new run does not fit beside some unfinished ones.
func overLimit(p *plan.Plan, others []*plan.Plan) error {
	limits := p.Target.Limits
	const fix = "wait for one to end with `sortie wait --any %s`, or cancel one; `limits` is in the targets file"
	if limits.Runs > 0 && len(others) >= limits.Runs {
		return problem.Errorf(problem.OverLimit, "you have %s on %s, and its limit is %d",
			text.Count(len(others), "unfinished run"), p.Target.Name, limits.Runs).
			WithFix(fix, someIDs(others))
	}
	if limits.GPUs == nil || p.Accelerators() == 0 {
		return nil
	}

	holders := slices.DeleteFunc(slices.Clone(others), func(other *plan.Plan) bool { return other.Accelerators() == 0 })
	if plan.PeakAccelerators(append(slices.Clone(others), p)) <= *limits.GPUs {
		return nil
	}
	return problem.Errorf(problem.OverLimit, "the run asks for %s, your unfinished runs on %s have %d, and its limit is %d",
		text.Count(p.Accelerators(), "GPU"), p.Target.Name, plan.PeakAccelerators(others), *limits.GPUs).
		WithFix(fix, someIDs(holders))
}

func idsOf(plans []*plan.Plan) []string {
	var ids []string
	for _, p := range plans {
		ids = append(ids, p.ID)
	}
	return ids
}

// someIDs returns the oldest few, as arguments of a command.
func someIDs(plans []*plan.Plan) string { return text.Quote(idsOf(plans[:min(len(plans), 8)])...) }
