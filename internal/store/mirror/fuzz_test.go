//go:build unix

package mirror_test

import (
	"context"
	"io"
	"strings"
	"testing"

	"github.com/sortie/sortie/internal/store"
	"github.com/sortie/sortie/internal/store/dir"
	"github.com/sortie/sortie/internal/store/mirror"
	"github.com/sortie/sortie/test/testenv"
)

// obliging is a store that has a value under any key, however odd.
type obliging struct{ store.Store }

func (obliging) Get(context.Context, string, int64) (io.ReadCloser, error) {
	return io.NopCloser(strings.NewReader("content")), nil
}

// FuzzListing pulls two listings into one folder, as a second collect does, so the second meets the links of the first.
func FuzzListing(f *testing.F) {
	for _, entries := range [][2]string{
		{
			`{"path":"a/b","size":7,"modified":"2025-01-01T00:00:00Z","mode":493},{"path":"c","dir":true}`,
			`{"path":"a","size":7},{"path":"c/d","link":"../a"}`,
		},
		{`{"path":"../victim","size":7}`, `{"path":"/victim","size":7}`},
		{`{"path":{"base64":"Li4vbmV3"},"dir":true}`, `{"path":"../new","link":"a"}`},
		{`{"path":"a","link":"../next-door"},{"path":"a/victim"}`, `{"path":"a/victim"},{"path":"a/new","dir":true}`},
		{`{"path":"a","link":"/next-door"}`, `{"path":"a/victim/b"},{"path":"a/new","link":"b"}`},
		{`{"path":"a","link":"/victim"}`, `{"path":"a","modified":"2001-01-01T00:00:00Z"}`},
		{
			`{"path":"..","size":-1},{"path":"."},{"path":""},null`,
			`{"path":"../next-door"},{"path":"a\u0000","dir":true,"link":"b"}`,
		},
		{
			`{"path":"a","packed":true,"size":3},{"path":"b","packed":true,"offset":1,"size":9}`,
			`{"path":"c","packed":true,"offset":-1,"size":-1}`,
		},
		{`{"path":"/"}`, `{"path":`},
	} {
		f.Add(`{"version":1,"entries":[`+entries[0]+`]}`, `{"version":1,"entries":[`+entries[1]+`]}`)
	}
	f.Fuzz(func(t *testing.T, first, second string) {
		fence := testenv.NewFence(t, "store", "work")
		s := dir.Store(fence.Path("store"))
		work := fence.Root("work")
		content := mirror.From(t.Context(), obliging{})
		for _, data := range []string{first, second} {
			testenv.Write(t, s.Path(""), map[string]string{"work.json": data})
			var listing mirror.Listing
			if store.GetJSON(t.Context(), s, "work.json", &listing) != nil {
				continue
			}
			for i, e := range listing.Entries {
				listing.Entries[i].Path = testenv.Near(fence, e.Path)
				listing.Entries[i].Link = testenv.Near(fence, e.Link)
			}
			// Each may refuse.
			_ = mirror.Pull(content, listing, work, io.Discard)
			_ = mirror.Order(listing, work)
			fence.Check()
		}
	})
}
