package ssh

import (
	"bufio"
	"bytes"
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

// In the answer to a gather each value follows its length. A negative length is that of a wireError.

// Gather implements store.Gatherer.
func (s remoteStore) Gather(ctx context.Context, keys []string) iter.Seq2[io.Reader, error] {
	return func(yield func(io.Reader, error) bool) {
		body, broken := s.sendJSON(ctx, s.path("gather", ""), text.Convert[text.Raw](keys))
		if broken == nil {
			defer body.Close()
		}
		answer, value := bufio.NewReaderSize(body, 64<<10), &io.LimitedReader{}
		for range keys {
			var size int64
			if broken == nil {
				_, broken = io.Copy(io.Discard, value) // what the caller left of the last one
			}
			if broken == nil {
				broken = binary.Read(answer, binary.BigEndian, &size)
			}
			*value = io.LimitedReader{R: answer, N: max(size, -size)}
			err := broken
			if err == nil && size < 0 {
				err = readRefusal(value)
			}
			if !yield(value, err) {
				return
			}
		}
	}
}

func serveGather(site *target.Site, w http.ResponseWriter, r *http.Request) error {
	var keys []text.Raw
	if err := json.NewDecoder(r.Body).Decode(&keys); err != nil {
		return err
	}
	answer := bufio.NewWriterSize(struct{ io.Writer }{w}, 128<<10)
	for _, key := range keys {
		if writeValue(r.Context(), answer, storeOf(site, r), string(key)) != nil {
			panic(http.ErrAbortHandler) // the way to tell the client that the body is not whole
		}
	}
	return answer.Flush()
}

// writeValue fails only if the answer cannot go on.
func writeValue(ctx context.Context, w io.Writer, s dir.Store, key string) error {
	var info os.FileInfo
	value, err := s.Get(ctx, key, 0)
	if err == nil {
		defer value.Close()
		info, err = value.(*os.File).Stat()
	}
	if err == nil && info.IsDir() {
		err = errors.New(key + " is a folder")
	}
	if err != nil {
		refusal, _ := json.Marshal(toWire(err)) // it is plain data
		return writeSized(w, -int64(len(refusal)), bytes.NewReader(refusal))
	}
	return writeSized(w, info.Size(), value)
}

func writeSized(w io.Writer, size int64, content io.Reader) error {
	err := binary.Write(w, binary.BigEndian, size)
	if err == nil {
		_, err = io.CopyN(w, content, max(size, -size))
	}
	return err
}
