package gcs

import (
	"context"
	"crypto/rand"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"net/http"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"github.com/sortie/sortie/internal/cloud/google"
	"github.com/sortie/sortie/internal/cloud/google/api"
	"github.com/sortie/sortie/internal/store"
)

const (
	// A value larger than minPartSize goes up in parts at once, which the bucket then joins.
	minPartSize   = 4 * api.ChunkSize
	maxParts      = 32
	parallelParts = 4
	// leastBuffer is what even the smallest upload counts for, which bounds how many run at once.
	leastBuffer = 256 << 10
	// uploadTries is how often an upload is begun.
	uploadTries = 3
)

// buffers bounds the memory of all of this process's uploads together.
var buffers = semaphore.NewWeighted(parallelParts * api.ChunkSize)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

func checksum(data []byte) uint32 { return crc32.Checksum(data, castagnoli) }

func encodeSum(sum uint32) string {
	return base64.StdEncoding.EncodeToString(binary.BigEndian.AppendUint32(nil, sum))
}

// A part is a run of a value's bytes, with its checksum.
type part struct {
	body *io.SectionReader
	sum  uint32
}

// put writes an object. An upload that has expired, or that arrived damaged, can only start again.
func (s *Store) put(ctx context.Context, name string, body *io.SectionReader) error {
	for try := 1; ; try++ {
		err := s.putOnce(ctx, name, body)
		code := google.Code(err)
		isSpoiled := code == http.StatusBadRequest || code == http.StatusNotFound || code == http.StatusGone
		if !isSpoiled || try == uploadTries {
			return err
		}
	}
}

func (s *Store) putOnce(ctx context.Context, name string, body *io.SectionReader) error {
	parts, sum, err := divide(body)
	if err != nil {
		return err
	}
	if len(parts) == 1 {
		return s.upload(ctx, name, parts[0])
	}
	return s.uploadParts(ctx, name, parts, sum)
}

// divide reads a body through, for the checksums of its parts and of the whole. The bucket refuses
// what does not match them, so a file that changes afterwards is never stored torn.
func divide(body *io.SectionReader) ([]part, uint32, error) {
	size := body.Size()
	partSize := max(minPartSize, (size+maxParts-1)/maxParts)
	whole := crc32.New(castagnoli)

	var parts []part
	for off := int64(0); off == 0 || off < size; off += partSize { // An empty body is one part.
		length := min(partSize, size-off)
		own := crc32.New(castagnoli)
		_, err := io.CopyN(io.MultiWriter(whole, own), io.NewSectionReader(body, off, length), length)
		if errors.Is(err, io.EOF) {
			return nil, 0, io.ErrUnexpectedEOF
		}
		if err != nil {
			return nil, 0, err
		}
		parts = append(parts, part{body: io.NewSectionReader(body, off, length), sum: own.Sum32()})
	}
	return parts, whole.Sum32(), nil
}

func (s *Store) upload(ctx context.Context, name string, p part) error {
	held := min(max(p.body.Size(), leastBuffer), api.ChunkSize)
	if err := buffers.Acquire(ctx, held); err != nil {
		return err
	}
	defer buffers.Release(held)
	return s.project.API.PutObject(ctx, s.Name, &api.Object{Name: name, CRC32C: encodeSum(p.sum)}, p.body)
}

func (s *Store) uploadParts(ctx context.Context, name string, parts []part, sum uint32) error {
	folder := store.PartDir + "/" + rand.Text()
	defer func() {
		_ = s.Delete(context.WithoutCancel(ctx), folder) // If this fails, gc frees them.
	}()

	whole := &api.Composition{Destination: api.Object{ContentType: api.ContentType, CRC32C: encodeSum(sum)}}
	group, groupCtx := errgroup.WithContext(ctx)
	group.SetLimit(parallelParts)
	for i, p := range parts {
		partName := s.Object(fmt.Sprintf("%s/%d", folder, i))
		whole.SourceObjects = append(whole.SourceObjects, api.CompositionPart{Name: partName})
		group.Go(func() error { return s.upload(groupCtx, partName, p) })
	}
	if err := group.Wait(); err != nil {
		return err
	}
	return s.project.API.ComposeObject(ctx, s.Name, name, whole)
}
