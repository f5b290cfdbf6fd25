package s3

import (
	"context"
	"io"
	"math"
	"path"
	"strings"

	"github.com/sortie/sortie/internal/cloud/aws"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/store/objects"
)

// ListFolder lists the objects below an s3:// address, or the one object that it names.
// A public bucket needs no credentials.
func ListFolder(ctx context.Context, client *aws.Client, address string) (*objects.Folder, error) {
	return listFolder(ctx, client, address, math.MaxInt)
}

// CheckFolder fails where ListFolder would, and reads only the start of the listing.
func CheckFolder(ctx context.Context, client *aws.Client, address string) error {
	_, err := listFolder(ctx, client, address, 1)
	return err
}

func listFolder(ctx context.Context, client *aws.Client, address string, limit int) (*objects.Folder, error) {
	bucketName, top := objects.Split(address)
	bucket := client.MaybePublicBucket(ctx, bucketName)
	f := objects.NewFolder(func(ctx context.Context, name string, off int64) (io.ReadCloser, error) {
		return read(ctx, bucket, name, off)
	})
	err := addBelow(ctx, bucket, f, objects.Prefix(top), limit)

	wasAnswered := err == nil || aws.Status(err) != 0
	if f.Len() == 0 && top != "" && wasAnswered {
		// It may be a single object, which takes no right to list.
		object, headErr := bucket.Head(ctx, top)
		if headErr == nil {
			f.File = path.Base(top)
			f.Add(f.File, object.Name, object.ETag)
			return f, nil
		}
		if err == nil && !aws.IsMissing(headErr) {
			return nil, headErr
		}
	}

	if problem.Has(err, problem.NoCredentials) {
		return nil, problem.First(err).WithFix("the target downloads it, so give it keys that work: add " +
			"`secrets: [AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY]` to the job, or set up ~/.aws there; " +
			"for a server other than Amazon's, set AWS_ENDPOINT_URL under `envs`")
	}
	if err != nil {
		return nil, err
	}
	if f.Len() == 0 {
		return nil, problem.Errorf(problem.FileNotFound, "there is nothing at %s on %s", address, bucket.Server()).
			WithFix("correct the address; `aws s3 ls %s` shows what is there", bucket.Address(""))
	}
	return f, nil
}

// addBelow adds to a folder the objects whose names have a prefix, up to a limit.
func addBelow(ctx context.Context, bucket *aws.Bucket, f *objects.Folder, prefix string, limit int) error {
	for object, err := range bucket.Objects(ctx, aws.Query{Prefix: prefix}) {
		if err != nil {
			return err
		}
		if !isFolderMark(object) {
			f.Add(strings.TrimPrefix(object.Name, prefix), object.Name, object.ETag)
		}
		if f.Len() == limit {
			break
		}
	}
	return nil
}
