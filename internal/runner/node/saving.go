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
	if err := os.Mkdir(n.folders.top, 0o777); err != nil {
		return err
	}
	root, err := os.OpenRoot(n.folders.top)
	if err != nil {
		return err
	}
	defer root.Close()
	if err := mirror.Pull(mirror.From(ctx, n.Store), kept, root, io.Discard); err != nil {
		return err
	}

	code, err := snapshot.Manifest(ctx, n.Store, n.Plan.Snapshot)
	if err != nil {
		return err
	}
	sources := func(plan.Node) map[string]text.Raw { return n.supplies.Inputs }
	given := workspace.Give(n.Plan, []plan.Node{n.self}, sources, kept)
	if err := given.Fill(ctx, n.Store, code, n.folders.top, workspace.Earlier{Kept: kept, Deleted: base.Deleted}); err != nil {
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

// keepSaving tells the leader when there is something to save, and takes part in every save.
func (n *node) keepSaving(ctx context.Context) {
	interval := n.Plan.Limits.MirrorInterval
	var asked, uncommitted, toldOfCap, toldOfError bool
	var restUntil time.Time
	nextLook := time.After(0)
	for {
		select {
		case <-ctx.Done():
			return
		case <-nextLook:
			began := time.Now()
			isDue := n.saver.IsDue(began)
			if (isDue || uncommitted) && !asked && began.After(restUntil) {
				asked = true
				n.conn.Send(link.Message{Kind: link.Due})
			}
			// However many files there are, looking takes a small part of one CPU.
			nextLook = time.After(min(max(time.Second, 30*time.Since(began)), interval))
		case order := <-n.saveOrders:
			if order == link.Committed {
				uncommitted = false
				n.saver.Committed(ctx)
				continue
			}
			began := time.Now()
			saved, err := n.saver.Save(ctx, began)
			if ctx.Err() != nil {
				return
			}
			n.conn.Send(link.Message{Kind: link.Saved, Text: saved.Part, Whole: saved.Whole})
			asked, uncommitted = false, saved.Part != ""
			// Each request is billed, and the job needs the network too.
			restUntil = time.Now().Add(min(max(interval/12, 2*time.Since(began)), interval))
			switch {
			case errors.Is(err, save.ErrOverCap) && !toldOfCap:
				toldOfCap = true
				n.note("the job has written more than limits.mirror_size or limits.mirror_files allow, so its older files are saved only at its end")
			case err != nil && !errors.Is(err, save.ErrOverCap) && !toldOfError:
				toldOfError = true
				n.note("%v; sortie will try again", err)
			}
		}
	}
}

// saveLast saves all that is left. open lists the files that were being written when the job was told to stop.
func (n *node) saveLast(ctx context.Context, open []text.Raw, stoppedAt time.Time, wasKilled bool) error {
	// One that was written to afterwards has been finished by a job that catches the signal.
	cutOff := slices.DeleteFunc(open, func(name text.Raw) bool {
		info, err := os.Stat(filepath.Join(n.folders.top, string(name)))
		return err != nil || info.ModTime().After(stoppedAt.Add(time.Second))
	})
	ending := save.Ending{CutOff: cutOff, Patience: patienceAfter}
	if wasKilled {
		ending.KilledAt = stoppedAt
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
