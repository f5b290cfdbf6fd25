package input

import (
	"context"
	"errors"
	"io/fs"

	"golang.org/x/sync/errgroup"

	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/store"
	"github.com/sortie/sortie/internal/store/cache"
	"github.com/sortie/sortie/internal/store/snapshot"
)

// earlierVersions returns the blobs that a cache has under the paths of a source's large files.
func earlierVersions(ctx context.Context, splicer Splicer, s *Source) (map[text.Raw]string, error) {
	var paths []text.Raw
	for _, file := range s.Files {
		if file.Stamp.Size > snapshot.ChunkSize {
			paths = append(paths, text.Raw(file.Path))
		}
	}
	blobs, err := splicer.Versions(ctx, paths)
	versions := map[text.Raw]string{}
	for i, blob := range blobs {
		versions[paths[i]] = blob
	}
	return versions, err
}

// sendChanges has the cache make a large file from its earlier version, if it has one and that saves bytes.
// Otherwise the cache still lacks the file afterwards.
func (u *upload) sendChanges(ctx context.Context, path string, e Entry) error {
	if u.splicer == nil || len(e.Chunks) < 2 {
		return nil
	}
	lacked := u.lackedBytes(e)
	if lacked == 0 {
		return nil
	}
	versions, err := u.versions()
	earlier := versions[e.Path]
	if err != nil || earlier == "" {
		return err
	}

	err = u.splice(ctx, path, e, earlier, lacked)
	if errors.Is(err, fs.ErrNotExist) {
		return nil // The earlier version has gone, or this one is changing. Sending it whole finds out which.
	}
	return err
}

// lackedBytes returns how much of a file would travel in chunks.
func (u *upload) lackedBytes(e Entry) (lacked int64) {
	if u.stored[e.Blob()] == e.Size {
		return 0
	}
	for i, hash := range e.Chunks {
		if size := e.chunkSize(i); u.stored[hash] != size {
			lacked += size
		}
	}
	return lacked
}

func (u *upload) splice(ctx context.Context, path string, e Entry, earlier string, lacked int64) error {
	var there, here []Piece
	cutting, cuttingCtx := errgroup.WithContext(ctx)
	cutting.Go(func() (err error) {
		there, err = u.splicer.Pieces(cuttingCtx, earlier)
		return err
	})
	cutting.Go(func() (err error) {
		here, err = piecesOf(cuttingCtx, path, e.Size)
		return err
	})
	if err := cutting.Wait(); err != nil {
		return err
	}

	spans, changed := compare(earlier, there, here)
	if changed >= lacked {
		return nil
	}
	if err := u.sendNewSpans(ctx, path, spans); err != nil {
		return err
	}
	if err := u.splicer.Splice(ctx, Recipe{Entry: e, Earlier: earlier, Spans: spans}); err != nil {
		return err
	}
	u.stored[e.Blob()] = e.Size
	return nil
}

// compare returns the spans of a file that has the pieces here, and how many of its bytes the earlier blob lacks.
// A span of those has no blob yet, and its offset is in the file.
func compare(earlier string, there, here []Piece) (spans []Span, changed int64) {
	offsets := map[Piece]int64{}
	var offset int64
	for _, piece := range there {
		offsets[piece] = offset
		offset += piece.Size
	}

	offset = 0
	for _, piece := range here {
		span := Span{Offset: offset, Size: piece.Size}
		if at, isThere := offsets[piece]; isThere {
			span.Blob = earlier
			span.Offset = at
		} else {
			changed += piece.Size
		}
		offset += piece.Size

		if last := len(spans) - 1; last >= 0 && spans[last].canGrowBy(span) {
			spans[last].Size += span.Size
		} else {
			spans = append(spans, span)
		}
	}
	return spans, changed
}

func (s Span) canGrowBy(next Span) bool {
	isAdjacent := s.Blob == next.Blob && s.Offset+s.Size == next.Offset
	return isAdjacent && (s.Blob != "" || s.Size+next.Size <= snapshot.ChunkSize)
}

// sendNewSpans makes a blob of each span that has none.
func (u *upload) sendNewSpans(ctx context.Context, path string, spans []Span) error {
	sends, ctx := errgroup.WithContext(ctx)
	sends.SetLimit(bytesInFlight / snapshot.ChunkSize)
	var readErr error
	for i, span := range spans {
		if span.Blob != "" {
			continue
		}
		var data []byte
		if data, readErr = readPart(ctx, path, span.Offset, span.Size); readErr != nil {
			break
		}
		// No file's blob has such a name, so deleting this one harms none.
		blob := cache.Key([]string{"span", snapshot.Hash(data)})
		spans[i] = Span{Blob: blob, Size: span.Size}
		if u.stored[blob] != span.Size {
			u.sent += span.Size
			sends.Go(func() error { return u.to.Put(ctx, blobKey(blob), store.Bytes(data)) })
		}
	}
	// A send that fails also ends the reading, so its error comes first.
	if err := sends.Wait(); err != nil {
		return err
	}
	return readErr
}
