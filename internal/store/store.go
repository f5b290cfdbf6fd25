// Package store defines where runs and snapshots are kept.
package store

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sortie/sortie/internal/lib/problem"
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
	if slices.ContainsFunc(strings.Split(key, "/"), func(part string) bool { return part == "" || part == "." || part == ".." }) {
		return fmt.Errorf("store key %q: %w", key, fs.ErrInvalid)
	}
	return nil
}

// Exists reports whether a key has a value.
func Exists(ctx context.Context, s Store, key string) (bool, error) {
	r, err := s.Get(ctx, key, 1<<40) // past its end, so that nothing travels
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

// Version is the newest format that this build reads and writes.
const Version = 2

// A Versioned document says which format it belongs to. Any other is as format 1 had it, and keeps
// that number, so that the runner of a job that was queued before an upgrade can still read it.
type Versioned interface {
	FormatVersion() int
}

func opening(v any) string {
	version := 1
	if versioned, ok := v.(Versioned); ok {
		version = versioned.FormatVersion()
	}
	return `{"version":` + strconv.Itoa(version)
}

// Encode returns the struct v as a JSON document that starts with its format's version.
func Encode(v any) ([]byte, error) {
	body, err := json.Marshal(v)
	if err != nil {
		return nil, err
	}
	if len(body) > len("{}") {
		body[0] = ','
	} else {
		body = []byte("}")
	}
	return slices.Concat([]byte(opening(v)), body, []byte("\n")), nil
}

// Decode reads a document that Encode wrote, and refuses a newer version by name.
func Decode(name string, data []byte, v any) error {
	var head struct{ Version int }
	var err error
	if !bytes.HasPrefix(data, []byte(opening(v)+",")) { // which spares a large document a second reading
		err = json.Unmarshal(data, &head)
	}
	if err == nil && head.Version > Version {
		return problem.Errorf(problem.NewerFormat, "%s has format version %d, and this sortie reads up to version %d", name, head.Version, Version).
			WithFix("upgrade sortie")
	}
	if err == nil {
		err = json.Unmarshal(data, v)
	}
	if err != nil {
		return problem.Errorf(problem.DamagedFile, "%s is damaged: %v", name, err).WithFix("restore it from a backup, or remove its run with `sortie rm --force`")
	}
	return nil
}

// GetJSON reads a document.
func GetJSON(ctx context.Context, s Store, key string, v any) error {
	data, err := Read(ctx, s, key)
	if err != nil {
		return err
	}
	return Decode(key, data, v)
}

// PutJSON replaces a document.
func PutJSON(ctx context.Context, s Store, key string, v any) error {
	data, err := Encode(v)
	if err != nil {
		return err
	}
	return s.Put(ctx, key, Bytes(data))
}

// CreateJSON claims key for a document.
func CreateJSON(ctx context.Context, s Store, key string, v any) error {
	data, err := Encode(v)
	if err != nil {
		return err
	}
	return s.Create(ctx, key, data)
}
