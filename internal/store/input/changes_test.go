package input

import (
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"testing/iotest"

	"github.com/sortie/sortie/internal/store"
	"github.com/sortie/sortie/internal/store/dir"
	"github.com/sortie/sortie/internal/store/snapshot"
	"github.com/sortie/sortie/test/testenv"
)

// A splicingCache is a far cache with no link to it. beforeSplice may be nil.
type splicingCache struct {
	dir.Store
	DirSplicer
	beforeSplice func(Recipe)
}

func (c splicingCache) Splice(ctx context.Context, r Recipe) error {
	if c.beforeSplice != nil {
		c.beforeSplice(r)
	}
	return c.DirSplicer.Splice(ctx, r)
}

func newSplicingCache(t *testing.T) splicingCache {
	s := dir.Store(t.TempDir())
	return splicingCache{Store: s, DirSplicer: DirSplicer{Cache: s}}
}

func noise(seed byte, size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(data)
	return data
}

// deliver sends a file with this content, checks what a job would get, and returns the bytes that travelled.
func deliver(t *testing.T, c splicingCache, content []byte) int64 {
	t.Helper()
	path := filepath.Join(t.TempDir(), "tokens.bin")
	testenv.Must(t, os.WriteFile(path, content, 0o600))
	tree, sent := send(t, path, c)

	into := t.TempDir()
	testenv.Must(t, Assemble(t.Context(), c.Store, tree, into))
	got, err := os.ReadFile(filepath.Join(into, "tokens.bin"))
	testenv.Must(t, err)
	if !bytes.Equal(got, content) {
		t.Fatal("the job would get other content")
	}
	return sent
}

func TestOnlyTheChangesToALargeFileTravel(t *testing.T) {
	const size = 12 << 20
	c := newSplicingCache(t)
	content := noise(0, size)
	testenv.Equal(t, "sent at first", deliver(t, c, content), int64(size))

	for _, change := range []struct {
		name       string
		from, to   int
		replacedBy []byte
	}{
		{"overwritten", 5 << 20, 5<<20 + 1000, noise(1, 1000)},
		{"inserted at the start", 0, 0, noise(2, 1001)},
		{"deleted", 3 << 20, 3<<20 + 1001, nil},
		{"appended", size, size, noise(3, 77)},
	} {
		content = slices.Replace(content, change.from, change.to, change.replacedBy...)
		if sent := deliver(t, c, content); sent == 0 || sent > 1<<20 {
			t.Errorf("%s: %d bytes travelled", change.name, sent)
		}
	}

	blobs, err := store.Entries(t.Context(), c.Store, BlobDir)
	testenv.Must(t, err)
	testenv.Equal(t, "the blobs of five versions", len(blobs), 5)
}

func TestAFileIsSentWholeIfItsEarlierVersionFailsIt(t *testing.T) {
	const size = 9 << 20
	for name, spoil := range map[string]func(earlier string) error{
		"deleted": os.Remove,
		"written over": func(earlier string) error {
			testenv.Must(t, os.Chmod(earlier, 0o600))
			return os.WriteFile(earlier, noise(9, size), 0o600)
		},
	} {
		c := newSplicingCache(t)
		content := noise(0, size)
		deliver(t, c, content)

		c.beforeSplice = func(r Recipe) { testenv.Must(t, spoil(c.Path(blobKey(r.Earlier)))) }
		content[100]++
		if sent := deliver(t, c, content); sent <= size {
			t.Errorf("%s: %d bytes travelled", name, sent)
		}
	}
}

func TestTheBytesThatAreWrittenAreTheOnesChecked(t *testing.T) {
	content := noise(0, 3<<20)
	e := Entry{Size: int64(len(content)), Chunks: []string{snapshot.Hash(content)}}
	path := filepath.Join(t.TempDir(), "blob")
	testenv.Must(t, writeChecked(path, bytes.NewReader(content), e))

	for name, c := range map[string]struct {
		content io.Reader
		want    error
	}{
		"other bytes":   {bytes.NewReader(noise(1, len(content))), errChanged},
		"too few":       {bytes.NewReader(content[:100]), errChanged},
		"a failed read": {io.MultiReader(bytes.NewReader(content), iotest.ErrReader(fs.ErrPermission)), fs.ErrPermission},
	} {
		if err := writeChecked(filepath.Join(t.TempDir(), "blob"), c.content, e); !errors.Is(err, c.want) {
			t.Errorf("%s: it gives %v", name, err)
		}
	}
}
