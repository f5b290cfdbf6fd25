package run

import (
	"context"
	"errors"
	"io/fs"
	"math"
	"strconv"
	"strings"

	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/store"
	"github.com/sortie/sortie/internal/store/journal"
)

// A Record is what a run folder holds, less the logs and files.
type Record struct {
	Plan      *plan.Plan
	Intent    *Intent
	Receipt   *Receipt
	Owner     *Owner
	Waited    string
	Cancelled bool
	Attempts  []Attempt
	Trials    []Trial
	Result    *Result
	// IsDeferred is set once a submit has left the run to wait for earlier ones.
	IsDeferred bool
	// Settled has the settlements of those that have ended, by plan.Earlier.Run.
	Settled map[string]*Settlement

	// offsets says how much of each attempt's journal has been read.
	offsets []int64
}

// ReadPlan returns a run's plan.
func ReadPlan(ctx context.Context, s store.Store, id string) (*plan.Plan, error) {
	p := &plan.Plan{}
	err := store.GetJSON(ctx, s, Folder(id).Plan(), p)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, problem.Errorf(problem.RunNotFound, "the target has no folder for run %s", id).
			WithFix("it was removed, purged or never submitted; `sortie rm %s` forgets it", id)
	}
	if err != nil {
		return p, err
	}
	if len(p.Roles) == 0 || p.ID != id {
		return p, problem.Errorf(problem.DamagedFile, "%s is not the plan of run %s", Folder(id).Plan(), id).
			WithFix("remove the run with `sortie rm --force %s`", id)
	}
	return p, nil
}

// Read returns a run's record.
func Read(ctx context.Context, s store.Store, id string) (*Record, error) {
	p, err := ReadPlan(ctx, s, id)
	if err != nil {
		return nil, err
	}
	return readRecord(ctx, s, p)
}

func readRecord(ctx context.Context, s store.Store, p *plan.Plan) (*Record, error) {
	r := &Record{Plan: p}
	// Only the timeline misses it after an error.
	if waited, err := store.Read(ctx, s, r.Folder().Waited()); err == nil {
		r.Waited = string(waited)
	}
	return r, r.Refresh(ctx, s)
}

// Folder returns the run's folder.
func (r *Record) Folder() Folder { return Folder(r.Plan.ID) }

// Key names the run's native job. The owner knows best, should a submit have been repeated.
func (r *Record) Key() Key {
	k := Key{Run: string(r.Folder().Top()), In: r.Plan.In}
	if r.Receipt != nil {
		k.Native = r.Receipt.Native
	}
	if r.Owner == nil {
		return k
	}
	// Only the receipt can have a cluster's name after the id, as in "123;east".
	_, cluster, hasCluster := strings.Cut(k.Native, ";")
	k.Native = r.Owner.Native
	if hasCluster {
		k.Native += ";" + cluster
	}
	return k
}

// Refresh reads what is new. It reads the result first, so that with a result
// the events are complete.
func (r *Record) Refresh(ctx context.Context, s store.Store) error {
	f := r.Folder()
	// Each is read even if another fails, since a caller may still use the rest of a damaged record.
	err := errors.Join(
		readOnce(ctx, s, f.Result(), &r.Result),
		readOnce(ctx, s, f.Intent(), &r.Intent),
		readOnce(ctx, s, f.Receipt(), &r.Receipt),
		readOnce(ctx, s, f.Owner(), &r.Owner),
	)
	if err != nil {
		return err
	}
	if !r.Cancelled {
		r.Cancelled, err = IsCancelled(ctx, s, f)
		if err != nil {
			return err
		}
	}
	if err := r.RefreshEarlier(ctx, s); err != nil {
		return err
	}

	if r.Plan.Sweep != nil {
		return r.readTrials(ctx, s)
	}
	return r.readEvents(ctx, s)
}

func (r *Record) readEvents(ctx context.Context, s store.Store) error {
	firstOpen := max(0, len(r.Attempts)-1) // Earlier attempts were over when the last one was seen.
	entries, err := store.Entries(ctx, s, r.Folder().Attempts())
	if err != nil {
		return err
	}
	for _, entry := range entries {
		number, _ := strconv.Atoi(entry.Name)
		// A stray name cannot make more attempts than there are folders.
		for len(r.Attempts) < min(number, len(entries)) {
			r.Attempts = append(r.Attempts, nil)
			r.offsets = append(r.offsets, 0)
		}
	}

	for i := firstOpen; i < len(r.Attempts); i++ {
		data, err := journal.Read(ctx, s, r.Folder().Events(i+1), r.offsets[i], math.MaxInt64)
		if err != nil {
			return err
		}
		events, used := parseEvents(data)
		r.Attempts[i] = append(r.Attempts[i], events...)
		r.offsets[i] += int64(used)
	}
	return nil
}

// Current returns the events of the latest attempt.
func (r *Record) Current() Attempt { return latest(r.Attempts) }

// Conclude ends a run: its secrets go, and then its result is claimed. If it
// has one already, the error is fs.ErrExist.
func Conclude(ctx context.Context, s store.Store, f Folder, r Result) error {
	dropErr := DropSecrets(ctx, s, f) // The run ends all the same, and whoever looks at it next tries again.
	return errors.Join(dropErr, store.CreateJSON(ctx, s, f.Result(), r))
}

// EnsureConcluded is Conclude for a caller to whom it is no error that someone else has ended the run.
func EnsureConcluded(ctx context.Context, s store.Store, f Folder, r Result) error {
	if err := Conclude(ctx, s, f, r); !errors.Is(err, fs.ErrExist) {
		return err
	}
	return nil
}

// DropSecrets deletes the secrets of a run that needs them no more. A trial's are its sweep's, and stay.
func DropSecrets(ctx context.Context, s store.Store, f Folder) error {
	if f != f.Top() {
		return nil
	}
	return s.Delete(ctx, f.Secrets())
}

// IsCancelled reports whether a run, or its sweep, has been cancelled.
func IsCancelled(ctx context.Context, s store.Store, f Folder) (bool, error) {
	cancelled, err := store.Exists(ctx, s, f.Cancel())
	if cancelled || err != nil || f == f.Top() {
		return cancelled, err
	}
	return IsCancelled(ctx, s, f.Top())
}

// readOnce fills *into from a document that is written once, if it is there yet.
func readOnce[T any](ctx context.Context, s store.Store, key string, into **T) error {
	if *into != nil {
		return nil
	}
	data, err := store.Read(ctx, s, key)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	if len(data) == 0 { // It has been claimed, and is about to be filled.
		return nil
	}

	v := new(T)
	if err := store.Decode(key, data, v); err != nil {
		return err
	}
	*into = v
	return nil
}
