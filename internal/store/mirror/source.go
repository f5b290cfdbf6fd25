package mirror

import (
	"cmp"
	"context"
	"errors"
	"io"
	"iter"
	"slices"

	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/store"
)

// Over a far link, small files cost round trips, so they go in batches where the source has those.
const (
	batchFiles = 256
	batchBytes = 4 << 20
)

// largeFile is the size from which a store.LargeGetter pays.
const largeFile = 64 << 20

// A Source opens the content of listed files.
type Source struct {
	// Open returns the value that an entry's Key names, from its Offset on.
	Open func(Entry) (io.ReadCloser, error)
	// gather, if set, reads many values in one call. It is a store.Gatherer's.
	gather func([]Entry) iter.Seq2[io.Reader, error]
}

// From is the source that reads a store.
func From(ctx context.Context, s store.Store) Source {
	source := Source{
		Open: func(e Entry) (io.ReadCloser, error) {
			if getter, ok := s.(store.LargeGetter); ok && e.Size >= largeFile {
				return getter.GetLarge(ctx, string(e.Key), e.Offset)
			}
			return s.Get(ctx, string(e.Key), e.Offset)
		},
	}
	if gatherer, ok := s.(store.Gatherer); ok {
		source.gather = func(entries []Entry) iter.Seq2[io.Reader, error] {
			keys := make([]string, len(entries))
			for i, e := range entries {
				keys[i] = string(e.Key)
			}
			return gatherer.Gather(ctx, keys)
		}
	}
	return source
}

// Read returns the whole of one file.
func (s Source) Read(e Entry) (data []byte, err error) {
	s.read([]Entry{e}, func(_ Entry, content io.Reader, openErr error) {
		err = openErr
		if err == nil {
			data, err = io.ReadAll(content)
		}
	})
	return data, err
}

// Copy writes one file to w, less the bytes at its start that an earlier call has written.
func (s Source) Copy(w io.Writer, e Entry, skip int64) (written int64, err error) {
	e.Offset += skip
	e.Size -= skip
	s.read([]Entry{e}, func(_ Entry, content io.Reader, openErr error) {
		err = openErr
		if err == nil {
			written, err = io.Copy(w, content)
		}
	})
	return written, err
}

// batches deals a listing's files into requests. The files of one pack make one request.
func (s Source) batches(l Listing) [][]Entry {
	var loose []Entry
	packs := map[text.Raw][]Entry{}
	for _, e := range l.Entries {
		if !e.IsFile() {
			continue
		}
		if e.Packed {
			packs[e.Key] = append(packs[e.Key], e)
		} else {
			loose = append(loose, e)
		}
	}

	batches := s.looseBatches(loose)
	for _, pack := range packs {
		slices.SortFunc(pack, compareInPack)
		batches = append(batches, pack)
	}
	return batches
}

// looseBatches deals files that each have a value of their own into requests.
func (s Source) looseBatches(files []Entry) [][]Entry {
	if s.gather == nil {
		return slices.Collect(slices.Chunk(files, 1))
	}
	var batches [][]Entry
	var bytes int64
	for _, e := range files {
		last := len(batches) - 1
		if last >= 0 && len(batches[last]) < batchFiles && bytes+e.Size <= batchBytes {
			batches[last] = append(batches[last], e)
			bytes += e.Size
		} else {
			batches = append(batches, []Entry{e})
			bytes = e.Size
		}
	}
	return batches
}

// compareInPack orders files by offset. An empty file comes before the one that starts at the same place.
func compareInPack(a, b Entry) int {
	return cmp.Or(cmp.Compare(a.Offset, b.Offset), cmp.Compare(a.Size, b.Size))
}

// read calls use for each entry of a batch, with its content or why there is none.
func (s Source) read(batch []Entry, use func(Entry, io.Reader, error)) {
	switch {
	case batch[0].Packed:
		s.readPack(batch, use)
	case len(batch) > 1:
		for content, err := range s.gather(batch) {
			use(batch[0], content, err)
			batch = batch[1:]
		}
	default:
		content, err := s.Open(batch[0])
		use(batch[0], content, err)
		if err == nil {
			_ = content.Close() // It was only read.
		}
	}
}

// readPack reads, in one request, files that lie in one value in order of offset.
// Once the pack itself has failed, every later file fails in the same way.
func (s Source) readPack(files []Entry, use func(Entry, io.Reader, error)) {
	failAll := func(rest []Entry, err error) {
		for _, e := range rest {
			use(e, nil, err)
		}
	}
	pack, err := s.Open(files[0])
	if err != nil {
		failAll(files, err)
		return
	}
	defer pack.Close()

	position := files[0].Offset
	for i, e := range files {
		if e.Offset < position || e.Size < 0 {
			failAll(files[i:], errors.New("its listing is damaged"))
			return
		}
		if _, err := io.CopyN(io.Discard, pack, e.Offset-position); err != nil {
			failAll(files[i:], err)
			return
		}
		content := &section{Reader: pack, left: e.Size}
		use(e, content, nil)
		position = e.Offset + e.Size - content.left
	}
}

// A section is the next bytes of a reader, which fails if it has fewer.
type section struct {
	io.Reader
	left int64
}

func (s *section) Read(p []byte) (int, error) {
	if s.left == 0 {
		return 0, io.EOF
	}
	n, err := s.Reader.Read(p[:min(int64(len(p)), s.left)])
	s.left -= int64(n)
	if errors.Is(err, io.EOF) && s.left > 0 {
		err = io.ErrUnexpectedEOF
	}
	return n, err
}
