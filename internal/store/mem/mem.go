// Package mem is a store in memory, for tests. It behaves as a bucket does.
package mem

import (
	"bytes"
	"context"
	"io"
	"io/fs"
	"iter"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/sortie/sortie/internal/store"
)

// Store implements store.Bucket. The zero value is empty and ready.
type Store struct {
	mu     sync.Mutex
	values map[string]value
}

type value struct {
	data     []byte
	modified time.Time
}

func check(ctx context.Context, key string) error {
	if err := store.CheckKey(key); err != nil {
		return err
	}
	return ctx.Err()
}

// Get implements store.Store.
func (s *Store) Get(ctx context.Context, key string, off int64) (io.ReadCloser, error) {
	if err := check(ctx, key); err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	found, ok := s.values[key]
	if !ok {
		return nil, &fs.PathError{Op: "get", Path: key, Err: fs.ErrNotExist}
	}
	rest := found.data[min(off, int64(len(found.data))):]
	return io.NopCloser(bytes.NewReader(rest)), nil
}

// Put implements store.Store.
func (s *Store) Put(ctx context.Context, key string, body *io.SectionReader) error {
	if err := check(ctx, key); err != nil {
		return err
	}
	data := make([]byte, body.Size())
	if _, err := io.ReadFull(io.NewSectionReader(body, 0, body.Size()), data); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.set(key, data)
	return nil
}

// Create implements store.Store.
func (s *Store) Create(ctx context.Context, key string, data []byte) error {
	if err := check(ctx, key); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if _, taken := s.values[key]; taken {
		return &fs.PathError{Op: "create", Path: key, Err: fs.ErrExist}
	}
	s.set(key, bytes.Clone(data))
	return nil
}

func (s *Store) set(key string, data []byte) {
	if s.values == nil {
		s.values = map[string]value{}
	}
	s.values[key] = value{data: data, modified: time.Now()}
}

// List implements store.Store.
func (s *Store) List(ctx context.Context, dir string) iter.Seq2[store.Entry, error] {
	return func(yield func(store.Entry, error) bool) {
		byName := map[string]store.Entry{}
		for entry, err := range s.Walk(ctx, dir, "") {
			if err != nil {
				yield(store.Entry{}, err)
				return
			}
			if folder, _, isBelow := strings.Cut(entry.Name, "/"); isBelow {
				entry = store.Entry{Name: folder, IsDir: true}
			}
			byName[entry.Name] = entry
		}
		for _, name := range slices.Sorted(maps.Keys(byName)) {
			if !yield(byName[name], nil) {
				return
			}
		}
	}
}

// Walk implements store.Bucket.
func (s *Store) Walk(ctx context.Context, dir, from string) iter.Seq2[store.Entry, error] {
	return func(yield func(store.Entry, error) bool) {
		if err := check(ctx, dir); err != nil {
			yield(store.Entry{}, err)
			return
		}
		for _, entry := range s.below(dir) {
			if entry.Name >= from && !yield(entry, nil) {
				return
			}
		}
	}
}

// below lists the values in a folder and its subfolders, in order.
func (s *Store) below(dir string) []store.Entry {
	s.mu.Lock()
	defer s.mu.Unlock()
	var entries []store.Entry
	for key, found := range s.values {
		if name, isBelow := strings.CutPrefix(key, dir+"/"); isBelow {
			entries = append(entries, store.Entry{Name: name, Size: int64(len(found.data)), Modified: found.modified})
		}
	}
	slices.SortFunc(entries, func(a, b store.Entry) int { return strings.Compare(a.Name, b.Name) })
	return entries
}

// Delete implements store.Store.
func (s *Store) Delete(ctx context.Context, key string) error {
	if err := check(ctx, key); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	maps.DeleteFunc(s.values, func(stored string, _ value) bool {
		return stored == key || strings.HasPrefix(stored, key+"/")
	})
	return nil
}
