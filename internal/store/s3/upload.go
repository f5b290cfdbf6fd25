package s3

import (
	"context"
	"crypto/rand"
	"errors"
	"io"
	"io/fs"
	"path"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/sortie/sortie/internal/cloud/aws"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/store"
)

const (
	// parallelParts is how many parts of one value are sent at once. Each streams from the value, and takes no memory.
	parallelParts = 8
	// tidyTimeout bounds the calls that tidy up, which are made after a Ctrl-C too.
	tidyTimeout = 10 * time.Second
	// noteName is that of the value, in a folder of store.PartDir, that names an upload under way.
	// No listing of objects shows an upload's parts, so this is how gc finds those of a process that was killed.
	noteName = "upload.json"
)

// A partSender sends some of a value's bytes as a part of an upload.
type partSender func(ctx context.Context, upload aws.Upload, number int, off, length int64) (aws.Part, error)

func (s *Store) put(ctx context.Context, name string, body *io.SectionReader) error {
	if body.Size() <= s.partSize {
		return s.bucket.Put(ctx, name, body)
	}
	send := func(ctx context.Context, upload aws.Upload, number int, off, length int64) (aws.Part, error) {
		return s.bucket.PutPart(ctx, upload, number, io.NewSectionReader(body, off, length))
	}
	return s.writeInParts(ctx, name, body.Size(), send)
}

// CopyFrom implements store.Copier.
func (s *Store) CopyFrom(ctx context.Context, key string, src store.Store, srcKey string) error {
	from, ok := src.(*Store)
	if !ok || from.bucket != s.bucket {
		return errors.ErrUnsupported
	}
	if err := store.CheckKey(srcKey); err != nil {
		return err
	}
	return s.traced("copy", key, func(name string) error { return s.copy(ctx, name, from.object(srcKey)) })
}

func (s *Store) copy(ctx context.Context, name, sourceName string) error {
	source, err := s.bucket.Head(ctx, sourceName)
	if aws.IsMissing(err) {
		return &fs.PathError{Op: "copy", Path: s.bucket.Address(sourceName), Err: fs.ErrNotExist}
	}
	if err != nil {
		return err
	}

	if source.Size <= s.partSize {
		return s.bucket.Copy(ctx, name, source)
	}
	send := func(ctx context.Context, upload aws.Upload, number int, off, length int64) (aws.Part, error) {
		return s.bucket.CopyPart(ctx, upload, number, source, off, length)
	}
	return s.writeInParts(ctx, name, source.Size, send)
}

// writeInParts writes an object that appears whole or not at all, and leaves no parts behind.
func (s *Store) writeInParts(ctx context.Context, name string, size int64, send partSender) error {
	self := rand.Text()
	upload, err := s.bucket.StartUpload(ctx, name, self)
	if err != nil {
		return err
	}
	note := path.Join(store.PartDir, self, noteName)
	err = store.PutJSON(ctx, s, note, upload)
	if err == nil {
		err = s.finishUpload(ctx, upload, self, size, send)
	}

	// Whatever fails from here on leaves the note, for gc.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), tidyTimeout)
	defer cancel()
	if err == nil || s.bucket.AbortUpload(ctx, upload) == nil {
		_ = s.bucket.Delete(ctx, s.object(note))
	}
	return err
}

func (s *Store) finishUpload(ctx context.Context, upload aws.Upload, self string, size int64, send partSender) error {
	// Some servers need all parts but the last to be of one size.
	partSize := max(s.partSize, (size+aws.MaxParts-1)/aws.MaxParts)
	parts := make([]aws.Part, (size+partSize-1)/partSize)
	group, groupCtx := errgroup.WithContext(ctx)
	group.SetLimit(parallelParts)
	for i := range parts {
		group.Go(func() (err error) {
			if err := groupCtx.Err(); err != nil {
				return err // The part is not even read.
			}
			off := int64(i) * partSize
			parts[i], err = send(groupCtx, upload, i+1, off, min(partSize, size-off))
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}

	err := s.bucket.CompleteUpload(ctx, upload, parts)
	if aws.IsMissing(err) {
		// A call that was repeated after a lost answer finds that the upload has become the object.
		if found, headErr := s.bucket.Head(ctx, upload.Name); headErr == nil && found.Writer == self {
			return nil
		}
	}
	return err
}

// abortAbandoned aborts the upload that a folder has the note of, if it is one of those in store.PartDir.
func (s *Store) abortAbandoned(ctx context.Context, folder string) error {
	if path.Dir(folder) != store.PartDir {
		return nil
	}
	var upload aws.Upload
	err := store.GetJSON(ctx, s, path.Join(folder, noteName), &upload)
	if errors.Is(err, fs.ErrNotExist) || problem.Has(err, problem.DamagedFile) {
		return nil
	}
	if err != nil {
		return err
	}

	// A job can write to the store, and must not have the user abort or delete anything outside it.
	key, isInside := strings.CutPrefix(upload.Name, s.prefix)
	isOurs := isInside && store.CheckKey(key) == nil && upload.ID != ""
	if !isOurs {
		return nil
	}
	return s.bucket.AbortUpload(ctx, upload)
}
