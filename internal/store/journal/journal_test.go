package journal

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sortie/sortie/internal/store"
	"github.com/sortie/sortie/internal/store/dir"
	"github.com/sortie/sortie/internal/store/mem"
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
		err := s.Store.Append(ctx, key, off, data[:len(data)/2])
		return errors.Join(err, errors.New("disk full"))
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
	}{
		{log: "a\nb\nc\n", n: 2, want: "b\nc\n"},
		{log: "a\nb\nc", n: 1, want: "c"},
		{log: "a\nb\n", n: 5, want: "a\nb\n"},
		{log: "a\n", n: 0, want: ""},
		{log: "", n: 3, want: ""},
		{log: "\n\n\n", n: 2, want: "\n\n"},
		{log: "a\n" + long, n: 1, want: long},
	} {
		s := dir.Store(testenv.Dir(t, map[string]string{"log": c.log}))
		if off, _, err := TailOffset(t.Context(), s, "log", int64(len(c.log)), c.n); err != nil || c.log[off:] != c.want {
			t.Errorf("the last %d of %.20q start at %d, %v", c.n, c.log, off, err)
		}
	}
}

func TestAChattyWriterCostsABucketFewSegments(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &mem.Store{}
		w, err := NewWriter(s, "logs/a", t.TempDir())
		testenv.Must(t, err)
		for range 100 {
			_, err := w.Write([]byte("line\n"))
			testenv.Must(t, err)
			time.Sleep(10 * time.Millisecond)
		}
		time.Sleep(time.Second)
		defer w.Close()

		if got := Tail(t.Context(), s, "logs/a", 1000); got != strings.Repeat("line\n", 100) {
			t.Errorf("a second after the last line, the journal has %d bytes of 500", len(got))
		}
		if stored, err := store.Entries(t.Context(), s, "logs/a"); err != nil || len(stored) > 3 {
			t.Errorf("a second of lines takes %d segments: %v", len(stored), err)
		}
	})
}
