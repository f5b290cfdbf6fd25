package run

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/store"
	"github.com/sortie/sortie/internal/store/mirror"
)

// A run that builds on earlier runs keeps a settlement for each, once that one has ended. Its agent writes those
// of the runs on its own target, and a client the others. The run is queued when it has all, and none blocks it.

// Deferred holds the backend.Request of a run that waits. It is the last thing that its submit stores.
func (f Folder) Deferred() string { return f.Launch() + "/deferred" }

// Sending exists from just before the request of a run that has waited is first sent.
func (f Folder) Sending() string { return f.Launch() + "/sending" }

// Agents holds a claim for each agent that the run has had, by number. The highest counts.
func (f Folder) Agents() string { return f.Launch() + "/agents" }

// Variables holds the user's variables for a local run, while it waits.
func (f Folder) Variables() string { return f.Launch() + "/variables" }

// Followers holds an empty value for each run that builds on this one, under that run's id.
func (f Folder) Followers() string { return f.Launch() + "/followers" }

func (f Folder) ofEarlier(ref, name string) string {
	return f.Launch() + "/earlier/" + ref + "/" + name
}

// Settlement holds the Settlement of the earlier run that ref names.
func (f Folder) Settlement(ref string) string { return f.ofEarlier(ref, "settlement") }

// EarlierFiles holds the EarlierFiles of that run.
func (f Folder) EarlierFiles(ref string) string { return f.ofEarlier(ref, "files") }

// EarlierCopies holds the content of those files, if it has come from another target.
func (f Folder) EarlierCopies(ref string) string { return f.ofEarlier(ref, "copies") }

// EarlierTree is where a store that is a folder has them laid out for inputs, unless they are used in place.
func (f Folder) EarlierTree(ref string) string { return f.ofEarlier(ref, "tree") }

// A Settlement is what the end of an earlier run means for one that builds on it.
type Settlement struct {
	// Run is the id of the run or trial that was meant.
	Run string `json:"run"`
	// Blocked, if set, is the outcome with which the later run ends, without running.
	Blocked *Outcome `json:"blocked,omitempty"`
	// InPlace is set if inputs are read from the earlier run's own folder.
	InPlace bool `json:"in_place,omitempty"`
}

// EarlierFiles lists those files of an earlier run that a later one needs. Paths are
// as a collect has them, and keys are those of the later run's store.
type EarlierFiles struct {
	mirror.Listing
	// IsFormatOne is set if each node of the earlier run had a private copy of the project.
	IsFormatOne bool `json:"format_one,omitempty"`
}

// A Blocker is the run whose end has kept others from starting.
type Blocker struct {
	ID   string `json:"id"`
	Name string `json:"name"`
	// Fault completes a sentence about it, as "failed" does.
	Fault string `json:"fault"`
}

func (b Blocker) String() string { return fmt.Sprintf("run %s (%s) %s", b.ID, b.Name, b.Fault) }

// Settle says what follows from the end of an earlier run, of which final is the last view. It is pure.
func Settle(e plan.Earlier, final View) Settlement {
	switch {
	case final.BlockedBy != nil:
		outcome := Imposed(ReasonCancelled, "not started, since %s never started: %s", e, final.BlockedBy)
		outcome.BlockedBy = final.BlockedBy
		return Settlement{Run: e.ID(), Blocked: &outcome}
	case final.State == Failed && !e.AnyEnd:
		return Block(e, "failed")
	case final.State != Succeeded && !e.AnyEnd:
		return Block(e, "was "+string(final.State))
	case !e.IsBest():
		return Settlement{Run: e.ID()}
	case final.Best() == 0:
		return Block(e, "has no trial that ended well with a value")
	}
	return Settlement{Run: plan.TrialID(e.ID(), final.Best())}
}

// Block returns the settlement of an earlier run that keeps the later one from starting.
func Block(e plan.Earlier, fault string) Settlement {
	blocker := &Blocker{ID: e.ID(), Name: e.Name, Fault: fault}
	outcome := Imposed(ReasonCancelled, "not started, since %s", blocker)
	outcome.BlockedBy = blocker
	return Settlement{Run: e.ID(), Blocked: &outcome}
}

// StoreSettlement records a settlement, unless the run has one. The files that go with it must have been stored.
func StoreSettlement(ctx context.Context, s store.Store, f Folder, e plan.Earlier, settled Settlement) error {
	if err := store.CreateJSON(ctx, s, f.Settlement(e.Run), settled); !errors.Is(err, fs.ErrExist) {
		return err
	}
	return nil
}

// AddFollower notes in an earlier run's folder that a run builds on it.
func AddFollower(ctx context.Context, s store.Store, e plan.Earlier, id string) error {
	return s.Put(ctx, Folder(e.ID()).Followers()+"/"+id, store.Bytes(nil))
}

// Followers lists the runs that have been noted in a folder. They may have ended, or be gone.
func Followers(ctx context.Context, s store.Store, f Folder) ([]string, error) {
	entries, err := store.Entries(ctx, s, f.Followers())
	var ids []string
	for _, entry := range entries {
		if plan.IsID(entry.Name) {
			ids = append(ids, entry.Name)
		}
	}
	return ids, err
}

// RefreshEarlier reads only what is new of the runs that this one builds on.
func (r *Record) RefreshEarlier(ctx context.Context, s store.Store) error {
	if r.Plan.Waits() && !r.IsDeferred {
		var err error
		if r.IsDeferred, err = store.Exists(ctx, s, r.Folder().Deferred()); err != nil {
			return err
		}
	}
	for _, e := range r.Plan.After {
		settled := r.Settled[e.Run]
		if err := readOnce(ctx, s, r.Folder().Settlement(e.Run), &settled); err != nil {
			return err
		}
		if r.Settled == nil {
			r.Settled = map[string]*Settlement{}
		}
		r.Settled[e.Run] = settled
	}
	return nil
}

// Awaited lists the earlier runs that have no settlement yet.
func (r *Record) Awaited() []plan.Earlier {
	isSettled := func(e plan.Earlier) bool { return r.Settled[e.Run] != nil }
	return slices.DeleteFunc(slices.Clone(r.Plan.After), isSettled)
}

// Blocked returns the outcome of a run that an earlier one keeps from starting, or nil.
func (r *Record) Blocked() *Outcome {
	for _, e := range r.Plan.After {
		if settled := r.Settled[e.Run]; settled != nil && settled.Blocked != nil {
			return settled.Blocked
		}
	}
	return nil
}

// IsWaiting reports whether the run has been submitted, and its agent has yet to queue it.
func (r *Record) IsWaiting() bool {
	return r.IsDeferred && r.Result == nil && r.Receipt == nil && r.Owner == nil
}

// Needs reports whether the run still depends on the folder of another, or on that of one of its trials.
func (r *Record) Needs(other Folder) bool {
	if r.Result != nil {
		return false
	}
	return slices.ContainsFunc(r.Plan.After, func(e plan.Earlier) bool {
		switch {
		case Folder(e.ID()).Top() != other:
			return false
		case r.Settled[e.Run] == nil:
			return true
		case e.IsElsewhere(): // Its files have been copied.
			return false
		}
		isYetToCopy := r.Plan.From == e.Run && r.IsWaiting()
		return isYetToCopy || len(r.Plan.InputsFrom(e)) > 0
	})
}

// An EarlierView is a run that another was made from. Its JSON is a public format.
type EarlierView struct {
	// ID is that of a sweep and ".best" until the sweep has ended.
	ID   string `json:"id"`
	Name string `json:"name"`
	// Target is set if it is on another.
	Target string `json:"target,omitempty"`
	// From is set if the later run starts from copies of its files.
	From bool `json:"from,omitempty"`
	// Inputs has the path in it of each input that the later run takes from there, by name.
	Inputs map[string]string `json:"inputs,omitempty"`
	// Awaited is set while the later run waits for it.
	Awaited bool `json:"awaited,omitempty"`
}

func earlierViews(r *Record) []EarlierView {
	var views []EarlierView
	for _, e := range r.Plan.After {
		view := EarlierView{ID: e.Run, Name: e.Name, Target: e.Target, From: r.Plan.From == e.Run}
		if settled := r.Settled[e.Run]; settled != nil {
			view.ID = settled.Run
		} else {
			view.Awaited = r.Result == nil && !r.Cancelled
		}
		for _, in := range r.Plan.InputsFrom(e) {
			if view.Inputs == nil {
				view.Inputs = map[string]string{}
			}
			view.Inputs[in.Name] = string(in.Path)
		}
		views = append(views, view)
	}
	return views
}

// describeWait says why a waiting run has not been queued.
func describeWait(r *Record) string {
	description := "its wait is over, and it is about to be submitted"
	if awaited := r.Awaited(); len(awaited) > 0 {
		description = "waiting for " + describeRuns(awaited)
	}
	if r.Plan.NeedsClient {
		description += "; it starts only while `sortie wait` runs"
	}
	return description
}

func describeRuns(runs []plan.Earlier) string {
	var names []string
	for _, e := range runs {
		names = append(names, e.String())
	}
	return text.Some(names, 4)
}
