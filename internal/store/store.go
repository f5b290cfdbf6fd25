// Package store defines where runs and snapshots are kept.
package store

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"strings"
	"time"
)

// A Store holds bytes under slash-separated keys. A key has one writer, unless
// Create decides who. Every implementation passes storetest.Run.
type Store interface {
	// Get reads a value from offset off; at or past its end, nothing.
	// A missing key is fs.ErrNotExist.
	Get(ctx context.Context, key string, off int64) (io.ReadCloser, error)
	// Put replaces a value atomically. If body fails, the old value stays.
	Put(ctx context.Context, key string, body *io.SectionReader) error
	// Create stores a value only if the key is free; otherwise it returns
	// fs.ErrExist. It is sortie's only lock.
	Create(ctx context.Context, key string, data []byte) error
	// List yields what lies directly in dir, in order of name. A missing dir is empty.
	List(ctx context.Context, dir string) iter.Seq2[Entry, error]
	// Delete removes a key and everything below it. It may be repeated.
	Delete(ctx context.Context, key string) error
}

// An Entry is a value or a folder in a listing.
type Entry struct {
	Name     string
	IsDir    bool
	Size     int64
	Modified time.Time
}

// An Appender can grow a value in place.
type Appender interface {
	// Append writes data at off, which is at most the value's length.
	// Naming the offset makes it safe to repeat.
	Append(ctx context.Context, key string, off int64, data []byte) error
}

// A Bucket has no folders of its own, and its values cannot grow. Each call to it is far, and billed.
type Bucket interface {
	Store
	// Walk yields every value below dir, in order, by its key from there. It starts at the key from.
	Walk(ctx context.Context, dir, from string) iter.Seq2[Entry, error]
}

// CheckKey refuses a key that could lead out of a store.
func CheckKey(key string) error {
	for part := range strings.SplitSeq(key, "/") {
		if part == "" || part == "." || part == ".." {
			return fmt.Errorf("store key %q: %w", key, fs.ErrInvalid)
		}
	}
	return nil
}

// Exists reports whether a key has a value.
func Exists(ctx context.Context, s Store, key string) (bool, error) {
	r, err := s.Get(ctx, key, 1<<40) // The offset is past its end, so that nothing travels.
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	if err != nil {
		return false, err
	}
	return true, r.Close()
}

// Bytes makes a body for Put.
func Bytes(data []byte) *io.SectionReader {
	return io.NewSectionReader(bytes.NewReader(data), 0, int64(len(data)))
}

// Read returns a whole value.
func Read(ctx context.Context, s Store, key string) ([]byte, error) {
	r, err := s.Get(ctx, key, 0)
	if err != nil {
		return nil, err
	}
	defer r.Close()
	return io.ReadAll(r)
}

// Entries returns a whole listing.
func Entries(ctx context.Context, s Store, dir string) ([]Entry, error) {
	var entries []Entry
	for entry, err := range s.List(ctx, dir) {
		if err != nil {
			return nil, err
		}
		entries = append(entries, entry)
	}
	return entries, nil
}
