//go:build unix

package snapshot_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/klauspost/compress/zstd"

	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/store"
	"github.com/sortie/sortie/internal/store/dir"
	"github.com/sortie/sortie/internal/store/snapshot"
	"github.com/sortie/sortie/test/testenv"
)

// FuzzManifest is someone who can write to the store, and so makes every hash fit.
// A chunk that names no pack is in one that holds "content".
func FuzzManifest(f *testing.F) {
	const chunk = `"chunks":[{"size":7}]`
	for _, entries := range []string{
		`{"path":"a/b","kind":"exec",` + chunk + `},{"path":"empty","kind":"dir"},{"path":"l","kind":"link","link":"a/b"}`,
		`{"path":"../victim","kind":"file",` + chunk + `}`,
		`{"path":"/victim","kind":"file"}`,
		`{"path":{"base64":"Li4vbmV3"},"kind":"dir"}`,
		`{"path":"a/../../new","kind":"link","link":"x"}`,
		`{"path":"a","kind":"link","link":"../next-door"},{"path":"a/victim","kind":"file",` + chunk + `}`,
		`{"path":"a","kind":"link","link":"/victim"},{"path":"a","kind":"file"}`,
		`{"path":"a","kind":"link","link":"/victim"},{"path":"a","kind":"other",` + chunk + `}`,
		`{"path":"a","kind":"link","link":"."},{"path":"b","kind":"link","link":"a/.."},{"path":"c/../b/new","kind":"file"}`,
		`{"path":"a","kind":"file","chunks":[{"offset":-1,"size":2}]}`,
		`{"path":"a","kind":"file","chunks":[{"size":7},{"size":-9},{"offset":9223372036854775807,"size":9223372036854775807}]}`,
		`{"path":"a","kind":"file","chunks":[{"pack":"../../victim","size":1}]}`,
		`{"path":"","kind":"file"},{"path":".","kind":"link"},{"path":"a\u0000","kind":"dir"},null`,
		`{"path":`,
	} {
		f.Add([]byte(`{"version":1,"entries":[` + entries + `]}`))
	}
	encoder, err := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1))
	testenv.Must(f, err)

	f.Fuzz(func(t *testing.T, data []byte) {
		fence := testenv.NewFence(t, "store", "work")
		s := dir.Store(fence.Path("store"))
		put := func(blob []byte) plan.Blob {
			pack := encoder.EncodeAll(blob, nil)
			testenv.Write(t, s.Path(snapshot.PackDir), map[string]string{snapshot.Hash(pack): string(pack)})
			return plan.Blob{Hash: snapshot.Hash(blob), Pack: snapshot.Hash(pack), Size: int64(len(blob))}
		}
		encode := func(document any) []byte {
			data, err := store.Encode(document)
			testenv.Must(t, err)
			return data
		}
		content := put([]byte("content"))
		var page struct {
			Entries []snapshot.Entry `json:"entries"`
		}
		if json.Unmarshal(data, &page) == nil {
			for i := range page.Entries {
				e := &page.Entries[i]
				e.Path = testenv.Near(fence, e.Path)
				e.Link = testenv.Near(fence, e.Link)
				for j, chunk := range e.Chunks {
					e.Chunks[j].Hash = cmp.Or(chunk.Hash, content.Hash)
					e.Chunks[j].Pack = cmp.Or(testenv.Near(fence, chunk.Pack), content.Pack)
				}
			}
			data = encode(page)
		}
		root := put(encode(map[string][]plan.Blob{"pages": {put(data)}}))

		entries, err := snapshot.Manifest(t.Context(), s, plan.Snapshot{ID: idOf(page.Entries), Manifest: root})
		if err == nil {
			for _, e := range entries {
				_, _ = snapshot.ReadFile(t.Context(), s, e) // It may refuse, as may Unpack.
			}
			_ = snapshot.Unpack(t.Context(), s, entries, fence.Root("work"), time.Unix(1e9, 0))
		}
		fence.Check()
	})
}

// idOf follows docs/formats.md.
func idOf(entries []snapshot.Entry) string {
	slices.SortStableFunc(entries, func(a, b snapshot.Entry) int { return cmp.Compare(a.Path, b.Path) })
	var all []byte
	for _, e := range entries {
		all = fmt.Appendf(all, "%s\x00%s\x00%s\x00", e.Path, e.Kind, e.Link)
		for _, chunk := range e.Chunks {
			all = append(all, chunk.Hash...)
		}
		all = append(all, 0)
	}
	return snapshot.Hash(all)
}
