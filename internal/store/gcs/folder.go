package gcs

import (
	"context"
	"math"
	"path"
	"strconv"
	"strings"

	"github.com/sortie/sortie/internal/cloud/google"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/store/objects"
)

// ListFolder lists the objects below a gs:// address, or the one object that it names.
func ListFolder(ctx context.Context, client *google.Client, address string) (*objects.Folder, error) {
	return listFolder(ctx, client, address, math.MaxInt)
}

// CheckFolder fails where ListFolder would, and reads only the start of the listing.
func CheckFolder(ctx context.Context, client *google.Client, address string) error {
	_, err := listFolder(ctx, client, address, 1)
	return err
}

func listFolder(ctx context.Context, client *google.Client, address string, limit int) (*objects.Folder, error) {
	name, top := Split(address)
	bucket := Bucket{Name: name, project: &google.Project{Client: client}}
	f := objects.NewFolder(bucket.read)
	err := bucket.addBelow(ctx, f, objects.Prefix(top), limit)

	if f.Len() == 0 && top != "" {
		// It may be a single object, which takes no right to list.
		if object, err := client.API.GetObject(ctx, name, top); err == nil {
			f.File = path.Base(top)
			f.Add(f.File, object.Name, strconv.FormatInt(object.Generation, 10))
			return f, nil
		}
	}

	switch {
	case google.IsMissing(err), err == nil && f.Len() == 0:
		return nil, problem.Errorf(problem.FileNotFound, "there is nothing at %s", address).
			WithFix("correct the address; `gcloud storage ls %s` shows what is there", bucket.url())
	case problem.Has(err, problem.BucketAccessDenied), problem.Has(err, problem.CloudPermissionDenied):
		return nil, problem.Errorf(problem.BucketAccessDenied, "%w", err).
			WithFix("%s", bucket.grant("roles/storage.objectViewer"))
	case err != nil:
		return nil, err
	}
	return f, nil
}

// addBelow adds to a folder the objects whose names have a prefix, up to a limit.
func (b Bucket) addBelow(ctx context.Context, f *objects.Folder, prefix string, limit int) error {
	for object, err := range b.objects(ctx, prefix, "") {
		if err != nil {
			return err
		}
		if !strings.HasSuffix(object.Name, "/") { // That is how the console marks a folder.
			f.Add(object.Name[len(prefix):], object.Name, strconv.FormatInt(object.Generation, 10))
		}
		if f.Len() == limit {
			break
		}
	}
	return nil
}
