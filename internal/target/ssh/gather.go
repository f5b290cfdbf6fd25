package ssh

import (
	"bufio"
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"io"
	"iter"
	"net/http"
	"os"

	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/store/dir"
	"github.com/sortie/sortie/internal/target"
)

// Gather implements store.Gatherer. In the answer each value follows its length.
// A negative length is that of a wireError, which stands in for the value.
func (s remoteStore) Gather(ctx context.Context, keys []string) iter.Seq2[io.Reader, error] {
	return func(yield func(io.Reader, error) bool) {
		body, err := s.client.sendJSON(ctx, s.path("gather", ""), text.Convert[text.Raw](keys))
		if err == nil {
			defer body.Close()
		}

		answer := &gatherReader{r: bufio.NewReaderSize(body, 64<<10), broken: err}
		for range keys {
			if !yield(&answer.value, answer.advance()) {
				return
			}
		}
	}
}

// A gatherReader steps through the answer to a gather.
type gatherReader struct {
	r     io.Reader
	value io.LimitedReader
	// broken is the error of the call itself. Every later key gets it too.
	broken error
}

// advance moves on to the next value, and returns its error.
func (g *gatherReader) advance() error {
	var size int64
	if g.broken == nil {
		size, g.broken = g.readSize()
	}
	if g.broken != nil {
		g.value = io.LimitedReader{}
		return g.broken
	}

	if size < 0 {
		g.value = io.LimitedReader{R: g.r, N: -size}
		return readWireError(&g.value)
	}
	g.value = io.LimitedReader{R: g.r, N: size}
	return nil
}

// readSize skips what the caller has left of the last value, and reads the length of the next.
func (g *gatherReader) readSize() (int64, error) {
	if _, err := io.Copy(io.Discard, &g.value); err != nil {
		return 0, err
	}
	var size int64
	err := binary.Read(g.r, binary.BigEndian, &size)
	return size, err
}

func serveGather(site *target.Site, w http.ResponseWriter, r *http.Request) error {
	var keys []text.Raw
	if err := json.NewDecoder(r.Body).Decode(&keys); err != nil {
		return err
	}

	// The struct hides any ReadFrom, through which values would pass the buffer by.
	answer := bufio.NewWriterSize(struct{ io.Writer }{w}, 128<<10)
	s := storeOf(site, r)
	for _, key := range keys {
		if err := writeValue(r.Context(), answer, s, string(key)); err != nil {
			abortAnswer()
		}
	}
	return answer.Flush()
}

// writeValue writes a key's value, or why there is none. It fails only if the answer cannot go on.
func writeValue(ctx context.Context, w io.Writer, s dir.Store, key string) error {
	value, err := s.Get(ctx, key, 0)
	if err != nil {
		return writeValueError(w, err)
	}
	defer value.Close()

	info, err := value.(*os.File).Stat()
	if err != nil {
		return writeValueError(w, err)
	}
	if info.IsDir() {
		return writeValueError(w, errors.New(key+" is a folder"))
	}

	if err := binary.Write(w, binary.BigEndian, info.Size()); err != nil {
		return err
	}
	_, err = io.CopyN(w, value, info.Size())
	return err
}

func writeValueError(w io.Writer, cause error) error {
	encoded, _ := json.Marshal(toWire(cause)) // It is plain data.
	if err := binary.Write(w, binary.BigEndian, -int64(len(encoded))); err != nil {
		return err
	}
	_, err := w.Write(encoded)
	return err
}
