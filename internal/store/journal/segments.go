package journal

import (
	"context"
	"fmt"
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

func readSegments(ctx context.Context, s store.Bucket, key string, off, limit int64) ([]byte, error) {
	var pieces []*[]byte
	group, groupCtx := errgroup.WithContext(ctx)
	group.SetLimit(16)
	at := off
	for entry, err := range s.Walk(ctx, key, segmentName(off+1)) {
		if err != nil {
			_ = group.Wait() // the listing's error is the one to report
			return nil, err
		}
		end, _ := strconv.ParseInt(entry.Name, 10, 64)
		skip := at - (end - entry.Size)
		if end <= at || skip < 0 { // after a gap, which a listing made during a write can show
			continue
		}
		piece := new([]byte)
		group.Go(func() error {
			data, err := store.Read(groupCtx, s, key+"/"+entry.Name)
			*piece = data[min(skip, int64(len(data))):]
			return err
		})
		if pieces, at = append(pieces, piece), end; at-off >= limit {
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
		segment.Name, segment.Size = path.Dir(segment.Name), end
		if n := len(journals); n > 0 && journals[n-1].Name == segment.Name {
			journals = slices.Delete(journals, n-1, n)
		}
		journals = append(journals, segment)
	}
	return journals, nil
}
