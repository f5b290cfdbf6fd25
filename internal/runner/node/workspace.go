package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/sortie/sortie/internal/backoff"
	"github.com/sortie/sortie/internal/google"
	"github.com/sortie/sortie/internal/mirror"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/problem"
	"github.com/sortie/sortie/internal/process"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/snapshot"
	"github.com/sortie/sortie/internal/store"
	"github.com/sortie/sortie/internal/store/dir"
	"github.com/sortie/sortie/internal/supply"
	"github.com/sortie/sortie/internal/units"
)

// A workspace is a node's private, writable copy of the project.
type workspace struct {
	private string // holds dir, and only the run's user can enter it
	dir     string
	box     string
	// doomed is set if the machine ends with the run, so that nothing can be rescued from it.
	doomed bool
	// outputs is $SORTIE_OUTPUT: the store's own folder, or else one that is mirrored too.
	outputs string
	pushers []*mirror.Pusher
}

// unsavedSuffix marks a folder that is left for the user to rescue.
const unsavedSuffix = ".unsaved"

// privateDir has the same name in every attempt, since checkpoints record absolute paths.
func privateDir(p *plan.Plan, node int) string {
	// Outside a cluster /tmp is often memory, which is no place for checkpoints.
	base := cmp.Or(os.Getenv("TMPDIR"), "/var/tmp")
	if p.Target.Kind == plan.Slurm {
		base = cmp.Or(os.Getenv("SLURM_TMPDIR"), os.TempDir())
	}
	if resolved, err := filepath.EvalSymlinks(base); err == nil {
		base = resolved
	}
	return filepath.Join(base, fmt.Sprintf("sortie-%s-%d", p.ID, node))
}

// RemoveWorkspace clears up after a node that was killed.
func RemoveWorkspace(p *plan.Plan, node int) {
	if private := privateDir(p, node); process.IsPrivateDir(private) {
		_ = dir.RemoveAll(private) // what stays only takes space
	}
}

func (c Config) makePrivateDir() (string, error) {
	ClearUp(c.Plan, c.Attempt-1, c.Number)
	private := privateDir(c.Plan, c.Number)
	if os.Mkdir(private, 0o700) != nil {
		return os.MkdirTemp("", filepath.Base(private)+"-")
	}
	return private, nil
}

// openWorkspace unpacks the snapshot, then restores node 0's working files, then this node's own.
func openWorkspace(ctx context.Context, c Config, supplies supply.Supplies) (*workspace, error) {
	private, err := c.makePrivateDir()
	if err != nil {
		return nil, err
	}
	w := &workspace{private: private, dir: filepath.Join(private, "work"), box: c.Box, doomed: c.Plan.Target.IsCloud()}
	if err = w.fill(ctx, c.Store, c.Plan, c.Number, supplies); err == nil {
		err = w.openOutputs(ctx, c.Store, run.Folder(c.Plan.ID), c.Number)
	}
	if err != nil {
		// A folder that was only partly restored must never be mirrored.
		return nil, errors.Join(fmt.Errorf("unpacking: %w", err), dir.RemoveAll(private))
	}
	return w, nil
}

func (w *workspace) fill(ctx context.Context, s store.Store, p *plan.Plan, node int, supplies supply.Supplies) error {
	if err := os.Mkdir(w.dir, 0o777); err != nil {
		return err
	}
	root, err := os.OpenRoot(w.dir)
	if err != nil {
		return err
	}
	defer root.Close()
	entries, err := snapshot.Manifest(ctx, s, p.Snapshot)
	if err != nil {
		return err
	}
	for _, in := range p.Nodes()[node].Role.Inputs {
		// One that lies inside another is already there.
		if in.At != "" && !slices.ContainsFunc(p.Nodes()[node].Role.Inputs, func(o plan.Input) bool {
			return o.At != "" && (strings.HasPrefix(string(in.At), string(o.At)+"/") || o.At == in.At && o.Name < in.Name)
		}) {
			entries = append(entries, snapshot.Entry{Path: in.At, Kind: snapshot.Link, Link: supplies.Inputs[in.Name]})
		}
	}
	// Far enough back that any write by the job shows, however coarse the filesystem's times.
	unpacked := time.Now().Add(-4 * time.Second).Truncate(2 * time.Second)
	if err := snapshot.Unpack(ctx, s, entries, root, unpacked); err != nil {
		return err
	}
	var baseline mirror.Listing
	for _, e := range entries {
		entry := mirror.Entry{Path: e.Path, Link: e.Link, IsDir: e.Kind == snapshot.Folder}
		if entry.IsFile() {
			entry.Size, entry.Modified, entry.Executable = e.Size(), unpacked, e.Kind == snapshot.Executable
		}
		baseline.Entries = append(baseline.Entries, entry)
	}

	restore := func(node int) (string, mirror.Listing, error) {
		prefix := run.Folder(p.ID).Key(run.Work(node))
		listing, err := mirror.ReadListing(ctx, s, prefix)
		if err == nil {
			err = cmp.Or(mirror.MakeWay(listing, root), mirror.Pull(mirror.From(ctx, s, prefix), listing, root, io.Discard))
		}
		return prefix, listing, err
	}
	if node > 0 {
		_, shared, err := restore(0)
		if err != nil {
			return err
		}
		baseline.Entries = append(baseline.Entries, shared.Entries...)
	}
	prefix, own, err := restore(node)
	w.pushers = append(w.pushers, mirror.NewPusher(s, w.dir, prefix, baseline, own))
	return err
}

// openOutputs restores what every node has saved, since a checkpoint's shards may be read by any.
func (w *workspace) openOutputs(ctx context.Context, s store.Store, folder run.Folder, node int) error {
	if shared, ok := s.(dir.Store); ok {
		w.outputs = shared.Path(folder.Key(run.Outputs))
		return nil
	}
	w.outputs = filepath.Join(w.private, run.Outputs)
	saved, err := run.Mirrors(ctx, s, folder.Root(), run.IsOutputs)
	if err := cmp.Or(err, os.Mkdir(w.outputs, 0o777)); err != nil {
		return err
	}
	root, err := os.OpenRoot(w.outputs)
	if err != nil {
		return err
	}
	defer root.Close()
	own := run.OutputsOf(node)
	stored := saved[own]
	run.MergeOutputs(saved)
	var others mirror.Listing
	for name, listing := range saved {
		if err := cmp.Or(mirror.MakeWay(listing, root), mirror.Pull(mirror.From(ctx, s, folder.Key(name)), listing, root, io.Discard)); err != nil {
			return err
		}
		if name != own {
			others.Entries = append(others.Entries, listing.Entries...)
		}
	}
	w.pushers = append(w.pushers, mirror.NewPusher(s, w.outputs, folder.Key(own), others, stored))
	return nil
}

func (w *workspace) mirrorPeriodically(ctx context.Context, limits plan.Limits, note func(string, ...any)) {
	var toldOfCap, toldOfError bool
	for backoff.Sleep(ctx, limits.MirrorInterval) == nil {
		var err error
		for _, pusher := range w.pushers {
			err = errors.Join(err, pusher.Periodic(ctx, limits.MirrorBytes, limits.MirrorFiles))
		}
		switch {
		case err == nil || ctx.Err() != nil:
		case errors.Is(err, mirror.ErrOverCap):
			if !toldOfCap {
				note("the job has written over %s or %d files beside its code; the rest is saved only at its end (see limits.mirror_size and limits.mirror_files)",
					units.Size(limits.MirrorBytes), limits.MirrorFiles)
			}
			toldOfCap = true
		case !toldOfError:
			note("%v; sortie will try again", err)
			toldOfError = true
		}
	}
}

// saveAndRemove saves everything. If it cannot, the folder stays for the user to rescue.
func (w *workspace) saveAndRemove(ctx context.Context) (changes int, err error) {
	for _, pusher := range slices.Backward(w.pushers) { // outputs first, should time run out
		var last error
		backoff.Until(ctx, 10*time.Minute, func() bool {
			last = pusher.Final(ctx)
			return !problem.Has(last, google.ProblemUnavailable)
		})
		err = errors.Join(err, last)
		changes += pusher.Changes
	}
	if err != nil && w.doomed {
		return changes, err
	}
	if err != nil {
		host, _ := os.Hostname()
		kept := w.private + unsavedSuffix
		if os.Rename(w.private, kept) != nil {
			kept = w.private
		}
		if w.box != "" {
			kept = w.box + unsavedSuffix + kept
		}
		return changes, fmt.Errorf("%w (the files are left in %s on %s)", err, kept, host)
	}
	_ = dir.RemoveAll(w.private) // what stays only takes space
	return changes, nil
}
