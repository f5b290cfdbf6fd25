package journal

import (
	"context"
	"fmt"
	"io"
	"path"
	"slices"
	"strconv"

	"golang.org/x/sync/errgroup"

	"github.com/sortie/sortie/internal/store"
)

// In a bucket a journal is a folder of values that never change, each named by the
// offset at which it ends. So one listing from an offset finds all that follows it.
// A write whose answer was lost may be covered again by a longer one; the bytes are the same.
type segments struct{ store.Store }

func segmentName(end int64) string { return fmt.Sprintf("%016d", end) }

func (s segments) Append(ctx context.Context, key string, off int64, data []byte) error {
	return s.Put(ctx, key+"/"+segmentName(off+int64(len(data))), store.Bytes(data))
}

const parallelReads = 16

// readSegments returns up to limit bytes from off. It starts to read each segment as soon as that is listed.
func readSegments(ctx context.Context, s store.Bucket, key string, off, limit int64) ([]byte, error) {
	var pieces []*[]byte
	group, groupCtx := errgroup.WithContext(ctx)
	group.SetLimit(parallelReads)
	at := off
	for entry, err := range s.Walk(ctx, key, segmentName(off+1)) {
		if err != nil {
			_ = group.Wait() // The listing's error is the one to report.
			return nil, err
		}
		end, _ := strconv.ParseInt(entry.Name, 10, 64)
		start := end - entry.Size
		skip := at - start
		// A listing that is made during a write can show a gap, and then skip is negative.
		if end <= at || skip < 0 {
			continue
		}
		piece := new([]byte)
		pieces = append(pieces, piece)
		group.Go(func() error {
			data, err := store.Read(groupCtx, s, key+"/"+entry.Name)
			*piece = data[min(skip, int64(len(data))):]
			return err
		})
		at = end
		if at-off >= limit {
			break
		}
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	var data []byte
	for _, piece := range pieces {
		data = append(data, *piece...)
	}
	return data[:min(int64(len(data)), limit)], nil
}

// copySegments writes a journal to w, from off to its present end.
func copySegments(ctx context.Context, w io.Writer, s store.Bucket, key string, off int64) error {
	const step = 4 * batchSize
	for {
		data, err := readSegments(ctx, s, key, off, step)
		if err != nil || len(data) == 0 {
			return err
		}
		if _, err := w.Write(data); err != nil {
			return err
		}
		if len(data) < step {
			return nil
		}
		off += step
	}
}

// List returns the journals in a folder, with their lengths.
func List(ctx context.Context, s store.Store, dir string) ([]store.Entry, error) {
	bucket, ok := s.(store.Bucket)
	if !ok {
		return store.Entries(ctx, s, dir)
	}
	var journals []store.Entry
	for segment, err := range bucket.Walk(ctx, dir, "") {
		if err != nil {
			return nil, err
		}
		end, _ := strconv.ParseInt(path.Base(segment.Name), 10, 64)
		// A journal's last segment stands for the whole of it.
		segment.Name = path.Dir(segment.Name)
		segment.Size = end
		if n := len(journals); n > 0 && journals[n-1].Name == segment.Name {
			journals = slices.Delete(journals, n-1, n)
		}
		journals = append(journals, segment)
	}
	return journals, nil
}
