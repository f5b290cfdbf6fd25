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

// A Source opens the content of listed files.
type Source struct {
	// Open returns the value that an entry's Key names, from its Offset on.
	Open func(Entry) (io.ReadCloser, error)
	// gather, if set, reads many values in one call. It is a store.Gatherer's.
	gather func([]Entry) iter.Seq2[io.Reader, error]
}

// From is the source that reads a store.
func From(ctx context.Context, s store.Store) Source {
	source := Source{Open: func(e Entry) (io.ReadCloser, error) { return s.Get(ctx, string(e.Key), e.Offset) }}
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

// batches deals a listing's files into requests.
func (s Source) batches(l Listing) (batches [][]Entry) {
	packs := map[text.Raw][]Entry{}
	var bytes int64
	for _, e := range l.Entries {
		if !e.IsFile() {
			continue
		}
		if e.Packed {
			packs[e.Key] = append(packs[e.Key], e)
			continue
		}
		bytes += e.Size
		if s.gather == nil || batches == nil || len(batches[len(batches)-1]) == batchFiles || bytes > batchBytes {
			batches = append(batches, nil)
			bytes = e.Size
		}
		batches[len(batches)-1] = append(batches[len(batches)-1], e)
	}
	for _, pack := range packs {
		slices.SortFunc(pack, func(a, b Entry) int { return cmp.Or(cmp.Compare(a.Offset, b.Offset), cmp.Compare(a.Size, b.Size)) })
		batches = append(batches, pack)
	}
	return batches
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
func (s Source) readPack(files []Entry, use func(Entry, io.Reader, error)) {
	pack, err := s.Open(files[0])
	if err == nil {
		defer pack.Close()
	}
	position := files[0].Offset
	for _, e := range files {
		if err == nil && (e.Offset < position || e.Size < 0) {
			err = errors.New("its listing is damaged")
		}
		if err == nil {
			_, err = io.CopyN(io.Discard, pack, e.Offset-position)
		}
		content := &section{pack, e.Size}
		use(e, content, err)
		if err == nil {
			position = e.Offset + e.Size - content.left
		}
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
