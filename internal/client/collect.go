package client

import (
	"context"
	"errors"
	"io"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/sortie/sortie/internal/index"
	"github.com/sortie/sortie/internal/journal"
	"github.com/sortie/sortie/internal/mirror"
	"github.com/sortie/sortie/internal/problem"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/store"
	"github.com/sortie/sortie/internal/target"
	"github.com/sortie/sortie/internal/text"
)

// Collected is what a collect brought home. Its JSON is a public format.
type Collected struct {
	ID string `json:"id"`
	// Dir is empty if nothing was collected because there was too much.
	Dir string `json:"dir"`
	// Files and Bytes count the outputs and the working files.
	Files int   `json:"files"`
	Bytes int64 `json:"bytes"`
	// Trials lists those of a sweep that were collected.
	Trials []int `json:"trials,omitempty"`
}

// A parcel is files that go into one folder of a collected run.
type parcel struct {
	folder  string
	source  mirror.Source
	listing mirror.Listing
}

// collectRun is Collect for a plain run, or a trial.
func (c *Client) collectRun(ctx context.Context, e index.Entry, view run.View, dir string, limit int64) (Collected, error) {
	t, err := c.reach(c.whereIs(e))
	if err != nil {
		return Collected{}, err
	}
	files, err := fetch(ctx, c, func() (target.Files, error) { return t.Files(ctx, e.Run.ID) })
	if err != nil {
		return Collected{}, err
	}
	for _, warning := range files.Warnings {
		c.report.Warn(problem.Warnf("incomplete", "%s", warning).WithFix("`sortie collect %s` tries again", e.Run.ID))
	}
	done := Collected{ID: e.Run.ID}
	done.Files, done.Bytes = totals(files.Folders)
	_, logBytes := files.Logs.Totals()
	if limit > 0 && done.Bytes+logBytes > limit {
		done.Bytes += logBytes
		return done, nil
	}
	root, err := openCollectDir(dir, e.Run.ID)
	if err != nil {
		return done, err
	}
	defer root.Close()
	folder := run.Folder(e.Run.ID)
	limits := mirror.LimitsOf(root)
	parcels := c.filesParcels(ctx, t.Store(), folder, files.Folders, limits)
	if err := c.claimFolder(root, view, parcels); err != nil {
		return done, err
	}
	parcels = append(parcels, logsParcel(ctx, t.Store(), folder, files.Logs, limits))
	progress := c.report.Progress("collecting", done.Bytes+logBytes)
	err = c.persist(ctx, func() error { return pullAll(parcels, root, progress) })
	done.Dir = root.Name()
	return done, errors.Join(err, progress.Close())
}

// filesParcels returns a run's mirrors as they can be written here, and says what has to change for that.
func (c *Client) filesParcels(ctx context.Context, s store.Store, folder run.Folder, mirrors map[string]mirror.Listing, limits mirror.Limits) (parcels []parcel) {
	for _, name := range []string{run.Outputs, run.Work(0)} { // always there, for scripts to rely on
		mirrors[name] = mirror.Listing{Entries: mirrors[name].Entries}
	}
	namers := map[string]*mirror.Namer{}
	for _, name := range slices.Sorted(maps.Keys(mirrors)) {
		if home := homeOf(name); run.IsMirror(name) {
			if namers[home] == nil {
				namers[home] = &mirror.Namer{Limits: limits}
			}
			parcels = append(parcels, parcel{home, mirror.From(ctx, s, folder.Key(name)), namers[home].Fit(c.withoutLeavingLinks(home, mirrors[name]))})
		}
	}
	for _, home := range slices.Sorted(maps.Keys(namers)) {
		if renamed := namers[home].Renamed; renamed != nil {
			c.report.Warn(problem.Warnf("name-changed", "this disk cannot hold some names in %s, or tell them apart, and gets %s", home, text.Some(renamed, 10)).
				WithFix("nothing is lost; a collect on Linux keeps the names"))
		}
		if unlinked := namers[home].Unlinked; unlinked != nil {
			c.report.Warn(problem.Warnf("link-not-made", "links cannot be made here, so these in %s were not collected: %s", home, text.Some(unlinked, 5)).
				WithFix("what they lead to was collected; on Windows, Developer Mode allows links"))
		}
	}
	return parcels
}

// logsParcel writes 2/logs/actor.7 as actor.7.attempt2.log.
func logsParcel(ctx context.Context, s store.Store, folder run.Folder, stored mirror.Listing, limits mirror.Limits) parcel {
	for i, e := range stored.Entries {
		attempt, _, _ := strings.Cut(string(e.Path), "/")
		stored.Entries[i].As = path.Base(string(e.Path)) + ".attempt" + attempt + ".log"
	}
	source := mirror.From(ctx, s, folder.Attempts())
	source.Open = func(e mirror.Entry) (io.ReadCloser, error) {
		return journal.Open(ctx, s, folder.Attempts()+"/"+string(e.Path), 0)
	}
	return parcel{"logs", source, (&mirror.Namer{Limits: limits}).Fit(stored)}
}

func pullAll(parcels []parcel, root *os.Root, progress io.Writer) error {
	errs := make([]error, len(parcels))
	var pulls errgroup.Group
	pulls.SetLimit(4)
	for i, p := range parcels {
		pulls.Go(func() error {
			errs[i] = p.pull(root, progress)
			return nil
		})
	}
	_ = pulls.Wait()
	return errors.Join(errs...)
}

func (p parcel) pull(root *os.Root, progress io.Writer) error {
	if err := root.MkdirAll(p.folder, 0o777); err != nil {
		return err
	}
	dir, err := root.OpenRoot(p.folder)
	if err != nil {
		return err
	}
	defer dir.Close()
	return mirror.Pull(p.source, p.listing, dir, progress)
}

// homeOf returns the folder that a mirror is collected into. All nodes' outputs share one.
func homeOf(mirror string) string {
	if run.IsOutputs(mirror) {
		return run.Outputs
	}
	return mirror
}

// mayLeave distrusts a ".." after a name, since that name may be another link.
func mayLeave(link, target string) bool {
	elements := slices.DeleteFunc(strings.Split(filepath.ToSlash(target), "/"), func(e string) bool { return e == "" || e == "." })
	named := slices.IndexFunc(elements, func(e string) bool { return e != ".." })
	return path.IsAbs(target) || !filepath.IsLocal(path.Join(path.Dir(link), target)) || named >= 0 && slices.Contains(elements[named:], "..")
}

// withoutLeavingLinks drops the links that would point at the user's own files here.
func (c *Client) withoutLeavingLinks(folder string, l mirror.Listing) mirror.Listing {
	var dropped []string
	l.Entries = slices.DeleteFunc(l.Entries, func(e mirror.Entry) bool {
		leaves := e.Link != "" && mayLeave(string(e.Path), string(e.Link))
		if leaves {
			dropped = append(dropped, folder+"/"+string(e.Path)+" -> "+string(e.Link))
		}
		return leaves
	})
	if dropped != nil {
		c.report.Warn(problem.Warnf("link-leaves-run", "these links lead out of the run's files, and were not collected: %s", text.Some(dropped, 5)).
			WithFix("have the job copy such files instead"))
	}
	return l
}
