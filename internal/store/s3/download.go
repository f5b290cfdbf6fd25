package s3

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"net/http"

	"github.com/sortie/sortie/internal/cloud/aws"
	"github.com/sortie/sortie/internal/lib/problem"
)

// read reads an object from an offset, and goes on after a broken connection.
func read(ctx context.Context, bucket *aws.Bucket, name string, off int64) (io.ReadCloser, error) {
	body, etag, err := bucket.Get(ctx, name, off)
	switch {
	case aws.IsMissing(err):
		return nil, &fs.PathError{Op: "read", Path: bucket.Address(name), Err: fs.ErrNotExist}
	case aws.Status(err) == http.StatusRequestedRangeNotSatisfiable:
		return http.NoBody, nil
	case err != nil:
		return nil, err
	}
	return &reader{ctx: ctx, bucket: bucket, name: name, etag: etag, off: off, body: body}, nil
}

// A reader reads one version of an object, over as many connections as that takes.
type reader struct {
	ctx        context.Context
	bucket     *aws.Bucket
	name, etag string
	// off is how far it has got.
	off int64
	// body is nil between connections.
	body io.ReadCloser
}

// readTries is how many connections in a row may break before they have given anything.
const readTries = 5

func (r *reader) Read(p []byte) (int, error) {
	for try := 1; ; try++ {
		if err := r.connect(); err != nil {
			return 0, err
		}
		n, err := r.body.Read(p)
		r.off += int64(n)
		if err == nil || errors.Is(err, io.EOF) || r.ctx.Err() != nil {
			return n, err
		}

		_ = r.Close() // It is broken already.
		if n > 0 {
			return n, nil
		}
		if try == readTries {
			return 0, problem.Errorf(problem.CloudUnavailable, "cannot read %s: %w", r.bucket.Address(r.name), err).
				WithFix("check your network, and try again")
		}
	}
}

// connect asks for what is left, unless that is on its way.
func (r *reader) connect() error {
	if r.body != nil {
		return nil
	}
	body, etag, err := r.bucket.Get(r.ctx, r.name, r.off)
	if err == nil && etag == r.etag {
		r.body = body
		return nil
	}

	if err == nil {
		_ = body.Close() // It is another version's.
	} else if !aws.IsMissing(err) && aws.Status(err) != http.StatusRequestedRangeNotSatisfiable {
		return err
	}
	return problem.Errorf(problem.FileChanging, "%s was replaced while it was read", r.bucket.Address(r.name)).
		WithFix("try again")
}

func (r *reader) Close() error {
	if r.body == nil {
		return nil
	}
	err := r.body.Close()
	r.body = nil
	return err
}
