package scaffold

import (
	"io"
	"os"
	"path/filepath"
	"slices"
	"unicode"
	"unicode/utf8"

	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/lib/units"
	"github.com/sortie/sortie/internal/project/files"
	"github.com/sortie/sortie/internal/store/snapshot"
)

// A project is the files that a run would get, so that nothing ignored is picked.
type project struct {
	*files.Tree
	// names is sorted.
	names []string
}

func projectOf(tree *files.Tree) project {
	p := project{Tree: tree}
	for _, file := range tree.Files {
		if file.Kind != snapshot.Folder && isText(file.Path) {
			p.names = append(p.names, file.Path)
		}
	}
	slices.Sort(p.names)
	return p
}

// isText reports whether a name can stand on a line of a job file.
func isText(name string) bool {
	return utf8.ValidString(name) && !slices.ContainsFunc([]rune(name), unicode.IsControl)
}

func (p project) has(name string) bool {
	_, found := slices.BinarySearch(p.names, name)
	return found
}

// first returns the first of the names that the project has, or "".
func (p project) first(names ...string) string {
	if i := slices.IndexFunc(names, p.has); i >= 0 {
		return names[i]
	}
	return ""
}

func (p project) filter(keep func(name string) bool) []string {
	return slices.DeleteFunc(slices.Clone(p.names), func(name string) bool { return !keep(name) })
}

// read returns the start of a file. One that cannot be read gives no clues, and a check will report it.
func (p project) read(name string) string {
	file, err := os.Open(filepath.Join(p.Dir, filepath.FromSlash(name)))
	if err != nil {
		return ""
	}
	defer file.Close()
	data, _ := io.ReadAll(io.LimitReader(file, units.MB))
	return text.Decode(data)
}
