package mirror

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/sortie/sortie/internal/store"
	"github.com/sortie/sortie/internal/text"
)

const (
	// settleTime is how long a file must have been left alone to count as written.
	settleTime     = 2 * time.Second
	parallelPushes = 8
)

// A Pusher saves what is new or changed in a folder. It is not for concurrent use.
type Pusher struct {
	store       store.Store
	dir, prefix string
	baseline    map[text.Raw]Entry
	saved       map[text.Raw]Entry
	spared      map[text.Raw]bool
	// unlisted is set while the stored listing is behind saved.
	unlisted bool
	// Changes counts the entries that the pusher has saved.
	Changes int
}

// NewPusher mirrors dir to prefix, which already holds saved. What is still as
// in baseline is kept elsewhere, and is not saved.
func NewPusher(s store.Store, dir, prefix string, baseline, saved Listing) *Pusher {
	return &Pusher{store: s, dir: dir, prefix: prefix, baseline: byPath(baseline), saved: byPath(saved)}
}

func byPath(l Listing) map[text.Raw]Entry {
	entries := make(map[text.Raw]Entry, len(l.Entries))
	for _, e := range l.Entries {
		entries[e.Path] = e
	}
	return entries
}

// ErrOverCap is returned by Periodic when it has left files for the end.
var ErrOverCap = errors.New("over the cap of the periodic mirror")

// Periodic saves the files that have stopped changing, newest first, up to a cap.
func (p *Pusher) Periodic(ctx context.Context, maxBytes int64, maxFiles int) error {
	wanted, err := p.wanted()
	slices.SortFunc(wanted, func(a, b Entry) int { return b.Modified.Compare(a.Modified) })
	var due []Entry
	overCap := false
	for _, e := range wanted {
		if maxFiles == 0 || e.Size > maxBytes {
			overCap = true
			continue
		}
		maxBytes, maxFiles = maxBytes-e.Size, maxFiles-1
		if time.Since(e.Modified).Abs() >= settleTime {
			due = append(due, e)
		}
	}
	err = p.push(ctx, wanted, due, err, false)
	if overCap {
		return errors.Join(ErrOverCap, err)
	}
	return err
}

// Final saves everything. Its error names what was not saved.
func (p *Pusher) Final(ctx context.Context) error {
	wanted, err := p.wanted()
	return p.push(ctx, wanted, wanted, err, true)
}

// wanted lists what the prefix should hold.
func (p *Pusher) wanted() ([]Entry, error) {
	if _, err := os.Stat(p.dir); err != nil {
		return nil, err // it must not pass for a folder whose files were all deleted
	}
	l, err := Scan(p.dir, IsCache)
	return slices.DeleteFunc(l.Entries, func(e Entry) bool { return e.Same(p.baseline[e.Path]) }), err
}

// push saves due, writes the listing, and only then drops what is no longer wanted.
func (p *Pusher) push(ctx context.Context, wanted, due []Entry, scanErr error, final bool) error {
	due = slices.DeleteFunc(slices.Clone(due), func(e Entry) bool { return e.Same(p.saved[e.Path]) })
	errs := []error{scanErr, p.clearWay(ctx, due)}

	var mu sync.Mutex
	var lost []string
	var cause error
	var group errgroup.Group
	group.SetLimit(parallelPushes)
	for _, e := range due {
		group.Go(func() error {
			err := p.put(ctx, e)
			mu.Lock()
			defer mu.Unlock()
			if err == nil {
				p.saved[e.Path], p.unlisted = e, true
				p.Changes++
			} else if final || !errors.Is(err, errChanged) && !errors.Is(err, fs.ErrNotExist) {
				lost, cause = append(lost, string(e.Path)), err
			}
			return nil
		})
	}
	_ = group.Wait()
	if lost != nil {
		slices.Sort(lost)
		errs = append(errs, fmt.Errorf("could not save %s: %w", text.Some(lost, 5), cause))
	}

	var dropped []Entry
	if scanErr == nil && lost == nil {
		dropped = p.forgetVanished(wanted)
	}
	if p.unlisted = p.unlisted || dropped != nil; !p.unlisted {
		return errors.Join(errs...)
	}
	entries := slices.SortedFunc(maps.Values(p.saved), func(a, b Entry) int { return cmp.Compare(a.Path, b.Path) })
	if err := WriteListing(ctx, p.store, p.prefix, Listing{entries}); err != nil {
		return errors.Join(append(errs, err)...)
	}
	p.unlisted = false
	for _, e := range dropped {
		if e.IsFile() {
			_ = p.store.Delete(ctx, p.key(e.Path)) // it is unlisted, so it only takes space
		}
	}
	return errors.Join(errs...)
}

// forgetVanished unlists what the job has deleted. While some file is still being
// written it waits one more pass: that file may be the next checkpoint.
func (p *Pusher) forgetVanished(wanted []Entry) (dropped []Entry) {
	present := byPath(Listing{wanted})
	unsettled := slices.ContainsFunc(wanted, func(e Entry) bool { return !e.Same(p.saved[e.Path]) })
	spared := map[text.Raw]bool{}
	for name, e := range p.saved {
		switch _, ok := present[name]; {
		case ok:
		case unsettled && !p.spared[name]:
			spared[name] = true
		default:
			delete(p.saved, name)
			dropped = append(dropped, e)
		}
	}
	p.spared = spared
	return dropped
}

// clearWay removes a saved file where a folder must now be, and the reverse.
func (p *Pusher) clearWay(ctx context.Context, due []Entry) error {
	var errs []error
	remove := func(name text.Raw) {
		delete(p.saved, name)
		errs = append(errs, p.store.Delete(ctx, p.key(name)))
	}
	incoming := byPath(Listing{due})
	for _, e := range due {
		for parent := range parents(e.Path) {
			if _, ok := p.saved[parent]; ok {
				remove(parent)
			}
		}
	}
	for name := range p.saved {
		for parent := range parents(name) {
			if e, ok := incoming[parent]; ok && !e.IsDir {
				delete(p.saved, name)
				remove(parent)
			}
		}
	}
	return errors.Join(errs...)
}

func parents(name text.Raw) func(func(text.Raw) bool) {
	return func(yield func(text.Raw) bool) {
		for dir := path.Dir(string(name)); dir != "." && dir != "/" && yield(text.Raw(dir)); {
			dir = path.Dir(dir)
		}
	}
}

func (p *Pusher) key(name text.Raw) string { return p.prefix + "/" + string(name) }

func (p *Pusher) put(ctx context.Context, e Entry) error {
	if !e.IsFile() {
		return nil
	}
	f, err := os.Open(filepath.Join(p.dir, string(e.Path)))
	if err != nil {
		return err
	}
	defer f.Close()
	err = p.store.Put(ctx, p.key(e.Path), io.NewSectionReader(steadyFile{f, e}, 0, e.Size))
	if errors.Is(err, fs.ErrExist) { // an emptied folder of that name is in the way
		if err = p.store.Delete(ctx, p.key(e.Path)); err == nil {
			err = p.store.Put(ctx, p.key(e.Path), io.NewSectionReader(steadyFile{f, e}, 0, e.Size))
		}
	}
	return err
}

var errChanged = errors.New("it changed while it was saved")

// steadyFile fails its last read if the file has changed, so that a torn copy
// never replaces a whole one.
type steadyFile struct {
	*os.File
	was Entry
}

func (s steadyFile) ReadAt(p []byte, off int64) (int, error) {
	n, err := s.File.ReadAt(p, off)
	if err != nil || off+int64(n) == s.was.Size {
		if info, statErr := s.Stat(); statErr != nil || !fileEntry(string(s.was.Path), info).Same(s.was) {
			return 0, errChanged
		}
	}
	return n, err
}
