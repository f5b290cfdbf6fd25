// Package gcs is the store that is a folder of a Cloud Storage bucket.
package gcs

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"io"
	"io/fs"
	"iter"
	"net/http"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/sortie/sortie/internal/cloud/google"
	"github.com/sortie/sortie/internal/cloud/google/api"
	"github.com/sortie/sortie/internal/lib/trace"
	"github.com/sortie/sortie/internal/store"
	"github.com/sortie/sortie/internal/store/objects"
)

// Scheme starts the address of a bucket.
const Scheme = "gs://"

// Split returns the bucket and the path of an address.
func Split(address string) (bucket, path string) { return objects.Split(address) }

// Store implements store.Bucket.
type Store struct {
	Bucket
	prefix string
}

// Open returns the store at an address such as gs://bucket/folder.
func Open(project *google.Project, address string) *Store {
	name, path := Split(address)
	return &Store{Bucket: Bucket{Name: name, project: project}, prefix: objects.Prefix(path)}
}

// Address returns the store's gs:// address.
func (s *Store) Address() string { return s.address(strings.TrimSuffix(s.prefix, "/")) }

// Object returns the name of the object behind a key.
func (s *Store) Object(key string) string { return s.prefix + objects.Escape(key) }

// traced checks a key, and makes a call with the name of its object. --debug logs the call.
func (s *Store) traced(operation, key string, act func(name string) error) error {
	if err := store.CheckKey(key); err != nil {
		return err
	}
	call := trace.Begin(trace.Store, operation, "root", s.Address(), "key", key)
	err := act(s.Object(key))
	if operation == "create" {
		store.EndWrite(call, err)
	} else {
		store.EndRead(call, err)
	}
	return err
}

// Get implements store.Store.
func (s *Store) Get(ctx context.Context, key string, off int64) (io.ReadCloser, error) {
	var body io.ReadCloser
	err := s.traced("get", key, func(name string) (err error) {
		body, err = s.read(ctx, name, off)
		return err
	})
	return body, err
}

// Put implements store.Store.
func (s *Store) Put(ctx context.Context, key string, body *io.SectionReader) error {
	return s.traced("put", key, func(name string) error {
		return s.explain(s.put(ctx, name, body), "write", name)
	})
}

// Create implements store.Store.
func (s *Store) Create(ctx context.Context, key string, data []byte) error {
	return s.traced("create", key, func(name string) error { return s.create(ctx, name, data) })
}

// creator is the metadata by which a claim's maker knows it, should the answer have been lost.
const creator = "sortie-creator"

func (s *Store) create(ctx context.Context, name string, data []byte) error {
	self := rand.Text()
	claim := &api.Object{Name: name, CRC32C: encodeSum(checksum(data)), Metadata: map[string]string{creator: self}}
	err := s.project.API.CreateObject(ctx, s.Name, claim, store.Bytes(data))
	if google.Code(err) != http.StatusPreconditionFailed {
		return s.explain(err, "write", name)
	}

	found, err := s.project.API.GetObject(ctx, s.Name, name)
	if err != nil && !google.IsMissing(err) {
		return s.explain(err, "write", name)
	}
	if err == nil && found.Metadata[creator] == self {
		return nil
	}
	return &fs.PathError{Op: "create", Path: s.address(name), Err: fs.ErrExist}
}

// List implements store.Store.
func (s *Store) List(ctx context.Context, dir string) iter.Seq2[store.Entry, error] {
	return func(yield func(store.Entry, error) bool) {
		var entries []store.Entry
		err := s.traced("list", dir, func(folder string) (err error) {
			entries, err = s.entriesIn(ctx, folder)
			return err
		})
		if err != nil {
			yield(store.Entry{}, err)
			return
		}

		for _, entry := range entries {
			if entry.Name != "" && !yield(entry, nil) {
				return
			}
		}
	}
}

// entriesIn returns what lies directly in a folder, in order.
func (s *Store) entriesIn(ctx context.Context, folder string) ([]store.Entry, error) {
	var entries []store.Entry
	for page, err := range s.pages(ctx, api.ObjectQuery{Prefix: folder + "/", Delimiter: "/"}) {
		if google.IsMissing(err) { // A bucket that is yet to be made is empty.
			break
		}
		if err != nil {
			return nil, s.explain(err, "list", folder)
		}
		for _, below := range page.Prefixes {
			name := strings.Trim(below[len(folder):], "/")
			entries = append(entries, store.Entry{Name: objects.Unescape(name), IsDir: true})
		}
		for _, object := range page.Items {
			entries = append(entries, entryOf(object, folder))
		}
	}

	slices.SortFunc(entries, func(a, b store.Entry) int { return cmp.Compare(a.Name, b.Name) })
	return slices.Compact(entries), nil
}

func entryOf(object api.Object, folder string) store.Entry {
	modified, _ := time.Parse(time.RFC3339, object.Updated)
	return store.Entry{Name: objects.Unescape(object.Name[len(folder)+1:]), Size: object.Size, Modified: modified}
}

// Walk implements store.Bucket.
func (s *Store) Walk(ctx context.Context, dir, from string) iter.Seq2[store.Entry, error] {
	return func(yield func(store.Entry, error) bool) {
		err := s.traced("walk", dir, func(folder string) error {
			for object, err := range s.objects(ctx, folder+"/", objects.Escape(from)) {
				if err != nil {
					return err
				}
				if !yield(entryOf(object, folder), nil) {
					break
				}
			}
			return nil
		})
		if err != nil && !google.IsMissing(err) {
			yield(store.Entry{}, err)
		}
	}
}

// Delete implements store.Store.
func (s *Store) Delete(ctx context.Context, key string) error {
	return s.traced("delete", key, func(name string) error { return s.removeTree(ctx, name) })
}

// removeTree deletes an object, and all whose names continue it as a folder's.
func (s *Store) removeTree(ctx context.Context, name string) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(objects.Parallel)
	group.Go(func() error { return s.remove(ctx, name) })

	var listErr error
	for object, err := range s.objects(ctx, name+"/", "") {
		if err != nil {
			listErr = err
			break
		}
		group.Go(func() error { return s.remove(ctx, object.Name) })
	}

	// A deletion that fails cuts the listing off, so its error comes first.
	if err := group.Wait(); err != nil {
		return err
	}
	if google.IsMissing(listErr) {
		return nil
	}
	return listErr
}

// CopyFrom implements store.Copier.
func (s *Store) CopyFrom(ctx context.Context, key string, src store.Store, srcKey string) error {
	from, ok := src.(Vault)
	if !ok || from.project != s.project {
		return errors.ErrUnsupported
	}
	if err := store.CheckKey(srcKey); err != nil {
		return err
	}

	source := from.Object(srcKey)
	return s.traced("copy", key, func(name string) error {
		token := ""
		for {
			progress, err := s.project.API.RewriteObject(ctx, from.Name, source, s.Name, name, token)
			if err != nil || progress.Done {
				return s.explain(err, "copy", source)
			}
			token = progress.RewriteToken
		}
	})
}
