//go:build unix

package mirror

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/sortie/sortie/internal/store"
	"github.com/sortie/sortie/internal/store/dir"
	"github.com/sortie/sortie/internal/testenv"
)

type fixture struct {
	*testing.T
	*Pusher
}

func newFixture(t *testing.T, s store.Store) fixture {
	return fixture{t, NewPusher(s, testenv.Dir(t, nil), "work", Listing{}, Listing{})}
}

// settled writes files that stopped changing a while ago.
func (f fixture) settled(files map[string]string) {
	testenv.Write(f, f.dir, files)
	for name := range files {
		past := time.Now().Add(-time.Minute)
		testenv.Must(f, os.Chtimes(filepath.Join(f.dir, name), past, past))
	}
}

func (f fixture) remove(name string) { testenv.Must(f, os.RemoveAll(filepath.Join(f.dir, name))) }

func (f fixture) periodic() { testenv.Must(f, f.Periodic(f.Context(), 1<<20, 100)) }

// restores checks what a new attempt would get.
func (f fixture) restores(want string) {
	f.Helper()
	listing, err := ReadListing(f.Context(), f.store, "work")
	testenv.Must(f, err)
	root, err := os.OpenRoot(f.TempDir())
	testenv.Must(f, err)
	defer root.Close()
	testenv.Must(f, Pull(From(f.Context(), f.store, "work"), listing, root, io.Discard))
	restored, _ := Scan(root.Name(), nil)
	var got []string
	for i, e := range restored.Entries {
		data, _ := root.ReadFile(string(e.Path))
		if got = append(got, string(e.Path)+"="+string(data)); !e.Same(listing.Entries[i]) {
			f.Errorf("%+v is restored as %+v", listing.Entries[i], e)
		}
	}
	if strings.Join(got, " ") != want {
		f.Errorf("restored %q, want %q", got, want)
	}
}

func TestOldCheckpointIsKeptUntilTheNewOneIsSaved(t *testing.T) {
	f := newFixture(t, dir.Store(t.TempDir()))
	f.settled(map[string]string{"ckpt1": "one"})
	f.periodic()
	f.remove("ckpt1")
	testenv.Write(t, f.dir, map[string]string{"ckpt2": "tw"})
	f.periodic()
	f.restores("ckpt1=one")
	f.settled(map[string]string{"ckpt2": "two"})
	f.periodic()
	f.restores("ckpt2=two")
	if entries, _ := store.Entries(t.Context(), f.store, "work"); len(entries) != 1 {
		t.Errorf("the store still has %v", entries)
	}
}

// hooked is a store that calls before ahead of each Put of a file.
type hooked struct {
	dir.Store
	before func(key string) error
}

func (h *hooked) Put(ctx context.Context, key string, body *io.SectionReader) error {
	if h.before != nil && strings.HasPrefix(key, "work/") {
		if err := h.before(key); err != nil {
			return err
		}
	}
	return h.Store.Put(ctx, key, body)
}

func TestTornCopyNeverReplacesAWholeOne(t *testing.T) {
	s := &hooked{Store: dir.Store(t.TempDir())}
	f := newFixture(t, s)
	f.settled(map[string]string{"ckpt": "one"})
	f.periodic()
	f.settled(map[string]string{"ckpt": "two"})
	s.before = func(string) error { return os.WriteFile(filepath.Join(f.dir, "ckpt"), []byte("thr"), 0o600) }
	f.periodic()
	f.restores("ckpt=one")
}

func TestFinalSaveNamesWhatWasLostAndDropsNothing(t *testing.T) {
	s := &hooked{Store: dir.Store(t.TempDir())}
	f := newFixture(t, s)
	f.settled(map[string]string{"ckpt1": "one"})
	f.periodic()
	f.remove("ckpt1")
	f.settled(map[string]string{"ckpt2": "two", "log": "text"})
	s.before = func(key string) error { return map[string]error{"work/ckpt2": errors.New("quota")}[key] }
	if err := f.Final(t.Context()); err == nil || err.Error() != "could not save ckpt2: quota" {
		t.Error(err)
	}
	f.restores("ckpt1=one log=text")
}

func TestListingThatFailedIsWrittenLater(t *testing.T) {
	s := dir.Store(testenv.Dir(t, map[string]string{"work.json/in-the-way": ""}))
	f := newFixture(t, s)
	f.settled(map[string]string{"model": "one"})
	if f.Periodic(t.Context(), 100, 100) == nil {
		t.Fatal("the listing was written")
	}
	testenv.Must(t, s.Delete(t.Context(), "work.json"))
	testenv.Must(t, f.Final(t.Context()))
	f.restores("model=one")
}

func TestFilesAndFoldersTakeEachOthersPlace(t *testing.T) {
	f := newFixture(t, dir.Store(t.TempDir()))
	f.settled(map[string]string{"a": "file", "b/deep/x": "1", "c/x": "1"})
	f.periodic()
	f.remove("c/x")
	f.periodic()
	f.remove("a")
	f.remove("b")
	f.remove("c")
	f.settled(map[string]string{"a/x": "1", "b": "file", "c": "file"})
	testenv.Must(t, f.Final(t.Context()))
	f.restores("a/x=1 b=file c=file")
}

func TestDeletedWorkingFolderDropsNothing(t *testing.T) {
	f := newFixture(t, dir.Store(t.TempDir()))
	f.settled(map[string]string{"ckpt": "one"})
	f.periodic()
	f.remove("")
	if f.Final(t.Context()) == nil {
		t.Error("it passes for a save")
	}
	f.restores("ckpt=one")
}

func TestListingCannotWriteOutside(t *testing.T) {
	outside := testenv.Dir(t, map[string]string{"inside/keep": ""})
	testenv.Must(t, os.Symlink("..", filepath.Join(outside, "inside", "earlier")))
	root, err := os.OpenRoot(filepath.Join(outside, "inside"))
	testenv.Must(t, err)
	defer root.Close()
	source := Source{Open: func(Entry) (io.ReadCloser, error) { return io.NopCloser(strings.NewReader("x")), nil }}
	err = Pull(source, Listing{[]Entry{{Path: "../a"}, {Path: "earlier/b"}, {Path: "../c", IsDir: true}, {Path: "../d", Link: "x"}}}, root, io.Discard)
	if entries, _ := os.ReadDir(outside); err == nil || len(entries) != 1 {
		t.Errorf("%v; outside lie %v", err, entries)
	}
}
