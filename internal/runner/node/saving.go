package node

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/runner/link"
	"github.com/sortie/sortie/internal/store/mirror"
	"github.com/sortie/sortie/internal/store/save"
	"github.com/sortie/sortie/internal/store/snapshot"
	"github.com/sortie/sortie/internal/store/workspace"
)

// restore fills the machine's folders with the code and the files of a save. Only then is
// there a saver, since a folder that was partly restored must never be saved.
func (n *node) restore(ctx context.Context, baseKey string) error {
	series := save.Series{Store: n.Store, Root: n.folder.Saves()}
	base, err := series.Base(ctx, baseKey)
	if err != nil {
		return err
	}
	kept := base.Where(func(e mirror.Entry) bool { return workspace.Sees(n.Plan, n.Number, e.Path) })
	if err := n.download(ctx, kept); err != nil {
		return err
	}

	code, err := snapshot.Manifest(ctx, n.Store, n.Plan.Snapshot)
	if err != nil {
		return err
	}
	sources := func(plan.Node) map[string]text.Raw { return n.supplies.Inputs }
	given := workspace.Give(n.Plan, []plan.Node{n.self}, sources, kept)
	earlier := workspace.Earlier{Kept: kept, Deleted: base.Deleted}
	if err := given.Fill(ctx, n.Store, code, n.folders.top, earlier); err != nil {
		return err
	}
	if err := given.AddRepositories(n.Plan, code, n.folders.top); err != nil {
		return err
	}

	known := given.Code(code)
	maps.Copy(known, kept.ByPath())
	n.saver, err = save.NewSaver(ctx, save.Config{
		Series:  series,
		Attempt: n.Attempt,
		Node:    n.Number,
		Dir:     n.folders.top,
		Spool:   n.folders.private,
		Limits:  n.Plan.Limits,
		Writing: func() []text.Raw { return openBelow(n.folders.top) },
	}, known)
	return err
}

// download makes the job's top folder, with saved files in it.
func (n *node) download(ctx context.Context, files mirror.Listing) error {
	if err := os.Mkdir(n.folders.top, 0o777); err != nil {
		return err
	}
	root, err := os.OpenRoot(n.folders.top)
	if err != nil {
		return err
	}
	defer root.Close()
	return mirror.Pull(mirror.From(ctx, n.Store), files, root, io.Discard)
}

// periodicSaves is the node's side of the saves that are made while the job runs.
type periodicSaves struct {
	*node
	// asked is set from the node's Due until it has saved, and uncommitted from then until its part is committed.
	asked       bool
	uncommitted bool
	restUntil   time.Time
	// The user is told once of each kind of trouble.
	toldOfCap   bool
	toldOfError bool
}

// keepSaving tells the leader when there is something to save, and takes part in every save.
func (n *node) keepSaving(ctx context.Context) {
	s := periodicSaves{node: n}
	nextLook := time.After(0)
	for ctx.Err() == nil {
		select {
		case <-ctx.Done():
		case <-nextLook:
			nextLook = time.After(s.look())
		case order := <-n.saveOrders:
			if order == link.Save {
				s.save(ctx)
			} else {
				s.uncommitted = false
				n.saver.Committed(ctx)
			}
		}
	}
}

// look asks for a save if one is due, and returns the pause until the next look.
func (s *periodicSaves) look() time.Duration {
	began := time.Now()
	isDue := s.saver.IsDue(began)
	if (isDue || s.uncommitted) && !s.asked && began.After(s.restUntil) {
		s.asked = true
		s.conn.Send(link.Message{Kind: link.Due})
	}
	// However many files there are, looking takes a small part of one CPU.
	return min(max(time.Second, 30*time.Since(began)), s.Plan.Limits.MirrorInterval)
}

// save uploads the node's part, and gives it to the leader.
func (s *periodicSaves) save(ctx context.Context) {
	began := time.Now()
	saved, err := s.saver.Save(ctx, began)
	if ctx.Err() != nil {
		return
	}
	s.conn.Send(link.Message{Kind: link.Saved, Text: saved.Part, Whole: saved.Whole})
	s.asked = false
	s.uncommitted = saved.Part != ""

	// Each request is billed, and the job needs the network too.
	interval := s.Plan.Limits.MirrorInterval
	rest := min(max(interval/12, 2*time.Since(began)), interval)
	s.restUntil = time.Now().Add(rest)

	isOverCap := errors.Is(err, save.ErrOverCap)
	switch {
	case isOverCap && !s.toldOfCap:
		s.toldOfCap = true
		s.note("the job has written more than limits.mirror_size or limits.mirror_files allow, " +
			"so its older files are saved only at its end")
	case err != nil && !isOverCap && !s.toldOfError:
		s.toldOfError = true
		s.note("%v; sortie will try again", err)
	}
}

// saveLast saves all that is left, once the job has been stopped.
func (n *node) saveLast(ctx context.Context, stopped interruption) error {
	// A file that was written to afterwards has been finished by a job that catches the signal.
	cutOff := slices.DeleteFunc(stopped.open, func(name text.Raw) bool {
		info, err := os.Stat(filepath.Join(n.folders.top, string(name)))
		return err != nil || info.ModTime().After(stopped.at.Add(time.Second))
	})
	ending := save.Ending{CutOff: cutOff, Patience: patienceAfter}
	if slices.ContainsFunc(stopped.unsaved, wasKilled) {
		ending.KilledAt = stopped.at
	}
	return n.saver.Last(ctx, ending)
}

// patienceAfter says how long the last save keeps trying after an error. It fits into plan.SaveTime.
func patienceAfter(err error) time.Duration {
	if _, isLocal := errors.AsType[*fs.PathError](err); isLocal {
		return 0
	}
	if problem.Has(err, problem.CloudUnavailable) {
		return plan.SaveTime / 3
	}
	return 30 * time.Second
}
