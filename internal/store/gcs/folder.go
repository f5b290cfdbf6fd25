package gcs

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/sortie/sortie/internal/cloud/google"
	"github.com/sortie/sortie/internal/lib/problem"
)

// A Folder is the objects below a gs:// address, or the one object that it names.
type Folder struct {
	bucket Bucket
	// Files maps each one's path from the folder to its name, and Stamp changes whenever any of them does.
	files map[string]string
	Stamp []string
	// File is its name, if the address is that of a single object.
	File string
}

// ListFolder lists what is at an address. With a limit above 0 it stops at that many objects.
func ListFolder(ctx context.Context, client *google.Client, address string, limit int) (*Folder, error) {
	name, top := Split(address)
	f := &Folder{bucket: OpenBucket(&google.Project{Client: client}, name), files: map[string]string{}}
	prefix := strings.TrimPrefix(top+"/", "/")
	var err error
	for object, listErr := range f.bucket.Objects(ctx, prefix, "") {
		if err = listErr; err != nil || limit > 0 && len(f.files) == limit {
			break
		}
		if !strings.HasSuffix(object.Name, "/") { // the console's mark of a folder
			f.files[object.Name[len(prefix):]], f.Stamp = object.Name, append(f.Stamp, fmt.Sprint(object.Name, "#", object.Generation))
		}
	}
	if len(f.files) == 0 && top != "" { // which takes no right to list
		if object, getErr := f.bucket.objects.Get(name, top).Context(ctx).Do(); getErr == nil {
			f.File, err = path.Base(top), nil
			f.files[f.File], f.Stamp = top, []string{fmt.Sprint(top, "#", object.Generation)}
		}
	}
	switch {
	case google.IsMissing(err) || err == nil && len(f.files) == 0:
		return nil, problem.Errorf(problem.FileNotFound, "there is nothing at %s", address).WithFix("correct the address; `gcloud storage ls %s%s` shows what is there", Scheme, name)
	case problem.Has(err, problem.BucketAccessDenied) || problem.Has(err, problem.CloudPermissionDenied):
		return nil, problem.Errorf(problem.BucketAccessDenied, "%v", err).WithFix("%s", f.bucket.grant("roles/storage.objectViewer"))
	}
	return f, err
}

// Download writes the files, read-only, into an empty folder, and nowhere else whatever their names.
func (f *Folder) Download(ctx context.Context, into string) error {
	root, err := os.OpenRoot(into)
	if err != nil {
		return err
	}
	defer root.Close()
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(32)
	for file, name := range f.files {
		group.Go(func() error {
			r, err := f.bucket.Read(ctx, name, 0)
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
			return errors.Join(err, w.Close())
		})
	}
	return group.Wait()
}
