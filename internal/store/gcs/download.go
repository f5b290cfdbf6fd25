package gcs

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"net/http"
	"strconv"
	"strings"

	"golang.org/x/sync/semaphore"

	"github.com/sortie/sortie/internal/cloud/google"
	"github.com/sortie/sortie/internal/lib/problem"
)

// readingAhead lets one large download at a time fetch several chunks at once. Others stream, which takes no memory.
var readingAhead = semaphore.NewWeighted(1)

// Get implements store.Store.
func (s *Store) Get(ctx context.Context, key string, off int64) (io.ReadCloser, error) {
	name, err := s.locate(key)
	if err != nil {
		return nil, err
	}
	return s.Read(ctx, name, off)
}

// Read reads an object from an offset. It goes on after a broken connection,
// and fails at its end if it was read whole and its checksum is wrong.
func (b Bucket) Read(ctx context.Context, name string, off int64) (io.ReadCloser, error) {
	first := &span{Bucket: b, ctx: ctx, name: name, off: off}
	response, err := first.open()
	switch {
	case google.IsMissing(err):
		return nil, &fs.PathError{Op: "read", Path: b.address(name), Err: fs.ErrNotExist}
	case google.Code(err) == http.StatusRequestedRangeNotSatisfiable:
		return http.NoBody, nil
	case err != nil:
		return nil, b.explain(err, "read", name)
	case response.Header.Get("X-Goog-Stored-Content-Encoding") == "gzip": // it is unpacked on its way, so offsets and sums do not apply
		return response.Body, nil
	}
	first.generation, _ = strconv.ParseInt(response.Header.Get("X-Goog-Generation"), 10, 64)
	var body io.ReadCloser = first
	if response.ContentLength > 2*minPartSize && readingAhead.TryAcquire(1) {
		_ = first.Close() // only its headers were wanted
		body = readAhead(*first, off+response.ContentLength)
	}
	_, sum, _ := strings.Cut(strings.Join(response.Header.Values("X-Goog-Hash"), ","), "crc32c=")
	if sum, _, _ = strings.Cut(sum, ","); off == 0 && sum != "" {
		body = &verified{ReadCloser: body, address: b.address(name), want: sum}
	}
	return body, nil
}

// A span reads one generation of an object, from off up to end, or to the object's own if that is 0.
type span struct {
	Bucket
	ctx                  context.Context
	name                 string
	generation, off, end int64
	body                 io.ReadCloser
}

func (s *span) open() (*http.Response, error) {
	call := s.objects.Get(s.Name, s.name).Context(s.ctx)
	if s.generation != 0 {
		call.Generation(s.generation)
	}
	if s.end > 0 {
		call.Header().Set("Range", fmt.Sprintf("bytes=%d-%d", s.off, s.end-1))
	} else if s.off > 0 {
		call.Header().Set("Range", fmt.Sprintf("bytes=%d-", s.off))
	}
	response, err := call.Download()
	if err == nil {
		s.body = response.Body
	}
	return response, err
}

func (s *span) Read(p []byte) (n int, err error) {
	for range 5 { // each call that makes progress starts afresh
		if s.body == nil {
			if _, err := s.open(); google.IsMissing(err) { //nolint:bodyclose // Close does
				return 0, problem.Errorf(problem.FileChanging, "%s was replaced while it was read", s.address(s.name)).WithFix("try again")
			} else if err != nil {
				return 0, s.explain(err, "read", s.name)
			}
		}
		n, err = s.body.Read(p)
		if s.off += int64(n); err == nil || errors.Is(err, io.EOF) || s.ctx.Err() != nil {
			break
		}
		if _ = s.Close(); n > 0 {
			return n, nil
		}
	}
	return n, err
}

func (s *span) Close() (err error) {
	if s.body != nil {
		err, s.body = s.body.Close(), nil
	}
	return err
}

// readAhead fetches the chunks of from, up to end, several at once, and gives them in order.
func readAhead(from span, end int64) io.ReadCloser {
	type chunk struct {
		data []byte
		done chan error
	}
	ctx, cancel := context.WithCancel(from.ctx)
	r, w := io.Pipe()
	go func() {
		defer readingAhead.Release(1)
		defer cancel()
		var queue []chunk
		fetch := func(buffer []byte) {
			s := from
			s.ctx, s.end = ctx, min(from.off+chunkSize, end)
			c := chunk{buffer[:s.end-s.off], make(chan error, 1)}
			from.off, queue = s.end, append(queue, c)
			go func() {
				defer s.Close()
				_, err := io.ReadFull(&s, c.data)
				if errors.Is(err, io.EOF) { // it would pass for the object's end
					err = io.ErrUnexpectedEOF
				}
				c.done <- err
			}()
		}
		for range parallelParts {
			fetch(make([]byte, chunkSize))
		}
		var err error
		for ; len(queue) > 0 && err == nil; queue = queue[1:] {
			if err = <-queue[0].done; err == nil {
				_, err = w.Write(queue[0].data)
			}
			if err == nil && from.off < end {
				fetch(queue[0].data)
			}
		}
		w.CloseWithError(err)
	}()
	return r
}

type verified struct {
	io.ReadCloser
	address, want string
	sum           uint32
}

func (v *verified) Read(p []byte) (int, error) {
	n, err := v.ReadCloser.Read(p)
	if v.sum = crc32.Update(v.sum, castagnoli, p[:n]); errors.Is(err, io.EOF) && encodeSum(v.sum) != v.want {
		err = problem.Errorf(problem.DamagedFile, "%s was damaged on its way here", v.address).WithFix("try again")
	}
	return n, err
}
