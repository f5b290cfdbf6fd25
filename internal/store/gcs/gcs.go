// Package gcs is the store that is a folder of a Cloud Storage bucket.
package gcs

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"io/fs"
	"iter"
	"net/http"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/api/googleapi"
	"google.golang.org/api/storage/v1"

	"github.com/sortie/sortie/internal/cloud/google"
	"github.com/sortie/sortie/internal/store"
)

// Scheme starts the address of a bucket.
const Scheme = "gs://"

// Split returns the bucket and the path of an address.
func Split(address string) (bucket, path string) {
	bucket, path, _ = strings.Cut(strings.TrimPrefix(address, Scheme), "/")
	return bucket, strings.Trim(path, "/")
}

// Store implements store.Bucket.
type Store struct {
	Bucket
	prefix string
}

// Open returns the store at an address such as gs://bucket/folder.
func Open(project *google.Project, address string) *Store {
	name, path := Split(address)
	return &Store{OpenBucket(project, name), strings.TrimPrefix(path+"/", "/")}
}

// Object returns the name of the object behind a key.
func (s *Store) Object(key string) string { return s.prefix + escape(key) }

func (s *Store) locate(key string) (string, error) { return s.Object(key), store.CheckKey(key) }

// creator is the metadata by which a claim's maker knows it, should the answer have been lost.
const creator = "sortie-creator"

// Create implements store.Store.
func (s *Store) Create(ctx context.Context, key string, data []byte) error {
	name, err := s.locate(key)
	if err != nil {
		return err
	}
	self := rand.Text()
	_, err = s.objects.Insert(s.Name, &storage.Object{Name: name, Crc32c: encodeSum(checksum(data)), Metadata: map[string]string{creator: self}}).
		IfGenerationMatch(0).Media(bytes.NewReader(data), mediaOptions(int64(len(data)))...).Context(ctx).Do()
	if google.Code(err) == http.StatusPreconditionFailed {
		var found *storage.Object
		if found, err = s.objects.Get(s.Name, name).Context(ctx).Do(); google.IsMissing(err) || err == nil && found.Metadata[creator] != self {
			return &fs.PathError{Op: "create", Path: s.address(name), Err: fs.ErrExist}
		}
	}
	return s.explain(err, "write", name)
}

// List implements store.Store.
func (s *Store) List(ctx context.Context, dir string) iter.Seq2[store.Entry, error] {
	return func(yield func(store.Entry, error) bool) {
		folder, err := s.locate(dir)
		var entries []store.Entry
		if err == nil {
			err = s.list(folder+"/").Delimiter("/").Pages(ctx, func(page *storage.Objects) error {
				for _, below := range page.Prefixes {
					entries = append(entries, store.Entry{Name: unescape(strings.Trim(below[len(folder):], "/")), IsDir: true})
				}
				for _, object := range page.Items {
					entries = append(entries, entryOf(object, folder))
				}
				return nil
			})
		}
		if err != nil && !google.IsMissing(err) { // a bucket that is yet to be made is empty
			yield(store.Entry{}, s.explain(err, "list", folder))
			return
		}
		slices.SortFunc(entries, func(a, b store.Entry) int { return cmp.Compare(a.Name, b.Name) })
		for _, entry := range slices.Compact(entries) {
			if entry.Name != "" && !yield(entry, nil) {
				return
			}
		}
	}
}

func entryOf(object *storage.Object, folder string) store.Entry {
	modified, _ := time.Parse(time.RFC3339, object.Updated)
	return store.Entry{Name: unescape(object.Name[len(folder)+1:]), Size: int64(object.Size), Modified: modified}
}

// Walk implements store.Bucket.
func (s *Store) Walk(ctx context.Context, dir, from string) iter.Seq2[store.Entry, error] {
	return func(yield func(store.Entry, error) bool) {
		folder, err := s.locate(dir)
		if err != nil {
			yield(store.Entry{}, err)
			return
		}
		for object, err := range s.Objects(ctx, folder+"/", escape(from)) {
			var entry store.Entry
			if err == nil {
				entry = entryOf(object, folder)
			} else if google.IsMissing(err) {
				return
			}
			if !yield(entry, err) {
				return
			}
		}
	}
}

// Delete implements store.Store.
func (s *Store) Delete(ctx context.Context, key string) error {
	name, err := s.locate(key)
	if err != nil {
		return err
	}
	group, groupCtx := errgroup.WithContext(ctx)
	group.SetLimit(32)
	group.Go(func() error { return s.remove(groupCtx, name) })
	for object, listErr := range s.Objects(groupCtx, name+"/", "") {
		if listErr == nil {
			group.Go(func() error { return s.remove(groupCtx, object.Name) })
		} else if !google.IsMissing(listErr) {
			err = listErr
		}
	}
	return cmp.Or(group.Wait(), err)
}

// A Bucket reads and writes objects by their own names.
type Bucket struct {
	Name    string
	project *google.Project
	service *storage.Service
	objects *storage.ObjectsService
}

// OpenBucket returns a bucket, which need not exist.
func OpenBucket(project *google.Project, name string) Bucket {
	service := google.Open(project.Client, storage.NewService)
	return Bucket{name, project, service, service.Objects}
}

// Project returns the project that the bucket is called through.
func (b Bucket) Project() *google.Project { return b.project }

func (b Bucket) address(name string) string { return Scheme + b.Name + "/" + name }

func (b Bucket) explain(err error, verb, name string) error {
	return b.project.Explain(err, fmt.Sprintf("%s %s", verb, b.address(name)))
}

func (b Bucket) list(prefix string) *storage.ObjectsListCall {
	return b.objects.List(b.Name).Prefix(prefix).Fields(googleapi.Field("nextPageToken,prefixes,items(name,size,updated,generation)"))
}

// Objects yields, in order, the objects whose names start with prefix and are not before prefix+from.
func (b Bucket) Objects(ctx context.Context, prefix, from string) iter.Seq2[*storage.Object, error] {
	return func(yield func(*storage.Object, error) bool) {
		call := b.list(prefix).Context(ctx)
		if from != "" {
			call.StartOffset(prefix + from)
		}
		for {
			page, err := call.Do()
			if err != nil {
				yield(nil, b.explain(err, "list", prefix))
				return
			}
			for _, object := range page.Items {
				if !yield(object, nil) {
					return
				}
			}
			if call.PageToken(page.NextPageToken); page.NextPageToken == "" {
				return
			}
		}
	}
}

func (b Bucket) remove(ctx context.Context, name string) error {
	if err := b.objects.Delete(b.Name, name).Context(ctx).Do(); !google.IsMissing(err) {
		return b.explain(err, "delete", name)
	}
	return nil
}
