package ssh

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"iter"
	"net"
	"net/http"
	"slices"

	"github.com/golang/snappy"

	"github.com/sortie/sortie/internal/target"
)

// Watch implements target.Target.
func (c *Client) Watch(ctx context.Context, q target.Query) iter.Seq2[target.Update, error] {
	return func(yield func(target.Update, error) bool) {
		body, err := c.sendJSON(ctx, "/watch", q)
		if err != nil {
			yield(target.Update{}, err)
			return
		}
		defer body.Close()

		frames := &frameReader{r: body}
		for {
			update, err := frames.next()
			if err == io.EOF { //nolint:errorlint // Only a clean end between frames is this very value.
				return
			}
			if !yield(update, err) || err != nil {
				return
			}
		}
	}
}

func serveWatch(site *target.Site, w http.ResponseWriter, r *http.Request) error {
	var q target.Query
	if err := json.NewDecoder(r.Body).Decode(&q); err != nil {
		return err
	}

	frames := &frameWriter{w: w}
	for update, err := range site.Watch(r.Context(), q) {
		f := frame{Update: update}
		if err != nil {
			f.Error = toWire(err)
		}
		// Either fails only if the client has gone.
		if frames.write(f) != nil {
			break
		}
		if q.Follow && http.NewResponseController(w).Flush() != nil {
			break
		}
	}
	return nil
}

// A frame is one item of a watch. On the wire it is two lengths, its JSON, and then a chunk's data.
type frame struct {
	Update target.Update `json:"update"`
	Error  *wireError    `json:"error,omitempty"`
	// IsPacked says that the data is compressed. That costs less than ssh's cipher would for the bytes that it saves.
	IsPacked bool `json:"is_packed,omitempty"`
}

// leastPacked is the smallest chunk that is worth compressing.
const leastPacked = 16 << 10

// A frameWriter reuses its buffer.
type frameWriter struct {
	w      io.Writer
	packed []byte
}

func (w *frameWriter) write(f frame) error {
	var data []byte
	if f.Update.Chunk != nil {
		data = f.Update.Chunk.Data
	}
	if len(data) >= leastPacked {
		f.IsPacked = true
		w.packed = snappy.Encode(w.packed[:cap(w.packed)], data)
		data = w.packed
	}
	head, err := json.Marshal(f)
	if err != nil {
		return err
	}

	sizes := binary.BigEndian.AppendUint32(nil, uint32(len(head)))
	sizes = binary.BigEndian.AppendUint32(sizes, uint32(len(data)))
	parts := net.Buffers{sizes, head, data}
	_, err = parts.WriteTo(w.w)
	return err
}

// A frameReader reuses its buffer, so a chunk's data lasts until the next frame is read.
type frameReader struct {
	r        io.Reader
	buffer   []byte
	unpacked []byte
}

// next returns the next frame's update, or its error.
func (r *frameReader) next() (target.Update, error) {
	var sizes [8]byte
	if _, err := io.ReadFull(r.r, sizes[:]); err != nil {
		return target.Update{}, err
	}
	headSize := int(binary.BigEndian.Uint32(sizes[:4]))
	size := headSize + int(binary.BigEndian.Uint32(sizes[4:]))

	r.buffer = slices.Grow(r.buffer[:0], size)[:size]
	if _, err := io.ReadFull(r.r, r.buffer); err != nil {
		return target.Update{}, fmt.Errorf("reading a frame: %w", err)
	}

	var f frame
	if err := json.Unmarshal(r.buffer[:headSize], &f); err != nil {
		return target.Update{}, err
	}
	if f.Error != nil {
		return target.Update{}, f.Error
	}
	if f.Update.Chunk == nil {
		return f.Update, nil
	}
	var err error
	f.Update.Chunk.Data = r.buffer[headSize:]
	if f.IsPacked {
		r.unpacked, err = snappy.Decode(r.unpacked[:cap(r.unpacked)], f.Update.Chunk.Data)
		f.Update.Chunk.Data = r.unpacked
	}
	return f.Update, err
}
