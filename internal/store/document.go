package store

import (
	"bytes"
	"context"
	"encoding/json"
	"slices"
	"strconv"

	"github.com/sortie/sortie/internal/lib/problem"
)

// Version is the newest format that this build reads and writes.
const Version = 2

// A Versioned document says which format it belongs to. Any other is as format 1 had it, and keeps
// that number, so that the runner of a job that was queued before an upgrade can still read it.
type Versioned interface {
	FormatVersion() int
}

// opening returns how the document of v starts.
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
	if len(body) <= len("{}") {
		return []byte(opening(v) + "}\n"), nil
	}
	return slices.Concat([]byte(opening(v)+","), body[len("{"):], []byte("\n")), nil
}

// Decode reads a document that Encode wrote, and refuses a newer version by name.
func Decode(name string, data []byte, v any) error {
	// A document that starts as expected is spared a second reading, which is slow for a large one.
	if !bytes.HasPrefix(data, []byte(opening(v)+",")) {
		if err := checkVersion(name, data); err != nil {
			return err
		}
	}
	if err := json.Unmarshal(data, v); err != nil {
		return damaged(name, err)
	}
	return nil
}

func checkVersion(name string, data []byte) error {
	var head struct{ Version int }
	if err := json.Unmarshal(data, &head); err != nil {
		return damaged(name, err)
	}
	if head.Version > Version {
		const newer = "%s has format version %d, and this sortie reads up to version %d"
		return problem.Errorf(problem.NewerFormat, newer, name, head.Version, Version).WithFix("upgrade sortie")
	}
	return nil
}

func damaged(name string, err error) error {
	return problem.Errorf(problem.DamagedFile, "%s is damaged: %w", name, err).
		WithFix("restore it from a backup, or remove its run with `sortie rm --force`")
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
