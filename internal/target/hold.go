package target

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"time"

	"github.com/sortie/sortie/internal/backend"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/process"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/store"
)

// A guest is a run inside a hold. It has no job of its own, so its hold does for it what a backend does for any
// other run: it takes the request, says where the run stands, and stops it. The backend never hears of a guest.

// GuestRequest returns the request of a plan that is to run in a hold.
func GuestRequest(p *plan.Plan) backend.Request {
	return backend.Request{
		Key:  run.Key{Run: p.ID, In: p.In},
		Text: text.Raw(fmt.Sprintf("# Nothing is queued: hold %s starts the run.\n", p.In)),
	}
}

// HoldIsOver is the problem of a run that is to start in a hold that has ended.
func HoldIsOver(hold run.Summary) problem.Problem {
	how := ""
	if hold.Message != "" {
		how = ": " + hold.Message
	}
	return problem.Errorf(problem.RunEnded, "the hold %s (%s) has ended%s", hold.Name, hold.ID, how).
		WithFix("`sortie hold --on %s --name %s` gets another", text.Quote(hold.Target), text.Quote(hold.Name))
}

// readOpenHold returns the record of a hold, unless that shows it to be ending or over.
func (s *Site) readOpenHold(ctx context.Context, id string) (*run.Record, error) {
	hold, err := s.runs.Record(ctx, id)
	if err != nil {
		return nil, err
	}
	summary := run.Summarize(hold.Plan)
	outcome := hold.Current().Outcome()
	switch {
	case hold.Result != nil:
		summary.Message = hold.Result.Message
	case outcome != nil:
		summary.Message = outcome.Message
	case hold.Cancelled:
		summary.Message = "cancelled"
	default:
		return hold, nil
	}
	return nil, HoldIsOver(summary)
}

// checkHold spares a guest its build if its hold has ended.
func (s *submit) checkHold(ctx context.Context) error {
	if s.Plan.In == "" {
		return nil
	}
	_, err := s.readOpenHold(ctx, s.Plan.In)
	return err
}

// enterHold adds a guest to its hold, which may still be queued. It may be repeated.
func (s *Site) enterHold(ctx context.Context, k run.Key) (run.Receipt, error) {
	hold, err := s.readOpenHold(ctx, k.In)
	if err != nil {
		return run.Receipt{}, err
	}
	receipt := run.Receipt{Native: hold.Key().Native, Notices: s.noticeOfOthers(ctx, hold, k.Run)}
	runner, err := s.guestRunner()
	if err != nil {
		return run.Receipt{}, err
	}
	err = store.CreateJSON(ctx, s.store, hold.Folder().Guest(k.Run), run.Guest{Runner: text.Raw(runner)})
	if err != nil && !errors.Is(err, fs.ErrExist) {
		// If it was written all the same, the hold may have started the run by now.
		return run.Receipt{}, errors.Join(err, backend.ErrUnknownOutcome)
	}
	if s.wakeHold(ctx, hold.Folder()) {
		return receipt, nil
	}

	// The hold is queued, behind a firewall, or dead. If the scheduler cannot say which, a watch finds out.
	views, _, _ := s.observeHolds(ctx, []*run.Record{hold})
	if view := views[k.In]; view.State.Final() {
		return run.Receipt{}, HoldIsOver(view.Summary)
	}
	return receipt, nil
}

// noticeOfOthers tells the user of the runs that a new guest shares its hold with.
func (s *Site) noticeOfOthers(ctx context.Context, hold *run.Record, id string) []string {
	entries, _ := store.Entries(ctx, s.store, hold.Folder().Guests()) // The run can do without the notice.
	var others []string
	for _, entry := range entries {
		hasEnded, _ := store.Exists(ctx, s.store, run.Folder(entry.Name).Result())
		isStored, _ := store.Exists(ctx, s.store, run.Folder(entry.Name).Plan())
		if entry.Name != id && isStored && !hasEnded {
			others = append(others, entry.Name)
		}
	}
	if others == nil {
		return nil
	}
	const format = "the hold %s also has %s, and its runs share its GPUs, CPUs and memory"
	return []string{fmt.Sprintf(format, hold.Plan.Name, text.Some(others, 3))}
}

// guestRunner returns the path by which a hold's leader can start this very program.
func (s *Site) guestRunner() (string, error) {
	if !s.config.Traits.HasLoginNode {
		return process.Self()
	}
	name, err := runnerName()
	return s.root.Path(runnerKey(name)), err
}

// wakeTimeout bounds a connection to a hold's leader, which soon looks at its guests without one.
const wakeTimeout = time.Second

// wakeHold makes a hold's leader look at its guests now, and reports whether it was there to be told.
func (s *Site) wakeHold(ctx context.Context, hold run.Folder) bool {
	var leader run.HoldAddresses
	if err := store.GetJSON(ctx, s.store, hold.HoldAddresses(), &leader); err != nil {
		return false
	}
	dialer := net.Dialer{Deadline: time.Now().Add(wakeTimeout)}
	for _, address := range leader.Addresses {
		if conn, err := dialer.DialContext(ctx, "tcp", address); err == nil {
			_ = conn.Close() // Nothing was written.
			return true
		}
	}
	return false
}

// cancelGuest stops a guest, and leaves its hold alone.
func (s *Site) cancelGuest(ctx context.Context, record *run.Record) error {
	if err := s.markCancelled(ctx, record); err != nil {
		return err
	}
	s.wakeHold(ctx, run.Folder(record.Plan.In))

	// Nobody else ends one that waits for its hold. A leader that claims it after this reading finds the mark.
	if err := record.Refresh(ctx, s.store); err != nil {
		return err
	}
	if record.Receipt == nil || record.Owner != nil {
		return nil
	}
	return run.EnsureConcluded(ctx, s.store, record.Folder(), run.Result{Outcome: cancelledOutcome(), Time: time.Now()})
}

// askJobsAndHolds is the backend's Status, for keys of which some may be guests'.
func (s *Site) askJobsAndHolds(ctx context.Context, keys []run.Key) (map[run.Key]run.Status, error) {
	var jobs, guests []run.Key
	for _, k := range keys {
		if k.In == "" {
			jobs = append(jobs, k)
		} else {
			guests = append(guests, k)
		}
	}
	if guests == nil {
		return s.backend.Status(ctx, jobs)
	}

	holds, err := s.readHolds(ctx, guests)
	if err != nil {
		return nil, err
	}
	views, statuses, err := s.observeHolds(ctx, holds, jobs...)
	if err != nil {
		return nil, err
	}
	for _, k := range guests {
		statuses[k], err = s.statusOfGuest(ctx, k, views)
		if err != nil {
			return nil, err
		}
	}
	return statuses, nil
}

// readHolds returns the records of some guests' holds, less those that have been removed.
func (s *Site) readHolds(ctx context.Context, guests []run.Key) ([]*run.Record, error) {
	var holds []*run.Record
	isRead := map[string]bool{}
	for _, k := range guests {
		if isRead[k.In] {
			continue
		}
		isRead[k.In] = true
		hold, err := s.runs.Record(ctx, k.In)
		if problem.Has(err, problem.RunNotFound) {
			continue
		}
		if err != nil {
			return nil, err
		}
		holds = append(holds, hold)
	}
	return holds, nil
}

// observeHolds returns the views of some holds, by id. Its one question to the backend is also about other jobs.
func (s *Site) observeHolds(
	ctx context.Context, holds []*run.Record, others ...run.Key,
) (views map[string]run.View, ofOthers map[run.Key]run.Status, err error) {
	keys := others
	for _, hold := range holds {
		keys = append(keys, hold.Key())
	}
	statuses, err := s.askBackend(ctx, keys)
	if err != nil {
		return nil, nil, err
	}

	views = map[string]run.View{}
	for _, hold := range holds {
		seen, err := s.observe(ctx, hold, statuses[hold.Key()])
		if err != nil {
			return nil, nil, err
		}
		views[hold.Plan.ID] = seen.view
	}
	return views, statuses, nil
}

// statusOfGuest returns what a guest's hold, which is among these, says of it.
func (s *Site) statusOfGuest(ctx context.Context, k run.Key, holds map[string]run.View) (run.Status, error) {
	hold, exists := holds[k.In]
	if !exists || hold.State.Final() {
		outcome := run.HoldEnded(hold.Reason)
		if hold.Reason == run.ReasonSetupFailed { // The guest's own log is empty.
			outcome = outcome.With(hold.Message)
		}
		return run.Status{Phase: run.PhaseEnded, Reason: outcome.Reason, Detail: outcome.Message}, nil
	}

	// A hold forgets a guest only after the guest's end, so one that it does not list has yet to arrive or is over.
	isListed, err := store.Exists(ctx, s.store, run.Folder(k.In).Guest(k.Run))
	switch {
	case err != nil:
		return run.Status{}, err
	case !isListed:
		return run.Status{Phase: run.PhaseAbsent}, nil
	case hold.HasReached(run.StepRun):
		return run.Status{Phase: run.PhaseRunning, Native: hold.NativeID}, nil
	}

	detail := fmt.Sprintf("waiting for the hold %s, which is %s", hold.Name, hold.State)
	if hold.State == run.Running {
		detail = fmt.Sprintf("waiting for the hold %s, which is being set up", hold.Name)
	}
	if hold.Message != "" {
		detail += ": " + hold.Message
	}
	return run.Status{Phase: run.PhaseQueued, Native: hold.NativeID, Detail: detail}, nil
}
