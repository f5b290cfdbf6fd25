package gcs

import (
	"cmp"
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
	"google.golang.org/api/googleapi"
	"google.golang.org/api/storage/v1"

	"github.com/sortie/sortie/internal/cloud/google"
	"github.com/sortie/sortie/internal/store"
)

const (
	// chunkSize is what one request carries, and so the most that a broken one repeats.
	chunkSize = 8 << 20
	// A larger value goes up in parts at once, which the bucket then joins.
	minPartSize   = 32 << 20
	maxParts      = 32
	parallelParts = 4
)

// buffers bounds the memory of all of this process's uploads together.
var buffers = semaphore.NewWeighted(parallelParts * chunkSize)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

func checksum(data []byte) uint32 { return crc32.Checksum(data, castagnoli) }

func encodeSum(sum uint32) string {
	return base64.StdEncoding.EncodeToString(binary.BigEndian.AppendUint32(nil, sum))
}

func bufferSize(size int64) int64 { return min(size+1, chunkSize) }

func mediaOptions(size int64) []googleapi.MediaOption {
	return []googleapi.MediaOption{googleapi.ContentType("application/octet-stream"), googleapi.ChunkSize(int(bufferSize(size)))}
}

type part struct {
	body *io.SectionReader
	sum  uint32
}

// Put implements store.Store.
func (s *Store) Put(ctx context.Context, key string, body *io.SectionReader) error {
	name, err := s.locate(key)
	// An upload that has expired, or that arrived damaged, can only start again.
	for try := 0; err == nil; try++ {
		var parts []part
		var sum uint32
		if parts, sum, err = divide(body); err != nil {
			break
		}
		if len(parts) == 1 {
			err = s.upload(ctx, name, parts[0])
		} else {
			err = s.uploadParts(ctx, name, parts, sum)
		}
		if code := google.Code(err); try == 2 || code != http.StatusBadRequest && code != http.StatusNotFound && code != http.StatusGone {
			break
		}
		err = nil
	}
	return s.explain(err, "write", name)
}

// divide reads a body through for its checksums. The bucket refuses what does not
// match them, so a file that changes afterwards is never stored torn.
func divide(body *io.SectionReader) (parts []part, sum uint32, err error) {
	size, whole := body.Size(), crc32.New(castagnoli)
	partSize := max(minPartSize, (size+maxParts-1)/maxParts)
	for off := int64(0); err == nil && (off == 0 || off < size); off += partSize {
		length, own := min(partSize, size-off), crc32.New(castagnoli)
		if _, err = io.CopyN(io.MultiWriter(whole, own), io.NewSectionReader(body, off, length), length); err == io.EOF { //nolint:errorlint // CopyN gives this very value
			err = io.ErrUnexpectedEOF
		}
		parts = append(parts, part{io.NewSectionReader(body, off, length), own.Sum32()})
	}
	return parts, whole.Sum32(), err
}

func (s *Store) upload(ctx context.Context, name string, p part) error {
	held := max(bufferSize(p.body.Size()), googleapi.MinUploadChunkSize)
	if err := buffers.Acquire(ctx, held); err != nil {
		return err
	}
	defer buffers.Release(held)
	_, err := s.objects.Insert(s.Name, &storage.Object{Name: name, Crc32c: encodeSum(p.sum)}).
		Media(p.body, mediaOptions(p.body.Size())...).Fields("name").Context(ctx).Do()
	return err
}

func (s *Store) uploadParts(ctx context.Context, name string, parts []part, sum uint32) error {
	folder := store.PartDir + "/" + rand.Text()
	defer func() { _ = s.Delete(context.WithoutCancel(ctx), folder) }() // or gc does
	join := &storage.ComposeRequest{Destination: &storage.Object{ContentType: "application/octet-stream", Crc32c: encodeSum(sum)}}
	group, groupCtx := errgroup.WithContext(ctx)
	group.SetLimit(parallelParts)
	for i, p := range parts {
		partName := s.Object(fmt.Sprintf("%s/%d", folder, i))
		join.SourceObjects = append(join.SourceObjects, &storage.ComposeRequestSourceObjects{Name: partName})
		group.Go(func() error { return s.upload(groupCtx, partName, p) })
	}
	if err := group.Wait(); err != nil {
		return err
	}
	_, err := s.objects.Compose(s.Name, name, join).Context(ctx).Do()
	return err
}

// CopyFrom implements store.Copier.
func (s *Store) CopyFrom(ctx context.Context, key string, src store.Store, srcKey string) error {
	from, ok := src.(Vault)
	if !ok || from.project != s.project {
		return errors.ErrUnsupported
	}
	if err := cmp.Or(store.CheckKey(key), store.CheckKey(srcKey)); err != nil {
		return err
	}
	for call := s.objects.Rewrite(from.Name, from.Object(srcKey), s.Name, s.Object(key), &storage.Object{}).Context(ctx); ; {
		answer, err := call.Do()
		if err != nil || answer.Done {
			return s.explain(err, "copy", from.Object(srcKey))
		}
		call.RewriteToken(answer.RewriteToken)
	}
}
