package target

import (
	"context"
	"errors"
	"path"
	"strings"
	"time"

	"github.com/sortie/sortie/internal/backend/gce"
	"github.com/sortie/sortie/internal/backend/vertex"
	"github.com/sortie/sortie/internal/lib/backoff"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/store"
	"github.com/sortie/sortie/internal/store/cache"
	"github.com/sortie/sortie/internal/store/gcs"
	"github.com/sortie/sortie/internal/store/input"
)

// Sweep implements Target. Machines come first, since they cost far more than bytes.
func (t *Cloud) Sweep(ctx context.Context, olderThan time.Duration) (swept Swept, err error) {
	fleet, hasFleet := t.platform.(*gce.Backend)
	if !hasFleet {
		return t.core.Sweep(ctx, olderThan)
	}
	strays, err := fleet.Strays(ctx)
	if deleteErr := fleet.Delete(ctx, strays); deleteErr != nil {
		return swept, errors.Join(err, deleteErr)
	}
	swept, sweepErr := t.core.Sweep(ctx, olderThan)
	for _, m := range strays {
		swept.Machines = append(swept.Machines, m.Name)
	}
	return swept, errors.Join(err, sweepErr)
}

// Strays warns of each machine that has outlived its run: of one run, or of any for "".
func (t *Cloud) Strays(ctx context.Context, id string) (problems problem.List, err error) {
	var strays []gce.Machine
	if fleet, ok := t.platform.(*gce.Backend); ok {
		strays, err = fleet.Strays(ctx)
	}
	for _, m := range strays {
		if id == "" || m.Run == id {
			problems.Add(problem.Warnf(problem.MachineLeft, "run %s has ended, and %s is still there and may be billed", m.Run, m).WithFix("`sortie gc --on %s` deletes it", t.config.Name))
		}
	}
	return problems, err
}

// Keep watches over a run's machines until it has ended and they are gone.
// First it shows the submit, which is waiting for that, whether they could delete themselves.
func (t *Cloud) Keep(ctx context.Context, id string) error {
	if fleet, ok := t.platform.(*gce.Backend); ok {
		p, err := run.ReadPlan(ctx, t.store, id)
		if err != nil {
			return err
		}
		proven, err := fleet.Prove(ctx, p, run.Key{Run: id})
		if ctx.Err() != nil { // its own machine is being deleted
			return nil
		}
		if err != nil || !proven {
			return err
		}
	}
	for pause := (backoff.Backoff{Min: time.Second, Max: 30 * time.Second}); ; {
		for update, err := range t.Watch(ctx, Query{Runs: []string{id}, Follow: true}) {
			over := err == nil && (update.View != nil && update.View.State.Final() || update.Problem != nil && update.Problem.ID == problem.RunNotFound)
			if over && t.Release(ctx, id) == nil {
				return nil
			}
		}
		if pause.Wait(ctx) != nil { // its own machine is being deleted
			return nil
		}
	}
}

func (t *Cloud) listAll(ctx context.Context, folder string) ([]store.Entry, error) {
	return store.Entries(ctx, t.store, folder)
}

// Vertex returns the backend of a target of that kind.
func (t *Cloud) Vertex() *vertex.Backend { return t.platform.(*vertex.Backend) }

// sweepCache frees what no run names, in the bucket and beside it.
func (t *Cloud) sweepCache(ctx context.Context, w *sweep) error {
	if err := t.sweepBucket(ctx, w); err != nil {
		return err
	}
	fleet, hasFleet := t.platform.(*gce.Backend)
	if !hasFleet {
		return t.sweepImages(ctx, w)
	}
	// A user who runs only VMs need not see TPUs. Any other must learn that gc has not.
	for _, r := range w.runs {
		if r.plan != nil && t.owns(r.plan) && r.plan.WantsTPUs() {
			return fleet.CheckTPUsAreListed(ctx)
		}
	}
	return nil
}

// sweepImages deletes the images that were pushed for runs that have since been removed.
func (t *Cloud) sweepImages(ctx context.Context, w *sweep) error {
	needed := map[string]bool{}
	for _, r := range w.runs {
		if r.plan == nil {
			continue
		}
		for _, role := range r.plan.Roles {
			if role.Image != nil {
				needed[role.Image.Digest] = true
			}
		}
	}
	images, err := t.Vertex().PushedImages(ctx)
	if err != nil {
		return err
	}
	for _, image := range images {
		switch {
		case needed[image.Digest]:
		case w.now.Sub(image.Updated) < w.olderThan:
			w.TooNew += image.Size
		default:
			if err := t.Vertex().DeleteImage(ctx, image.Digest); err != nil {
				return err
			}
			w.Files++
			w.Bytes += image.Size
		}
	}
	return nil
}

// sweepBucket frees the environments and inputs that no run names, and the parts of uploads that were cut off.
func (t *Cloud) sweepBucket(ctx context.Context, w *sweep) error {
	var trees []string
	for _, r := range w.runs {
		if r.plan != nil {
			trees = append(trees, r.plan.Trees()...)
		}
	}
	needed, err := blobsOf(ctx, t.store, trees)
	if err != nil {
		return err
	}
	isSending := w.isSending(ctx, t.store)
	for folder, age := range map[string]time.Duration{
		cache.Environments: w.olderThan, input.BlobDir: w.olderThan, input.ManifestDir: w.olderThan, gcs.PartDir: max(w.olderThan, abandonedAfter),
	} {
		// An entry is a value, or a folder of them.
		entries := map[string]store.Entry{}
		for e, err := range t.vault.Walk(ctx, folder, "") {
			if err != nil {
				return err
			}
			name, _, _ := strings.Cut(e.Name, "/")
			needed[name] = needed[name] || path.Dir(e.Name) == name+"/users" && w.runs[path.Base(e.Name)].IsDir
			if e.Size += entries[name].Size; entries[name].Modified.After(e.Modified) {
				e.Modified = entries[name].Modified
			}
			entries[name] = e
		}
		for name, e := range entries {
			switch {
			case needed[name] || !hashName().MatchString(name) && !randomName().MatchString(name):
			case w.now.Sub(e.Modified) < age, isSending && (folder == input.BlobDir || folder == input.ManifestDir):
				w.TooNew += e.Size
			default:
				w.Files, w.Bytes = w.Files+1, w.Bytes+e.Size
				err = errors.Join(err, t.store.Delete(ctx, folder+"/"+name))
			}
		}
	}
	return err
}
