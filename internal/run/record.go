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

	offsets []int64 // how much of each attempt's journal has been read
}

// ReadPlan returns a run's plan.
func ReadPlan(ctx context.Context, s store.Store, id string) (*plan.Plan, error) {
	p := &plan.Plan{}
	err := store.GetJSON(ctx, s, Folder(id).Plan(), p)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, problem.Errorf(problem.RunNotFound, "the target has no folder for run %s", id).
			WithFix("it was removed, purged or never submitted; `sortie rm %s` forgets it", id)
	}
	if err == nil && (len(p.Roles) == 0 || p.ID != id) {
		err = problem.Errorf(problem.DamagedFile, "%s is not the plan of run %s", Folder(id).Plan(), id).WithFix("remove the run with `sortie rm --force %s`", id)
	}
	return p, err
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
	if waited, err := store.Read(ctx, s, r.Folder().Waited()); err == nil {
		r.Waited = string(waited)
	}
	return r, r.Refresh(ctx, s)
}

// Folder returns the run's folder.
func (r *Record) Folder() Folder { return Folder(r.Plan.ID) }

// Key names the run's native job. The owner knows best, should a submit have been repeated.
func (r *Record) Key() Key {
	k := Key{Run: string(r.Folder().Top())}
	if r.Receipt != nil {
		k.Native = r.Receipt.Native
	}
	// Only the receipt can have a cluster's name after the id, as in "123;east".
	if id, _, _ := strings.Cut(k.Native, ";"); r.Owner != nil {
		k.Native = r.Owner.Native + k.Native[len(id):]
	}
	return k
}

// Refresh reads what is new. It reads the result first, so that with a result
// the events are complete.
func (r *Record) Refresh(ctx context.Context, s store.Store) error {
	f := r.Folder()
	err := errors.Join(
		readOnce(ctx, s, f.Result(), &r.Result),
		readOnce(ctx, s, f.Intent(), &r.Intent),
		readOnce(ctx, s, f.Receipt(), &r.Receipt),
		readOnce(ctx, s, f.Owner(), &r.Owner),
	)
	if err == nil && !r.Cancelled {
		r.Cancelled, err = IsCancelled(ctx, s, f)
	}
	if err != nil {
		return err
	}
	if r.Plan.Sweep != nil {
		return r.readTrials(ctx, s)
	}
	return r.readEvents(ctx, s)
}

func (r *Record) readEvents(ctx context.Context, s store.Store) error {
	unread := max(0, len(r.Attempts)-1) // earlier attempts were over when the last one was seen
	entries, err := store.Entries(ctx, s, r.Folder().Attempts())
	if err != nil {
		return err
	}
	for _, entry := range entries {
		for n, _ := strconv.Atoi(entry.Name); len(r.Attempts) < min(n, len(entries)); {
			r.Attempts, r.offsets = append(r.Attempts, nil), append(r.offsets, 0)
		}
	}
	for i := unread; i < len(r.Attempts); i++ {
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
func (r *Record) Current() Attempt {
	if len(r.Attempts) == 0 {
		return nil
	}
	return r.Attempts[len(r.Attempts)-1]
}

// Conclude ends a run: its secrets go, and then its result is claimed. If it
// has one already, the error is fs.ErrExist.
func Conclude(ctx context.Context, s store.Store, f Folder, r Result) error {
	return errors.Join(DropSecrets(ctx, s, f), store.CreateJSON(ctx, s, f.Result(), r))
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
	if errors.Is(err, fs.ErrNotExist) || err == nil && len(data) == 0 { // empty: claimed, about to be filled
		return nil
	}
	if err != nil {
		return err
	}
	v := new(T)
	if err := store.Decode(key, data, v); err != nil {
		return err
	}
	*into = v
	return nil
}
