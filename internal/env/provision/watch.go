package provision

import (
	"io/fs"
	"path/filepath"
)

// probeFile is a file in the project's copy that every build reads. If that read is not
// seen, then reads cannot be seen on this filesystem.
const probeFile = ".sortie-probe"

// A watch notes which files below a folder are opened, by any process.
type watch interface {
	// opened returns the files so far, as paths from the folder. It returns false if some may have been missed.
	opened() (names map[string]bool, complete bool)
	close()
}

// walk visits all that is below a folder, and the folder itself. name is the path from there, with slashes.
func walk(folder string, visit func(name string, entry fs.DirEntry) error) error {
	return filepath.WalkDir(folder, func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		name, err := filepath.Rel(folder, path)
		if err != nil {
			return err
		}
		return visit(filepath.ToSlash(name), entry)
	})
}

// A blindWatch stands in where there can be no watch.
type blindWatch struct{}

func (blindWatch) opened() (map[string]bool, bool) { return nil, false }

func (blindWatch) close() {}
