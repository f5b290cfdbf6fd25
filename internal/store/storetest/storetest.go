// Package storetest is the conformance suite that every store.Store passes.
package storetest

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/sortie/sortie/internal/store"
	"github.com/sortie/sortie/test/testenv"
)

// Run runs the suite, on a fresh store for each test.
func Run(t *testing.T, open func(*testing.T) store.Store) {
	for name, test := range map[string]func(*testing.T, store.Store){
		"get by offset":   getByOffset,
		"awkward keys":    awkwardKeys,
		"failed put":      failedPut,
		"one claim wins":  oneClaimWins,
		"list and delete": listAndDelete,
		"cancelled":       cancelled,
	} {
		t.Run(name, func(t *testing.T) { test(t, open(t)) })
	}
}

func put(t *testing.T, s store.Store, key, value string) {
	t.Helper()
	testenv.Must(t, s.Put(t.Context(), key, store.Bytes([]byte(value))))
}

func holds(t *testing.T, s store.Store, key string, off int64, want string) {
	t.Helper()
	r, err := s.Get(t.Context(), key, off)
	testenv.Must(t, err)
	defer r.Close()
	if got, err := io.ReadAll(r); err != nil || string(got) != want {
		t.Fatalf("%q from %d is %.40q, %v; want %.40q", key, off, got, err, want)
	}
}

func getByOffset(t *testing.T, s store.Store) {
	if _, err := s.Get(t.Context(), "a/b", 0); !errors.Is(err, fs.ErrNotExist) {
		t.Fatalf("a missing key gives %v", err)
	}
	large := strings.Repeat("0123456789", 1<<20)
	for _, value := range []string{"", large, "short"} {
		put(t, s, "a/b", value)
		for _, off := range []int{0, 3, len(value), len(value) + 9} {
			holds(t, s, "a/b", int64(off), value[min(off, len(value)):])
		}
	}
}

func awkwardKeys(t *testing.T, s store.Store) {
	for _, key := range []string{"a b/c?d=e&f#g", "100%25/é漢", "new\nline", "-rf", "..dots/x.."} {
		put(t, s, key, key)
		holds(t, s, key, 0, key)
	}
	for _, key := range []string{"", "..", "../x", "a/../../x", "/x", "a//b"} {
		if s.Put(t.Context(), key, store.Bytes(nil)) == nil || s.Delete(t.Context(), key) == nil {
			t.Errorf("the key %q is accepted", key)
		}
	}
}

func failedPut(t *testing.T, s store.Store) {
	put(t, s, "dir/key", "old")
	if s.Put(t.Context(), "dir/key", io.NewSectionReader(strings.NewReader("short"), 0, 100)) == nil {
		t.Error("a body that ends early is accepted")
	}
	holds(t, s, "dir/key", 0, "old")
	lists(t, s, "dir", "key:3")
}

func oneClaimWins(t *testing.T, s store.Store) {
	errs := make([]error, 20)
	var all sync.WaitGroup
	for i := range errs {
		all.Go(func() { errs[i] = s.Create(t.Context(), "claims/one", []byte(strconv.Itoa(i))) })
	}
	all.Wait()
	winner := slices.Index(errs, nil)
	for i, err := range errs {
		if i != winner && !errors.Is(err, fs.ErrExist) {
			t.Errorf("a later claim gives %v", err)
		}
	}
	holds(t, s, "claims/one", 0, strconv.Itoa(winner))
}

func lists(t *testing.T, s store.Store, dir, want string) {
	t.Helper()
	entries, err := store.Entries(t.Context(), s, dir)
	testenv.Must(t, err)
	var got []string
	for _, e := range entries {
		if e.IsDir {
			got = append(got, e.Name+"/")
		} else {
			got = append(got, fmt.Sprint(e.Name, ":", e.Size))
		}
	}
	if strings.Join(got, " ") != want {
		t.Fatalf("%s lists %q, want %q", dir, got, want)
	}
}

func listAndDelete(t *testing.T, s store.Store) {
	lists(t, s, "d", "")
	for _, key := range []string{"d/c", "d/a", "d/b/deep/er", "d/bb", "dd/x"} {
		put(t, s, key, "12")
	}
	lists(t, s, "d", "a:2 b/ bb:2 c:2")
	for range s.List(t.Context(), "d") {
		break // A store that yields after this panics.
	}
	for _, key := range []string{"d/b", "d/b", "d/a", "never/there"} {
		testenv.Must(t, s.Delete(t.Context(), key))
	}
	lists(t, s, "d", "bb:2 c:2")
}

func cancelled(t *testing.T, s store.Store) {
	put(t, s, "d/key", "old")
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := store.Entries(ctx, s, "d"); !errors.Is(err, context.Canceled) {
		t.Errorf("a cancelled listing gives %v, and could pass for a complete one", err)
	}
}
