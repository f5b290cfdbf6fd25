//go:build unix

package input_test

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sortie/sortie/internal/store"
	"github.com/sortie/sortie/internal/store/dir"
	"github.com/sortie/sortie/internal/store/input"
	"github.com/sortie/sortie/internal/store/snapshot"
	"github.com/sortie/sortie/test/testenv"
)

// FuzzManifest assembles a tampered manifest, in which ONE and TWO stand for the hashes of the cache's two blobs.
func FuzzManifest(f *testing.F) {
	one, two := snapshot.Hash([]byte("111")), snapshot.Hash([]byte("222"))
	for _, entries := range []string{
		`{"path":"a/b","kind":"file","size":6,"chunks":["ONE","TWO"]},` +
			`{"path":"c","kind":"exec","size":3,"chunks":["ONE"]},{"path":"d","kind":"link","link":"c"}`,
		`{"path":"../new","kind":"file","size":3,"chunks":["ONE"]}`,
		`{"path":"/victim","kind":"exec","size":3,"chunks":["ONE"]}`,
		`{"path":"a/../../new","kind":"dir"}`,
		`{"path":"a","kind":"link","link":"../next-door"},{"path":"a/new","kind":"file"},{"path":"a/other","kind":"link","link":"b"}`,
		`{"path":"a","kind":"file","size":9,"chunks":["../../victim"]}`,
		`{"path":"a","kind":"exec","size":9,"chunks":["../../victim"]}`,
		`{"path":"a","kind":"file","size":9,"chunks":["../../victim","../../victim"]}`,
		`{"path":"a","kind":"file","chunks":[""]},{"path":"","size":-1},null`,
		`{"path":`,
	} {
		f.Add(`{"version":1,"entries":[` + entries + `]}`)
	}
	f.Fuzz(func(t *testing.T, data string) {
		fence := testenv.NewFence(t, "cache", "copy", "tree")
		s := dir.Store(fence.Path("cache"))
		data = strings.NewReplacer("ONE", one, "TWO", two).Replace(data)
		testenv.Write(t, s.Path(""), map[string]string{
			input.BlobDir + "/" + one: "111",
			input.BlobDir + "/" + two: "222",
			input.ManifestDir + "/id": data,
		})
		m, err := input.ReadManifest(t.Context(), s, "id")
		if err != nil {
			return
		}
		for i, e := range m.Entries {
			m.Entries[i].Path = testenv.Near(fence, e.Path)
			m.Entries[i].Link = testenv.Near(fence, e.Link)
			for j, chunk := range e.Chunks {
				e.Chunks[j] = testenv.Near(fence, chunk)
			}
		}
		testenv.Must(t, store.PutJSON(t.Context(), s, input.ManifestDir+"/id", m))

		_ = input.Copy(t.Context(), dir.Store(fence.Path("copy")), s, "id") // It may refuse, as may Assemble.
		_ = input.Assemble(t.Context(), s, "id", fence.Path("tree"))
		fence.Check()
		testenv.Must(t, filepath.Walk(fence.Path("tree"), func(path string, info fs.FileInfo, err error) error {
			if err == nil && info.Mode().IsRegular() {
				if content, _ := os.ReadFile(path); len(content) > 0 && content[0] != '1' && content[0] != '2' {
					t.Errorf("%s holds %q, which is no blob", path, content)
				}
			}
			return nil
		}))
	})
}
