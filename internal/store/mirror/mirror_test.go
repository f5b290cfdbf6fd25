//go:build unix

package mirror

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/store/dir"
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
	if got, want := paths(l), "conda conda/results conda/results/a empty exp exp/lib exp/lib/mine.so exp/model.pt exp/share exp/share/best.pt plain plain/bin plain/bin/tool"; got != want {
		t.Errorf("it lists %s, want %s", got, want)
	}
}

func TestPullKeepsWhatIsPrivatePrivate(t *testing.T) {
	s, to := dir.Store(testenv.Dir(t, map[string]string{"k": "key"})), t.TempDir()
	l := Listing{[]Entry{{Path: "keys", IsDir: true, Mode: 0o700}, {Path: "keys/id", Size: 3, Mode: 0o400, Content: Content{Key: "k"}}}}
	testenv.Must(t, Pull(From(t.Context(), s), l, openRoot(t, to), io.Discard))
	for name, want := range map[string]fs.FileMode{"keys": 0o700, "keys/id": 0o600} {
		if info, err := os.Stat(filepath.Join(to, name)); err != nil || info.Mode().Perm() != want {
			t.Errorf("%s is %v, want %v (%v)", name, info, want, err)
		}
	}
}

func TestPullTakesFilesOutOfAPack(t *testing.T) {
	s, to := dir.Store(testenv.Dir(t, map[string]string{"pack": "onestaletwo"})), t.TempDir()
	packed := func(name text.Raw, offset, size int64) Entry {
		return Entry{Path: name, Size: size, Content: Content{Key: "pack", Packed: true, Offset: offset}}
	}
	l := Listing{[]Entry{packed("b", 8, 3), packed("a", 0, 3), packed("empty", 8, 0), packed("short", 11, 1)}}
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
		if got := paths(Listing{distinct}); got != want {
			t.Errorf("the order is %s, want %s", got, want)
		}
	}
}

func TestListingCannotWriteOutside(t *testing.T) {
	outside := testenv.Dir(t, map[string]string{"inside/keep": ""})
	testenv.Must(t, os.Symlink("..", filepath.Join(outside, "inside", "earlier")))
	source := Source{Open: func(Entry) (io.ReadCloser, error) { return io.NopCloser(strings.NewReader("x")), nil }}
	l := Listing{[]Entry{{Path: "../a"}, {Path: "earlier/b"}, {Path: "../c", IsDir: true}, {Path: "../d", Link: "x"}}}
	err := Pull(source, l, openRoot(t, filepath.Join(outside, "inside")), io.Discard)
	if entries, _ := os.ReadDir(outside); err == nil || len(entries) != 1 {
		t.Errorf("%v; outside lie %v", err, entries)
	}
}
