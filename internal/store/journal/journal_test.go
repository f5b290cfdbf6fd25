package journal

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/sortie/sortie/internal/store"
	"github.com/sortie/sortie/internal/store/dir"
	"github.com/sortie/sortie/test/testenv"
)

// stalled is a store that first blocks, and then fails until it is mended.
type stalled struct {
	dir.Store
	unblock chan struct{}
	mended  atomic.Bool
}

func (s *stalled) Append(ctx context.Context, key string, off int64, data []byte) error {
	<-s.unblock
	if !s.mended.Load() {
		return errors.Join(s.Store.Append(ctx, key, off, data[:len(data)/2]), errors.New("disk full"))
	}
	return s.Store.Append(ctx, key, off, data)
}

func TestStalledStoreNeitherBlocksNorLoses(t *testing.T) {
	s := &stalled{Store: dir.Store(t.TempDir()), unblock: make(chan struct{})}
	w, err := NewWriter(s, "log", t.TempDir())
	testenv.Must(t, err)
	var want strings.Builder
	write := func() {
		for i := range 300 {
			line := strings.Repeat(string(rune('a'+i%26)), 10_000)
			want.WriteString(line)
			_, err := w.Write([]byte(line))
			testenv.Must(t, err)
		}
	}
	write()
	close(s.unblock)
	if w.Flush() == nil {
		t.Error("a flush to a failing store succeeds")
	}
	s.mended.Store(true)
	testenv.Must(t, w.Flush())
	write()
	testenv.Must(t, w.Close())
	if got, _ := store.Read(t.Context(), s, "log"); string(got) != want.String() {
		t.Errorf("the journal has %d bytes of %d, or other ones", len(got), want.Len())
	}
}

func TestTailOffset(t *testing.T) {
	long := strings.Repeat("x", 200_000) + "\n"
	for _, c := range []struct {
		log  string
		n    int
		want string
	}{{"a\nb\nc\n", 2, "b\nc\n"}, {"a\nb\nc", 1, "c"}, {"a\nb\n", 5, "a\nb\n"}, {"a\n", 0, ""}, {"", 3, ""}, {"\n\n\n", 2, "\n\n"}, {"a\n" + long, 1, long}} {
		s := dir.Store(testenv.Dir(t, map[string]string{"log": c.log}))
		if off, _, err := TailOffset(t.Context(), s, "log", int64(len(c.log)), c.n); err != nil || c.log[off:] != c.want {
			t.Errorf("the last %d of %.20q start at %d, %v", c.n, c.log, off, err)
		}
	}
}
