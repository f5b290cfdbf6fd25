package gcs

import (
	"context"
	"errors"
	"hash/crc32"
	"io"
	"io/fs"
	"net/http"
	"strconv"
	"strings"

	"golang.org/x/sync/semaphore"

	"github.com/sortie/sortie/internal/cloud/google"
	"github.com/sortie/sortie/internal/cloud/google/api"
	"github.com/sortie/sortie/internal/lib/problem"
)

// readingAhead lets one large download at a time fetch several chunks at once. Others stream, which takes no memory.
var readingAhead = semaphore.NewWeighted(1)

// read reads an object from an offset. It goes on after a broken connection,
// and fails at its end if it was read whole and its checksum is wrong.
func (b Bucket) read(ctx context.Context, name string, off int64) (io.ReadCloser, error) {
	span := api.Span{Start: off}
	response, err := b.project.API.Download(ctx, b.Name, name, span)
	switch {
	case google.IsMissing(err):
		return nil, &fs.PathError{Op: "read", Path: b.address(name), Err: fs.ErrNotExist}
	case google.Code(err) == http.StatusRequestedRangeNotSatisfiable:
		return http.NoBody, nil
	case err != nil:
		return nil, b.explain(err, "read", name)
	case response.Header.Get("X-Goog-Stored-Content-Encoding") == "gzip":
		// It is unpacked on its way, so offsets and sums do not apply.
		return response.Body, nil
	}

	span.Generation, _ = strconv.ParseInt(response.Header.Get("X-Goog-Generation"), 10, 64)
	var body io.ReadCloser
	if response.ContentLength > 2*minPartSize && readingAhead.TryAcquire(1) {
		_ = response.Body.Close() // Only its headers were wanted.
		span.End = off + response.ContentLength
		body = b.readAhead(ctx, name, span)
	} else {
		body = &spanReader{ctx: ctx, bucket: b, name: name, left: span, body: response.Body}
	}

	if sum := sumIn(response.Header); off == 0 && sum != "" {
		body = &verified{ReadCloser: body, address: b.address(name), want: sum}
	}
	return body, nil
}

// sumIn returns the CRC32C among an object's hashes, or "".
func sumIn(header http.Header) string {
	hashes := strings.Join(header.Values("X-Goog-Hash"), ",")
	_, rest, _ := strings.Cut(hashes, "crc32c=")
	sum, _, _ := strings.Cut(rest, ",")
	return sum
}

// A spanReader reads part of one generation of an object, over as many connections as that takes.
type spanReader struct {
	ctx    context.Context
	bucket Bucket
	name   string
	// left is what it has yet to read.
	left api.Span
	// body is nil between connections.
	body io.ReadCloser
}

// readTries is how many connections in a row may break before they have given anything.
const readTries = 5

func (r *spanReader) Read(p []byte) (int, error) {
	for try := 1; ; try++ {
		if err := r.connect(); err != nil {
			return 0, err
		}
		n, err := r.body.Read(p)
		r.left.Start += int64(n)
		if err == nil || errors.Is(err, io.EOF) || r.ctx.Err() != nil {
			return n, err
		}

		_ = r.Close() // It is broken already.
		if n > 0 {
			return n, nil
		}
		if try == readTries {
			return 0, err
		}
	}
}

// connect asks for what is left, unless that is on its way.
func (r *spanReader) connect() error {
	if r.body != nil {
		return nil
	}
	response, err := r.bucket.project.API.Download(r.ctx, r.bucket.Name, r.name, r.left) //nolint:bodyclose // Close does.
	if google.IsMissing(err) {
		return problem.Errorf(problem.FileChanging, "%s was replaced while it was read", r.bucket.address(r.name)).
			WithFix("try again")
	}
	if err != nil {
		return r.bucket.explain(err, "read", r.name)
	}
	r.body = response.Body
	return nil
}

func (r *spanReader) Close() error {
	if r.body == nil {
		return nil
	}
	err := r.body.Close()
	r.body = nil
	return err
}

// readAhead fetches the chunks of a span, several at once, and gives them in order.
// The caller has acquired readingAhead, which is released when the reading ends.
func (b Bucket) readAhead(ctx context.Context, name string, span api.Span) io.ReadCloser {
	r, w := io.Pipe()
	go func() {
		defer readingAhead.Release(1)
		w.CloseWithError(b.copyChunks(ctx, w, name, span))
	}()
	return r
}

// A chunk is part of an object that is being fetched.
type chunk struct {
	data []byte
	done chan error
}

func (b Bucket) copyChunks(ctx context.Context, w io.Writer, name string, left api.Span) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()

	var queue []chunk
	fetchNext := func(buffer []byte) {
		if left.Start == left.End {
			return
		}
		next := left
		next.End = min(left.Start+api.ChunkSize, left.End)
		left.Start = next.End
		c := chunk{data: buffer[:next.End-next.Start], done: make(chan error, 1)}
		queue = append(queue, c)
		go func() { c.done <- b.readFull(ctx, name, next, c.data) }()
	}
	for range parallelParts {
		fetchNext(make([]byte, api.ChunkSize))
	}

	for len(queue) > 0 {
		first := queue[0]
		queue = queue[1:]
		if err := <-first.done; err != nil {
			return err
		}
		if _, err := w.Write(first.data); err != nil {
			return err
		}
		fetchNext(first.data)
	}
	return nil
}

// readFull fills a buffer with a span of its size.
func (b Bucket) readFull(ctx context.Context, name string, span api.Span, buffer []byte) error {
	r := &spanReader{ctx: ctx, bucket: b, name: name, left: span}
	defer r.Close()
	_, err := io.ReadFull(r, buffer)
	if errors.Is(err, io.EOF) { // It would pass for the object's end.
		return io.ErrUnexpectedEOF
	}
	return err
}

// verified fails at the end of a body whose checksum is wrong.
type verified struct {
	io.ReadCloser
	address, want string
	sum           uint32
}

func (v *verified) Read(p []byte) (int, error) {
	n, err := v.ReadCloser.Read(p)
	v.sum = crc32.Update(v.sum, castagnoli, p[:n])
	if errors.Is(err, io.EOF) && encodeSum(v.sum) != v.want {
		return n, problem.Errorf(problem.DamagedFile, "%s was damaged on its way here", v.address).WithFix("try again")
	}
	return n, err
}
