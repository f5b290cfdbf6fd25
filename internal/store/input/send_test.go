package input

import (
	"context"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/store"
	"github.com/sortie/sortie/internal/store/dir"
	"github.com/sortie/sortie/internal/store/mem"
	"github.com/sortie/sortie/internal/store/snapshot"
	"github.com/sortie/sortie/test/testenv"
)

func TestALongUploadShowsLife(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &mem.Store{}
		stop := showLife(t.Context(), s)
		time.Sleep(150 * time.Second)
		stop()
		time.Sleep(time.Hour)
		entries, err := store.Entries(t.Context(), s, BlobDir)
		if err != nil || len(entries) != 1 || entries[0].Name != Sending {
			t.Fatalf("the blobs are %v, %v", entries, err)
		}
		if age := time.Since(entries[0].Modified); age != time.Hour+30*time.Second {
			t.Errorf("an hour after the upload, the last sign of it is %s old", age)
		}
	})
}

// send lists and sends what is at path, and returns the tree's id and the bytes that travelled.
func send(t *testing.T, path string, to store.Store) (tree string, sent int64) {
	t.Helper()
	source, err := List(path)
	testenv.Must(t, err)
	var done atomic.Int64
	tree, sent, err = source.Send(t.Context(), to, t.TempDir(), func(n int64) { done.Add(n) })
	testenv.Must(t, err)
	if done.Load() != source.Bytes {
		t.Errorf("progress has counted %d of %d bytes", done.Load(), source.Bytes)
	}
	return tree, sent
}

func TestEqualContentTravelsOnce(t *testing.T) {
	s := &mem.Store{}
	data := testenv.Dir(t, map[string]string{"a": "same", "deep/b": "same", "empty": ""})
	first, sent := send(t, data, s)
	if sent != 4 {
		t.Errorf("two equal files cost %d bytes", sent)
	}
	if again, sent := send(t, data, s); again != first || sent != 0 {
		t.Errorf("sent again, tree %s is %s and costs %d bytes", first, again, sent)
	}
	if _, sent := send(t, filepath.Join(data, "a"), s); sent != 0 {
		t.Errorf("one of the files alone costs %d bytes", sent)
	}
}

func TestALargeFileIsJoinedAndItsChunksAreFreed(t *testing.T) {
	large := strings.Repeat("x", snapshot.ChunkSize) + "tail"
	data := testenv.Dir(t, map[string]string{"large": large, "small": "tail"})
	first := &mem.Store{}
	tree, _ := send(t, data, first)
	second := dir.Store(t.TempDir())
	testenv.Must(t, Copy(t.Context(), second, first, tree))

	folder := t.TempDir()
	testenv.Must(t, Assemble(t.Context(), second, tree, folder))
	if got, err := os.ReadFile(filepath.Join(folder, "large")); string(got) != large {
		t.Errorf("the file has %d bytes of %d, or other ones: %v", len(got), len(large), err)
	}
	sizes, err := blobs(t.Context(), second)
	testenv.Must(t, err)
	if got := slices.Sorted(maps.Values(sizes)); !slices.Equal(got, []int64{4, int64(len(large))}) {
		t.Errorf("the cache's blobs have %v bytes, and should be the two files alone", got)
	}
	if _, sent := send(t, data, second); sent != 0 {
		t.Errorf("after the join, a submit sends %d bytes", sent)
	}
}

func TestCheckFindsAnyPartThatIsGone(t *testing.T) {
	data := testenv.Dir(t, map[string]string{"large": strings.Repeat("x", snapshot.ChunkSize) + "tail", "small": "rows", "empty": ""})
	s := dir.Store(t.TempDir())
	tree, _ := send(t, data, s)
	trees := []string{tree}

	for _, state := range []string{"in chunks", "joined"} {
		testenv.Must(t, Check(t.Context(), s, trees))
		sizes, err := blobs(t.Context(), s)
		testenv.Must(t, err)
		keys := []string{ManifestDir + "/" + tree}
		for hash, size := range sizes {
			if size > 0 { // An empty file needs no blob.
				keys = append(keys, blobKey(hash))
			}
		}

		for _, key := range keys {
			aside := s.Path("aside")
			testenv.Must(t, os.Rename(s.Path(key), aside))
			if err := Check(t.Context(), s, trees); !problem.Has(err, problem.SnapshotMissing) {
				t.Errorf("%s and without %s, it gives %v", state, key, err)
			}
			testenv.Must(t, os.Rename(aside, s.Path(key)))
		}
		testenv.Must(t, Assemble(t.Context(), s, tree, t.TempDir()))
	}
}

// A fullStore takes no value.
type fullStore struct{ mem.Store }

func (*fullStore) Put(context.Context, string, *io.SectionReader) error { return syscall.ENOSPC }

func TestAFailedSendGivesTheStoresError(t *testing.T) {
	source, err := List(testenv.Dir(t, map[string]string{"a": "1", "b": "2", "c": "3"}))
	testenv.Must(t, err)
	if _, _, err := source.Send(t.Context(), &fullStore{}, t.TempDir(), func(int64) {}); !problem.IsDiskFull(err) {
		t.Errorf("it gives %v", err)
	}
}
