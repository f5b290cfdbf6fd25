//go:build unix

package save

import (
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"iter"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/sortie/sortie/internal/lib/backoff"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/store"
	"github.com/sortie/sortie/internal/store/mirror"
	"github.com/sortie/sortie/internal/store/workspace"
	"github.com/sortie/sortie/test/testenv"
)

// A bucket is a store in memory, whose calls can be made to fail.
type bucket struct {
	mu     sync.Mutex
	values map[string][]byte
	// before sees each call, and can refuse it. after can lose the answer to a write.
	before, after func(op, key string) error
}

func newBucket() *bucket {
	allow := func(string, string) error { return nil }
	return &bucket{values: map[string][]byte{}, before: allow, after: allow}
}

func (b *bucket) call(op, key string, do func() error) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if err := b.before(op, key); err != nil {
		return err
	}
	if err := do(); err != nil {
		return err
	}
	return b.after(op, key)
}

func (b *bucket) Get(_ context.Context, key string, off int64) (r io.ReadCloser, err error) {
	err = b.call("Get", key, func() error {
		value, ok := b.values[key]
		if !ok {
			return fs.ErrNotExist
		}
		r = io.NopCloser(bytes.NewReader(value[min(off, int64(len(value))):]))
		return nil
	})
	return r, err
}

func (b *bucket) Put(_ context.Context, key string, body *io.SectionReader) error {
	return b.call("Put", key, func() error {
		if _, taken := b.values[key]; taken && strings.Contains(key, "/content/") {
			panic(key + " is overwritten")
		}
		data, err := io.ReadAll(body)
		if err == nil {
			b.values[key] = data
		}
		return err
	})
}

func (b *bucket) Create(_ context.Context, key string, data []byte) error {
	return b.call("Create", key, func() error {
		if _, taken := b.values[key]; taken {
			return fs.ErrExist
		}
		b.values[key] = data
		return nil
	})
}

func (b *bucket) Delete(_ context.Context, key string) error {
	return b.call("Delete", key, func() error {
		maps.DeleteFunc(b.values, func(name string, _ []byte) bool {
			return name == key || strings.HasPrefix(name, key+"/")
		})
		return nil
	})
}

func (b *bucket) List(_ context.Context, dir string) iter.Seq2[store.Entry, error] {
	return func(yield func(store.Entry, error) bool) {
		names := map[string]bool{}
		err := b.call("List", dir, func() error {
			for key := range b.values {
				if rest, ok := strings.CutPrefix(key, dir+"/"); ok {
					name, _, _ := strings.Cut(rest, "/")
					names[name] = true
				}
			}
			return nil
		})
		if err != nil {
			yield(store.Entry{}, err)
			return
		}
		for _, name := range slices.Sorted(maps.Keys(names)) {
			if !yield(store.Entry{Name: name}, nil) {
				return
			}
		}
	}
}

// copyOf returns a bucket that has what this one has now, and never fails. The caller holds the lock, or is alone.
func (b *bucket) copyOf() *bucket {
	c := newBucket()
	c.values = maps.Clone(b.values)
	return c
}

// restored returns the files that a new attempt or a collect would get, by their shown paths less work/.
func restored(t testing.TB, s store.Store) map[string]string {
	t.Helper()
	state, err := Series{Store: s, Root: "saves"}.Read(t.Context())
	testenv.Must(t, err)
	files := map[string]string{}
	for _, e := range workspace.Show(state.Listing).Where(mirror.Entry.IsFile).Entries {
		data, err := mirror.From(t.Context(), s).Read(e)
		if err != nil {
			t.Fatalf("%s is listed, and cannot be read: %v", e.Path, err)
		}
		files[strings.TrimPrefix(string(e.Path), "work/")] = string(data)
	}
	return files
}

func describeFiles(files map[string]string) string {
	var all []string
	for _, name := range slices.Sorted(maps.Keys(files)) {
		all = append(all, name+"="+strings.TrimRight(files[name], " "))
	}
	return strings.Join(all, " ")
}

var padding = strings.Repeat(" ", largestPacked)

// large pads a text until it is too large to be packed.
func large(content string) string { return content + padding }

// A machine is a node of a simulated attempt.
type machine struct {
	*Saver
	t    testing.TB
	work string
	open []text.Raw
	// now is the attempt's clock, which files get their times from.
	now *time.Time
}

func (m *machine) write(files map[string]string) {
	for name, content := range files {
		path := filepath.Join(m.work, name)
		testenv.Write(m.t, m.work, map[string]string{name + ".new": content})
		testenv.Must(m.t, os.Chtimes(path+".new", *m.now, *m.now))
		testenv.Must(m.t, os.Rename(path+".new", path))
	}
}

// overwrite writes a file in place, as torch.save does.
func (m *machine) overwrite(name, content string) {
	testenv.Write(m.t, m.work, map[string]string{name: content})
	testenv.Must(m.t, os.Chtimes(filepath.Join(m.work, name), *m.now, *m.now))
}

func (m *machine) remove(name string) { testenv.Must(m.t, os.RemoveAll(filepath.Join(m.work, name))) }

// awaitTick returns once the filesystem's clock has moved on, so that what is written next has a later change time.
func awaitTick(t testing.TB) {
	folder := t.TempDir()
	touch := func() time.Time {
		testenv.Must(t, os.Chmod(folder, 0o700))
		info, err := os.Stat(folder)
		testenv.Must(t, err)
		return mirror.EntryOf("", info).Changed
	}
	before := touch()
	backoff.Until(t.Context(), time.Minute, func() bool { return touch().After(before) })
}

func inWork(name string) text.Raw { return text.Raw("job/files/work/" + name) }

func (m *machine) last(cutOff ...text.Raw) error {
	return m.Last(m.t.Context(), Ending{CutOff: cutOff, Patience: func(error) time.Duration { return 0 }})
}

// An attempt plays the leader for some machines.
type attempt struct {
	t      testing.TB
	store  store.Store
	ledger *Ledger
	nodes  []*machine
	now    time.Time
	parts  map[int]string
}

func begin(t testing.TB, s store.Store, number, nodes int) (*attempt, error) {
	series := Series{Store: s, Root: "saves"}
	ledger, err := series.Begin(t.Context(), number)
	if err != nil {
		return nil, err
	}
	a := &attempt{t: t, store: s, ledger: ledger, parts: map[int]string{}}
	a.now = time.Date(2026, 1, number, 0, 0, 0, 0, time.UTC)
	base, err := series.Base(t.Context(), ledger.Base())
	if err != nil {
		return nil, err
	}
	kept := base.Where(func(e mirror.Entry) bool { return workspace.Sees(&plan.Plan{}, 0, e.Path) })
	for node := range nodes {
		top := testenv.Dir(t, nil)
		m := &machine{t: t, work: filepath.Join(top, string(inWork(""))), now: &a.now}
		testenv.Must(t, os.MkdirAll(m.work, 0o777))
		root, err := os.OpenRoot(top)
		testenv.Must(t, err)
		err = mirror.Pull(mirror.From(t.Context(), s), kept, root, io.Discard)
		testenv.Must(t, root.Close())
		if err != nil {
			return nil, err
		}
		config := Config{Series: series, Attempt: number, Node: node, Dir: top, Spool: t.TempDir(), Limits: plan.DefaultLimits}
		config.Writing = func() []text.Raw { return m.open }
		m.Saver, err = NewSaver(t.Context(), config, kept.ByPath())
		testenv.Must(t, err)
		a.nodes = append(a.nodes, m)
	}
	return a, nil
}

func mustBegin(t testing.TB, s store.Store, number, nodes int) *attempt {
	a, err := begin(t, s, number, nodes)
	testenv.Must(t, err)
	return a
}

// tick lets a second pass, and saves if that is due. It returns the first error of the store's.
func (a *attempt) tick() error {
	a.now = a.now.Add(time.Second)
	isDue := false
	for _, m := range a.nodes {
		isDue = m.IsDue(a.now) || isDue
	}
	if !isDue {
		return nil
	}
	var errs []error
	isWhole := true
	for _, m := range a.nodes {
		saved, err := m.Save(a.t.Context(), a.now)
		errs = append(errs, err)
		isWhole = isWhole && saved.Whole
		if saved.Part != "" {
			a.parts[m.Node] = saved.Part
		}
	}
	if !isWhole && len(a.nodes) > 1 {
		return errors.Join(errs...)
	}
	if err := a.ledger.Commit(a.t.Context(), maps.Clone(a.parts)); err != nil {
		return err
	}
	for _, m := range a.nodes {
		m.Committed(a.t.Context())
	}
	return errors.Join(errs...)
}

func (a *attempt) wait(seconds int) {
	a.t.Helper()
	for range seconds {
		testenv.Must(a.t, a.tick())
	}
}

// idle is wait for a job that writes nothing meanwhile. Its folders are looked at less often, which is far cheaper.
func (a *attempt) idle(seconds int) {
	a.t.Helper()
	const interval = 5
	for left := seconds; left > 0; left -= interval {
		a.now = a.now.Add(time.Duration(min(left, interval)-1) * time.Second)
		a.wait(1)
	}
}

func (a *attempt) restores(want string) {
	a.t.Helper()
	if got := describeFiles(restored(a.t, a.store)); got != want {
		a.t.Fatalf("at %s a restore gives %.300q, want %q", a.now.Format(time.TimeOnly), got, want)
	}
}
