//go:build unix

package snapshot

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/sortie/sortie/internal/lib/backoff"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/store"
	"github.com/sortie/sortie/internal/store/dir"
	"github.com/sortie/sortie/internal/store/mem"
	"github.com/sortie/sortie/test/testenv"
)

type project struct {
	t          *testing.T
	dir, cache string
	store      dir.Store
}

func newProject(t *testing.T, files map[string]string) project {
	return project{t: t, dir: testenv.Dir(t, files), cache: t.TempDir(), store: dir.Store(t.TempDir())}
}

func (p project) uploadOf() Upload {
	u := Upload{Dir: p.dir, Store: p.store, CacheDir: p.cache}
	entries, _ := os.ReadDir(p.dir)
	for _, entry := range entries {
		info, _ := entry.Info()
		file := File{Path: entry.Name(), Kind: Regular, Stamp: StampOf(info), Wanted: entry.Name() == "wanted"}
		u.Files = append(u.Files, file)
	}
	u.Stored, _ = Packs(p.t.Context(), p.store)
	return u
}

func (p project) upload() Uploaded {
	p.t.Helper()
	uploaded, err := p.uploadOf().Run(p.t.Context())
	testenv.Must(p.t, err)
	return uploaded
}

func (p project) unpack(u Uploaded, name string) (string, error) {
	root, err := os.OpenRoot(p.t.TempDir())
	testenv.Must(p.t, err)
	defer root.Close()
	entries, err := Manifest(p.t.Context(), p.store, u.Snapshot)
	if err != nil {
		return "", err
	}
	if err := Unpack(p.t.Context(), p.store, entries, root, time.Now()); err != nil {
		return "", err
	}
	data, err := root.ReadFile(name)
	return string(data), err
}

// settle caches the files' hashes, as an upload does once they have been left alone for racyWindow.
func (p project) settle() {
	u := p.uploadOf()
	put := func(ctx context.Context, name string, pack []byte) error {
		return Put(ctx, p.store, map[string][]byte{name: pack})
	}
	s := u.newSnapshotter(put, math.MaxInt64)
	s.hashes.settled = math.MaxInt64
	_, err := s.run(p.t.Context())
	testenv.Must(p.t, err)
	s.remember()
}

func TestLargeFileIsSentAgainOnlyWhereItChanged(t *testing.T) {
	data := make([]byte, 2*ChunkSize+100)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	p := newProject(t, map[string]string{"large": string(data)})
	p.upload()
	data[len(data)-1]++
	testenv.Write(t, p.dir, map[string]string{"large": string(data)})
	second := p.upload()
	if got, err := p.unpack(second, "large"); err != nil || got != string(data) || second.Sent > 2000 {
		t.Errorf("sent %d bytes, and unpacked %d: %v", second.Sent, len(got), err)
	}
	if again := p.upload(); again.Sent != 0 || again.Snapshot.ID != second.Snapshot.ID {
		t.Errorf("an unchanged project gives %+v", again)
	}
}

func TestDraftHoldsOnlyWhileTheStoreHasWhatItTrusts(t *testing.T) {
	p := newProject(t, map[string]string{"kept": "same", "edited": "old"})
	first := p.upload()
	testenv.Write(t, p.dir, map[string]string{"edited": "new"})
	u := p.uploadOf()
	draft := u.Draft(t.Context())
	if !draft.Holds(u.Stored) {
		t.Fatal("it does not hold after a small edit")
	}
	testenv.Must(t, Put(t.Context(), p.store, draft.Packs))
	for name, want := range map[string]string{"kept": "same", "edited": "new"} {
		if got, err := p.unpack(draft.Uploaded, name); got != want {
			t.Errorf("%s is %q: %v", name, got, err)
		}
	}
	for _, pack := range first.Snapshot.Packs {
		u.Stored[pack]--
	}
	if draft.Holds(u.Stored) {
		t.Error("it holds though the packs were cut short")
	}
	testenv.Write(t, p.dir, map[string]string{"edited": string(make([]byte, draftRoom+1))})
	if p.uploadOf().Draft(t.Context()) != nil {
		t.Error("there is a draft of a large edit")
	}
}

func TestIDDependsOnContentAlone(t *testing.T) {
	p := newProject(t, map[string]string{"a": "1", "b": "old"})
	old := p.upload()
	testenv.Write(t, p.dir, map[string]string{"b": "new"})
	fresh := newProject(t, map[string]string{"a": "1", "b": "new"}).upload()
	// The literal pins the format: the same project must keep its id in every release.
	const pinned = "d83dc5ff48df3e5f409d1df66cc743d32a4b1814"
	if id := p.upload().Snapshot.ID; id != fresh.Snapshot.ID || id == old.Snapshot.ID || id != pinned {
		t.Errorf("the ids are %s, %s and %s", old.Snapshot.ID, id, fresh.Snapshot.ID)
	}
}

func TestEditThatKeepsSizeAndTimeIsSeen(t *testing.T) {
	p := newProject(t, map[string]string{"a": "old"})
	past := time.Now().Add(-time.Hour)
	file := filepath.Join(p.dir, "a")
	testenv.Must(t, os.Chtimes(file, past, past))
	p.settle()
	cached := p.uploadOf().Files[0].Stamp
	if known := OpenHashes(p.cache, p.dir, "contents").known["a"]; known.Stamp != cached {
		t.Fatalf("the cache has %+v", known)
	}

	// The edit is repeated until the filesystem's clock has ticked, which racyWindow otherwise makes sure of.
	backoff.Until(t.Context(), time.Minute, func() bool {
		testenv.Write(t, p.dir, map[string]string{"a": "new"})
		testenv.Must(t, os.Chtimes(file, past, past))
		return p.uploadOf().Files[0].Stamp.Changed != cached.Changed
	})
	if got, err := p.unpack(p.upload(), "a"); got != "new" {
		t.Errorf("unpacked %q, %v", got, err)
	}
}

func TestDamagedPacksAreNoticedAndSentAgain(t *testing.T) {
	for name, damage := range map[string]func(path string, data []byte) error{
		"purged":    func(path string, _ []byte) error { return os.Remove(path) },
		"truncated": func(path string, _ []byte) error { return os.Truncate(path, 3) },
		"flipped": func(path string, data []byte) error {
			data[len(data)/2]++
			return os.WriteFile(path, data, 0o600)
		},
	} {
		// The content, the pages and the root each have a pack.
		for i := range 3 {
			p := newProject(t, map[string]string{"a": "content"})
			first := p.upload()
			path := p.store.Path(packKey(first.Snapshot.Packs[i]))
			data, _ := os.ReadFile(path)
			testenv.Must(t, damage(path, data))
			if _, err := p.unpack(first, "a"); !problem.Has(err, problem.SnapshotMissing) {
				t.Errorf("a %s pack gives %v", name, err)
			}
			if got, err := p.unpack(p.upload(), "a"); got != "content" {
				t.Errorf("after a %s pack, the next snapshot has %q, %v", name, got, err)
			}
		}
	}
}

func TestPrivateKeysStayBehind(t *testing.T) {
	const key = "-----BEGIN OPENSSH " + "PRIVATE KEY-----\nxyz"
	uploaded := newProject(t, map[string]string{
		"deploy": key, "wanted": key, "cert.pem": "-----BEGIN CERTIFICATE-----", "test.py": `KEY = """` + key,
		"combined.pem": "-----BEGIN CERTIFICATE-----\n" + strings.Repeat("AAAA\n", 1000) + key,
		"sa.json":      `{"type": "service_account", "private_key": "` + key,
	}).upload()
	if got := fmt.Sprint(uploaded.PrivateKeys, uploaded.Snapshot.Files); got != "[combined.pem deploy sa.json] 3" {
		t.Error(got)
	}
}

func TestManifestCannotWriteOutside(t *testing.T) {
	outside := t.TempDir()
	for _, entries := range [][]Entry{
		{{Path: "../escaped", Kind: Regular}},
		{{Path: "link", Kind: Link, Link: "../"}, {Path: "link/escaped", Kind: Regular}},
	} {
		inside, _ := os.MkdirTemp(outside, "")
		root, err := os.OpenRoot(inside)
		testenv.Must(t, err)
		defer root.Close()
		err = Unpack(t.Context(), dir.Store(outside), entries, root, time.Now())
		if _, statErr := os.Lstat(filepath.Join(outside, "escaped")); err == nil || statErr == nil {
			t.Errorf("%v gives %v", entries, err)
		}
	}
}

func TestOneBadReadCostsNoOtherRunItsPack(t *testing.T) {
	p := newProject(t, map[string]string{"a": "content"})
	first := p.upload()
	path := p.store.Path(packKey(first.Snapshot.Packs[0]))
	data, _ := os.ReadFile(path)
	testenv.Must(t, os.Truncate(path, 3))
	if _, err := p.unpack(first, "a"); !problem.Has(err, problem.SnapshotMissing) {
		t.Fatal(err)
	}
	// This opens the file that is there, and fails if the reader has deleted it.
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	testenv.Must(t, err)
	_, err = file.Write(data)
	testenv.Must(t, err)
	testenv.Must(t, file.Close())
	if got, err := p.unpack(first, "a"); got != "content" {
		t.Errorf("another reader gets %q, %v", got, err)
	}
	if packs, err := Packs(t.Context(), p.store); err != nil || len(packs) != len(first.Snapshot.Packs) {
		t.Errorf("the packs are %v, %v", packs, err)
	}
}

func TestASettledFileIsNotReadAgain(t *testing.T) {
	p := newProject(t, map[string]string{"a": "content"})
	p.settle()
	u := p.uploadOf()
	var done atomic.Int64
	u.Progress = func(bytes int64) { done.Add(bytes) }
	testenv.Must(t, os.Remove(filepath.Join(p.dir, "a"))) // Reading it would now fail.

	uploaded, err := u.Run(t.Context())
	if err != nil || uploaded.Sent != 0 || done.Load() != 7 {
		t.Errorf("it sends %d bytes and counts %d: %v", uploaded.Sent, done.Load(), err)
	}
}

func TestAFileThatHasJustChangedIsNotCached(t *testing.T) {
	p := newProject(t, map[string]string{"a": "content"})
	file := p.uploadOf().Files[0]
	for settled, want := range map[int64]int{file.Stamp.Changed: 0, math.MaxInt64: 1} {
		cache := t.TempDir()
		h := OpenHashes(cache, p.dir, "test")
		h.settled = settled
		hashes, err := h.Of(t.Context(), filepath.Join(p.dir, "a"), file)
		if err != nil || len(hashes) != 1 || hashes[0] != Hash([]byte("content")) {
			t.Errorf("the hashes are %v, %v", hashes, err)
		}
		h.Save()
		if got := len(OpenHashes(cache, p.dir, "test").known); got != want {
			t.Errorf("%d files are cached, want %d", got, want)
		}
	}
}

func TestACopyOfASnapshotReadsAsTheFilesDo(t *testing.T) {
	p := newProject(t, map[string]string{"a": "content"})
	snapshot := p.upload().Snapshot
	copied := &mem.Store{}
	testenv.Must(t, Copy(t.Context(), copied, nil, p.store, snapshot))

	entries, err := Manifest(t.Context(), copied, snapshot)
	testenv.Must(t, err)
	if data, err := ReadFile(t.Context(), copied, entries[0]); string(data) != "content" {
		t.Errorf("the file has %q, %v", data, err)
	}
	if got, want := HashFile(filepath.Join(p.dir, "a")), entries[0].ContentHash(); got != want {
		t.Errorf("the file's hash is %q, and the manifest says %q", got, want)
	}

	err = Copy(t.Context(), copied, nil, &mem.Store{}, snapshot)
	if !problem.Has(err, problem.SnapshotMissing) {
		t.Errorf("a copy from a purged store gives %v", err)
	}
}

func TestADraftIsRememberedForTheNextSnapshot(t *testing.T) {
	p := newProject(t, map[string]string{"kept": strings.Repeat("kept ", 100), "edited": "old"})
	draft := p.uploadOf().Draft(t.Context())
	testenv.Must(t, Put(t.Context(), p.store, draft.Packs))
	draft.Remember(nil)

	testenv.Write(t, p.dir, map[string]string{"edited": "new"})
	entries, err := Manifest(t.Context(), p.store, p.upload().Snapshot)
	testenv.Must(t, err)
	if kept := entries[1]; draft.Packs[kept.Chunks[0].Pack] == nil {
		t.Errorf("%s was packed again", kept.Path)
	}
}

// A fullStore takes no value.
type fullStore struct{ store.Store }

func (fullStore) Put(context.Context, string, *io.SectionReader) error { return syscall.ENOSPC }

func TestPacksThatDidNotArriveAreSentTheNextTime(t *testing.T) {
	p := newProject(t, map[string]string{"a": "content"})
	u := p.uploadOf()
	u.Store = fullStore{}
	if _, err := u.Run(t.Context()); !errors.Is(err, syscall.ENOSPC) {
		t.Errorf("a full store gives %v", err)
	}
	if got, err := p.unpack(p.upload(), "a"); got != "content" {
		t.Errorf("the next snapshot has %q, %v", got, err)
	}
}
