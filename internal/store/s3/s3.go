// Package s3 is the store that is a folder of an S3 bucket, at Amazon or on another server.
package s3

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"net/http"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"golang.org/x/sync/errgroup"

	"github.com/sortie/sortie/internal/cloud/aws"
	"github.com/sortie/sortie/internal/lib/trace"
	"github.com/sortie/sortie/internal/store"
	"github.com/sortie/sortie/internal/store/objects"
)

const (
	// Scheme starts the address of a bucket.
	Scheme = aws.Scheme
	// MaxURLLife is the longest that a signed URL can work.
	MaxURLLife = aws.MaxURLLife
)

// Store implements store.Bucket. Its Create is a lock only on a server that passes Check.
type Store struct {
	client   *aws.Client
	bucket   *aws.Bucket
	prefix   string
	isSecret func(key string) bool
	// partSize is the most that is sent in one call, unless a value would then have too many parts.
	partSize int64
}

// Open returns the store at an address such as s3://bucket/folder.
// isSecret, if set, picks the keys whose values it refuses to hold.
func Open(client *aws.Client, address string, isSecret func(key string) bool) *Store {
	name, folder := objects.Split(address)
	return &Store{
		client:   client,
		bucket:   client.Bucket(name),
		prefix:   objects.Prefix(folder),
		isSecret: isSecret,
		partSize: 32 << 20,
	}
}

// Address returns the store's s3:// address.
func (s *Store) Address() string { return strings.TrimSuffix(s.bucket.Address(s.prefix), "/") }

// object returns the name of the object behind a key.
func (s *Store) object(key string) string { return s.prefix + objects.Escape(key) }

// LogIn fails if there are no credentials.
func (s *Store) LogIn(ctx context.Context) error { return s.client.LogIn(ctx) }

// Grant returns what another machine needs to open this store.
func (s *Store) Grant(ctx context.Context) (aws.Grant, error) { return s.bucket.Grant(ctx) }

// SignedURL returns an address at which anyone can read a key, until its life or the credentials end.
// As with Grant, the region is the one that is set, unless an earlier call has found the bucket in another.
func (s *Store) SignedURL(ctx context.Context, key string, life time.Duration) (string, error) {
	if err := store.CheckKey(key); err != nil {
		return "", err
	}
	return s.bucket.SignedURL(ctx, s.object(key), life)
}

// traced checks a key, and makes a call with the name of its object. --debug logs the call.
func (s *Store) traced(operation, key string, act func(name string) error) error {
	if err := store.CheckKey(key); err != nil {
		return err
	}
	call := trace.Begin(trace.Store, operation, "root", s.Address(), "key", key)
	err := act(s.object(key))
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
		body, err = read(ctx, s.bucket, name, off)
		return err
	})
	return body, err
}

// Put implements store.Store.
func (s *Store) Put(ctx context.Context, key string, body *io.SectionReader) error {
	if s.isSecret != nil && s.isSecret(key) {
		return fmt.Errorf("%s would put a secret in the bucket: %w", key, fs.ErrInvalid)
	}
	return s.traced("put", key, func(name string) error { return s.put(ctx, name, body) })
}

// Create implements store.Store.
func (s *Store) Create(ctx context.Context, key string, data []byte) error {
	return s.traced("create", key, func(name string) error { return s.create(ctx, name, data) })
}

func (s *Store) create(ctx context.Context, name string, data []byte) error {
	self := rand.Text()
	err := s.bucket.Create(ctx, name, self, store.Bytes(data))
	if aws.Status(err) != http.StatusPreconditionFailed {
		return err
	}

	// A call that was repeated after a lost answer meets its own object.
	found, err := s.bucket.Head(ctx, name)
	if err != nil && !aws.IsMissing(err) {
		return err
	}
	if found.Writer == self {
		return nil
	}
	return &fs.PathError{Op: "create", Path: s.bucket.Address(name), Err: fs.ErrExist}
}

// List implements store.Store.
func (s *Store) List(ctx context.Context, dir string) iter.Seq2[store.Entry, error] {
	return func(yield func(store.Entry, error) bool) {
		var entries []store.Entry
		err := s.traced("list", dir, func(folder string) (err error) {
			entries, err = s.entriesIn(ctx, folder+"/")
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

// entriesIn returns what lies directly below a prefix, in order.
func (s *Store) entriesIn(ctx context.Context, prefix string) ([]store.Entry, error) {
	var entries []store.Entry
	for page, err := range s.bucket.Pages(ctx, aws.Query{Prefix: prefix, IsShallow: true}) {
		if err != nil {
			return nil, err
		}
		for _, folder := range page.Folders {
			name := strings.TrimSuffix(strings.TrimPrefix(folder, prefix), "/")
			entries = append(entries, store.Entry{Name: objects.Unescape(name), IsDir: true})
		}
		for _, object := range page.Objects {
			entries = append(entries, entryOf(object, prefix))
		}
	}

	slices.SortFunc(entries, func(a, b store.Entry) int { return cmp.Compare(a.Name, b.Name) })
	return slices.Compact(entries), nil
}

func entryOf(object aws.Object, prefix string) store.Entry {
	name := objects.Unescape(strings.TrimPrefix(object.Name, prefix))
	return store.Entry{Name: name, Size: object.Size, Modified: object.Modified}
}

// isFolderMark reports whether an object only stands for a folder, as those that a web console makes do.
func isFolderMark(object aws.Object) bool { return strings.HasSuffix(object.Name, "/") }

// Walk implements store.Bucket.
func (s *Store) Walk(ctx context.Context, dir, from string) iter.Seq2[store.Entry, error] {
	return func(yield func(store.Entry, error) bool) {
		err := s.traced("walk", dir, func(folder string) error {
			query := aws.Query{Prefix: folder + "/"}
			first := query.Prefix + objects.Escape(from)
			// S3 starts after a name, and not at one. So this starts a little early, and skips the rest.
			if _, size := utf8.DecodeLastRuneInString(first); len(first)-size > len(query.Prefix) {
				query.After = first[:len(first)-size]
			}

			for object, err := range s.bucket.Objects(ctx, query) {
				if err != nil {
					return err
				}
				if object.Name < first || isFolderMark(object) {
					continue
				}
				if !yield(entryOf(object, query.Prefix), nil) {
					break
				}
			}
			return nil
		})
		if err != nil {
			yield(store.Entry{}, err)
		}
	}
}

// Delete implements store.Store.
func (s *Store) Delete(ctx context.Context, key string) error {
	return s.traced("delete", key, func(name string) error {
		if err := s.abortAbandoned(ctx, key); err != nil {
			return err
		}
		if err := s.deleteBelow(ctx, name+"/"); err != nil {
			return err
		}
		return s.bucket.Delete(ctx, name)
	})
}

// deleteBelow deletes the objects whose names have a prefix.
func (s *Store) deleteBelow(ctx context.Context, prefix string) error {
	group, groupCtx := errgroup.WithContext(ctx)
	group.SetLimit(objects.Parallel)

	var listErr error
	isFolder := false
	for object, err := range s.bucket.Objects(groupCtx, aws.Query{Prefix: prefix}) {
		if err != nil {
			listErr = err
			break
		}
		isFolder = true
		group.Go(func() error { return s.bucket.Delete(groupCtx, object.Name) })
	}

	// A deletion that fails cuts the listing off, so its error comes first.
	if err := group.Wait(); err != nil {
		return err
	}
	if listErr != nil || !isFolder {
		return listErr
	}
	return s.deleteEmptyFolders(ctx, prefix)
}

// deleteEmptyFolders deletes those below a prefix, the deepest first. A server that is built on a filesystem,
// as SeaweedFS is, goes on listing a folder after its last object has gone. Any other lists none.
func (s *Store) deleteEmptyFolders(ctx context.Context, prefix string) error {
	entries, err := s.entriesIn(ctx, prefix)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if !entry.IsDir || entry.Name == "" {
			continue
		}
		folder := prefix + objects.Escape(entry.Name)
		if err := s.deleteEmptyFolders(ctx, folder+"/"); err != nil {
			return err
		}
		if err := s.bucket.Delete(ctx, folder); err != nil {
			return err
		}
	}
	return nil
}
