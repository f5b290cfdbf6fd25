package gcs

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"path"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/sortie/sortie/internal/cloud/google"
	"github.com/sortie/sortie/internal/cloud/google/api"
	"github.com/sortie/sortie/internal/lib/problem"
)

// A Folder is the objects below a gs:// address, or the one object that it names.
type Folder struct {
	// Stamp changes whenever any of the objects does.
	Stamp []string
	// File is its name, if the address is that of a single object.
	File string

	bucket Bucket
	// files maps each object's path from the folder to its name.
	files map[string]string
}

// ListFolder lists what is at an address.
func ListFolder(ctx context.Context, client *google.Client, address string) (*Folder, error) {
	return listFolder(ctx, client, address, math.MaxInt)
}

// CheckFolder fails where ListFolder would, and reads only the start of the listing.
func CheckFolder(ctx context.Context, client *google.Client, address string) error {
	_, err := listFolder(ctx, client, address, 1)
	return err
}

func listFolder(ctx context.Context, client *google.Client, address string, limit int) (*Folder, error) {
	name, top := Split(address)
	f := &Folder{bucket: Bucket{Name: name, project: &google.Project{Client: client}}, files: map[string]string{}}
	err := f.addBelow(ctx, asPrefix(top), limit)

	if len(f.files) == 0 && top != "" {
		// It may be a single object, which takes no right to list.
		if object, err := client.API.GetObject(ctx, name, top); err == nil {
			f.File = path.Base(top)
			f.add(f.File, *object)
			return f, nil
		}
	}

	switch {
	case google.IsMissing(err), err == nil && len(f.files) == 0:
		return nil, problem.Errorf(problem.FileNotFound, "there is nothing at %s", address).
			WithFix("correct the address; `gcloud storage ls %s` shows what is there", f.bucket.url())
	case problem.Has(err, problem.BucketAccessDenied), problem.Has(err, problem.CloudPermissionDenied):
		return nil, problem.Errorf(problem.BucketAccessDenied, "%w", err).
			WithFix("%s", f.bucket.grant("roles/storage.objectViewer"))
	case err != nil:
		return nil, err
	}
	return f, nil
}

// addBelow adds the objects whose names have a prefix, up to a limit.
func (f *Folder) addBelow(ctx context.Context, prefix string, limit int) error {
	for object, err := range f.bucket.objects(ctx, prefix, "") {
		if err != nil {
			return err
		}
		if !strings.HasSuffix(object.Name, "/") { // That is how the console marks a folder.
			f.add(object.Name[len(prefix):], object)
		}
		if len(f.files) == limit {
			break
		}
	}
	return nil
}

func (f *Folder) add(file string, object api.Object) {
	f.files[file] = object.Name
	f.Stamp = append(f.Stamp, fmt.Sprintf("%s#%d", object.Name, object.Generation))
}

// Download writes the files, read-only, into an empty folder, and nowhere else whatever their names.
func (f *Folder) Download(ctx context.Context, into string) error {
	root, err := os.OpenRoot(into)
	if err != nil {
		return err
	}
	defer root.Close()

	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelObjects)
	for file := range f.files {
		group.Go(func() error { return f.downloadFile(ctx, root, file) })
	}
	return group.Wait()
}

func (f *Folder) downloadFile(ctx context.Context, root *os.Root, file string) error {
	r, err := f.bucket.read(ctx, f.files[file], 0)
	if err != nil {
		return err
	}
	defer r.Close()

	if err := root.MkdirAll(path.Dir(file), 0o755); err != nil {
		return err
	}
	w, err := root.OpenFile(file, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o444)
	if err != nil {
		return err
	}
	_, err = io.Copy(w, r)
	return errors.Join(err, w.Close()) // It is closed after an error too.
}
