//go:build unix

package mirror

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/store"
	"github.com/sortie/sortie/internal/store/dir"
	"github.com/sortie/sortie/internal/store/mem"
	"github.com/sortie/sortie/test/testenv"
)

func openRoot(t *testing.T, path string) *os.Root {
	root, err := os.OpenRoot(path)
	testenv.Must(t, err)
	t.Cleanup(func() { _ = root.Close() })
	return root
}

func paths(l Listing) string {
	var names []string
	for _, e := range l.Entries {
		names = append(names, string(e.Path))
	}
	return strings.Join(names, " ")
}

func TestResultsInAnEnvironmentsFolderAreListed(t *testing.T) {
	top := testenv.Dir(t, map[string]string{
		"exp/pyvenv.cfg": "", "exp/bin/python": "", "exp/lib/python3.12/os.py": "", "exp/lib/mine.so": "", "exp/model.pt": "",
		"exp/share/man/man1/x.1": "", "exp/share/best.pt": "",
		".venv/pyvenv.cfg": "", ".venv/bin/python": "", ".venv/lib/python3.12/os.py": "",
		"conda/conda-meta/history": "", "conda/lib/libz.so": "", "conda/results/a": "",
		"src/__pycache__/a.pyc": "", "plain/bin/tool": "",
	})
	testenv.Must(t, os.Mkdir(top+"/empty", 0o777))
	l, err := Scan(top, IsDisposable)
	testenv.Must(t, err)
	const want = "conda conda/results conda/results/a empty exp exp/lib exp/lib/mine.so exp/model.pt " +
		"exp/share exp/share/best.pt plain plain/bin plain/bin/tool"
	if got := paths(l); got != want {
		t.Errorf("it lists %s, want %s", got, want)
	}
}

func TestPullKeepsWhatIsPrivatePrivate(t *testing.T) {
	s := dir.Store(testenv.Dir(t, map[string]string{"k": "key"}))
	to := t.TempDir()
	l := Listing{Entries: []Entry{
		{Path: "keys", IsDir: true, Mode: 0o700},
		{Path: "keys/id", Size: 3, Mode: 0o400, Content: Content{Key: "k"}},
	}}
	testenv.Must(t, Pull(From(t.Context(), s), l, openRoot(t, to), io.Discard))
	for name, want := range map[string]fs.FileMode{"keys": 0o700, "keys/id": 0o600} {
		if info, err := os.Stat(filepath.Join(to, name)); err != nil || info.Mode().Perm() != want {
			t.Errorf("%s is %v, want %v (%v)", name, info, want, err)
		}
	}
}

func TestPullTakesFilesOutOfAPack(t *testing.T) {
	s := dir.Store(testenv.Dir(t, map[string]string{"pack": "onestaletwo"}))
	to := t.TempDir()
	packed := func(name text.Raw, offset, size int64) Entry {
		return Entry{Path: name, Size: size, Content: Content{Key: "pack", Packed: true, Offset: offset}}
	}
	l := Listing{Entries: []Entry{packed("b", 8, 3), packed("a", 0, 3), packed("empty", 8, 0), packed("short", 11, 1)}}
	err := Pull(From(t.Context(), s), l, openRoot(t, to), io.Discard)
	if failure, ok := errors.AsType[*PullError](err); !ok || fmt.Sprint(failure.Names) != "[short]" {
		t.Errorf("the error is %v", err)
	}
	for name, want := range map[string]string{"a": "one", "b": "two", "empty": ""} {
		if data, err := os.ReadFile(filepath.Join(to, name)); err != nil || string(data) != want {
			t.Errorf("%s has %q (%v)", name, data, err)
		}
	}
}

func TestOrderHoldsByBothTimes(t *testing.T) {
	// The names run against the times, and one file was changed long after it was modified.
	began := time.Now().Add(-time.Hour)
	var l Listing
	for i, name := range []text.Raw{"z/step", "z", "y/step", "y", "x.pt", "a.pt"} {
		at := began.Add(time.Duration(i) * time.Minute)
		l.Entries = append(l.Entries, Entry{Path: name, IsDir: len(name) == 1, Modified: at, Changed: at})
	}
	l.Entries[4].Changed = time.Now()
	to := testenv.Dir(t, map[string]string{"z/step": "", "y/step": "", "x.pt": "", "a.pt": "", "code.py": ""})
	testenv.Must(t, os.Chtimes(to+"/code.py", began.Add(-time.Hour), began.Add(-time.Hour)))
	testenv.Must(t, Order(l, openRoot(t, to)))

	copied, err := Scan(to, nil)
	testenv.Must(t, err)
	for want, timeOf := range map[string]func(Entry) time.Time{
		"code.py z/step z y/step y x.pt a.pt": func(e Entry) time.Time { return e.Modified },
		"code.py z/step z y/step y a.pt x.pt": func(e Entry) time.Time { return e.Changed },
	} {
		sorted := slices.SortedFunc(slices.Values(copied.Entries), func(a, b Entry) int { return timeOf(a).Compare(timeOf(b)) })
		distinct := slices.CompactFunc(sorted, func(a, b Entry) bool { return timeOf(a).Equal(timeOf(b)) })
		if got := paths(Listing{Entries: distinct}); got != want {
			t.Errorf("the order is %s, want %s", got, want)
		}
	}
}

func TestListingCannotWriteOutside(t *testing.T) {
	outside := testenv.Dir(t, map[string]string{"inside/keep": ""})
	testenv.Must(t, os.Symlink("..", filepath.Join(outside, "inside", "earlier")))
	source := Source{Open: func(Entry) (io.ReadCloser, error) { return io.NopCloser(strings.NewReader("x")), nil }}
	l := Listing{Entries: []Entry{{Path: "../a"}, {Path: "earlier/b"}, {Path: "../c", IsDir: true}, {Path: "../d", Link: "x"}}}
	err := Pull(source, l, openRoot(t, filepath.Join(outside, "inside")), io.Discard)
	if entries, _ := os.ReadDir(outside); err == nil || len(entries) != 1 {
		t.Errorf("%v; outside lie %v", err, entries)
	}
}

func TestAnAbsoluteLinkIntoTheFolderHoldsInItsCopy(t *testing.T) {
	from := testenv.Dir(t, map[string]string{"ckpt/9": "weights"})
	testenv.Must(t, os.Symlink(from+"/ckpt/9", from+"/ckpt/last"))
	testenv.Must(t, os.Symlink(from+"-other/data", from+"/data"))
	l, err := Scan(from, nil)
	testenv.Must(t, err)
	for i, e := range l.Entries {
		l.Entries[i].Key = e.Path
	}

	to := t.TempDir()
	testenv.Must(t, Pull(From(t.Context(), dir.Store(from)), l, openRoot(t, to), io.Discard))
	for name, want := range map[string]string{"ckpt/last": "9", "data": from + "-other/data"} {
		if got, err := os.Readlink(filepath.Join(to, name)); got != want {
			t.Errorf("%s leads to %q, want %q (%v)", name, got, want, err)
		}
	}
}

// A gatherer is a store in which each value is its own key. It notes how many keys each call asks for.
type gatherer struct {
	store.Store
	mu    sync.Mutex
	calls []int
}

func (g *gatherer) note(keys int) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.calls = append(g.calls, keys)
}

func (g *gatherer) Get(_ context.Context, key string, _ int64) (io.ReadCloser, error) {
	g.note(1)
	return io.NopCloser(strings.NewReader(key)), nil
}

func (g *gatherer) Gather(_ context.Context, keys []string) iter.Seq2[io.Reader, error] {
	g.note(len(keys))
	return func(yield func(io.Reader, error) bool) {
		for _, key := range keys {
			if !yield(strings.NewReader(key), nil) {
				return
			}
		}
	}
}

func TestSmallFilesShareARoundTrip(t *testing.T) {
	var l Listing
	for i := range batchFiles + 3 {
		name := text.Raw(fmt.Sprint(i))
		l.Entries = append(l.Entries, Entry{Path: name, Size: 1, Content: Content{Key: name}})
	}
	l.Entries = append(l.Entries, Entry{Path: "large", Size: batchBytes, Content: Content{Key: "large"}})

	s := &gatherer{}
	to := t.TempDir()
	testenv.Must(t, Pull(From(t.Context(), s), l, openRoot(t, to), io.Discard))
	slices.Sort(s.calls)
	if want := []int{1, 3, batchFiles}; !slices.Equal(s.calls, want) {
		t.Errorf("the calls ask for %v keys, want %v", s.calls, want)
	}
	for _, e := range l.Entries {
		if data, err := os.ReadFile(filepath.Join(to, e.Name())); string(data) != e.Name() {
			t.Errorf("%s has %q (%v)", e.Path, data, err)
		}
	}
}

func TestAPullSaysGoneOnlyIfThatIsEveryFilesFault(t *testing.T) {
	source := From(t.Context(), dir.Store(t.TempDir()))
	pullOne := func(name text.Raw, content Content) error {
		l := Listing{Entries: []Entry{{Path: name, Content: content}}}
		return Pull(source, l, openRoot(t, t.TempDir()), io.Discard)
	}
	gone := pullOne("b", Content{Key: "gone"})
	packGone := pullOne("c", Content{Key: "gone", Packed: true})
	refused := pullOne("a", Content{Key: "bad//key"})

	if err := JoinPullErrors(gone, nil, packGone); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("two files that have gone give %v", err)
	}
	err := JoinPullErrors(gone, refused, packGone)
	if errors.Is(err, fs.ErrNotExist) || !strings.HasPrefix(err.Error(), "could not copy a, b, c: ") {
		t.Errorf("with another fault among them, they give %v", err)
	}
}

func TestCopyCopiesAPackOnce(t *testing.T) {
	src := dir.Store(testenv.Dir(t, map[string]string{"pack": "onetwo", "loose": "three"}))
	l := Listing{Entries: []Entry{
		{Path: "a", Size: 3, Content: Content{Key: "pack", Packed: true}},
		{Path: "b", Size: 3, Content: Content{Key: "pack", Packed: true, Offset: 3}},
		{Path: "c", IsDir: true},
		{Path: "c/d", Size: 5, Content: Content{Key: "loose"}},
	}}
	dst := &mem.Store{}
	copied, err := Copy(t.Context(), dst, "new", src, l)
	testenv.Must(t, err)

	var got []string
	for _, e := range copied.Where(Entry.IsFile).Entries {
		data, err := From(t.Context(), dst).Read(e)
		testenv.Must(t, err)
		got = append(got, fmt.Sprintf("%s in %s", data, e.Key))
	}
	if want := []string{"one in new/0", "two in new/0", "three in new/1"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	if l.Entries[0].Key != "pack" {
		t.Error("the first listing was changed")
	}
}

func TestAListingGainsItsFoldersAndLosesWhatLiesBelowAFile(t *testing.T) {
	newest := time.Unix(200, 0)
	l := Listing{Entries: []Entry{
		{Path: "a/b/new", Size: 1, Modified: newest},
		{Path: "a/old", Size: 2, Modified: time.Unix(100, 0)},
		{Path: "link", Link: "a"},
		{Path: "link/orphan", Size: 4},
	}}.WithoutOrphans().WithFolders()

	if got := paths(l); got != "a a/b a/b/new a/old link" {
		t.Errorf("it lists %s", got)
	}
	if folder := l.ByPath()["a"]; !folder.IsDir || !folder.Modified.Equal(newest) {
		t.Errorf("the folder is %+v", folder)
	}
	if files, bytes := l.Totals(); files != 3 || bytes != 3 {
		t.Errorf("it counts %d files and %d bytes", files, bytes)
	}
}
