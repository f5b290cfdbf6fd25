package files

import (
	"io"
	"io/fs"
	"os"
	"runtime"

	"github.com/go-git/go-git/v5/plumbing/filemode"

	"github.com/sortie/sortie/internal/store/snapshot"
)

// kindOf says what a regular file is to a snapshot.
func kindOf(path string, info fs.FileInfo, tracked filemode.FileMode) (kind snapshot.Kind, link string) {
	if runtime.GOOS == "windows" {
		return kindWithoutModes(path, tracked)
	}
	if info.Mode()&0o100 != 0 {
		return snapshot.Executable, ""
	}
	return snapshot.Regular, ""
}

// kindWithoutModes goes by git's index, or else by a #! line.
func kindWithoutModes(path string, tracked filemode.FileMode) (kind snapshot.Kind, link string) {
	switch tracked {
	case filemode.Executable:
		return snapshot.Executable, ""
	case filemode.Symlink: // checked out as a file that holds where it leads
		return snapshot.Link, readLine(path)
	case filemode.Empty:
		if f, err := os.Open(path); err == nil {
			defer f.Close()
			if head, _ := io.ReadAll(io.LimitReader(f, 2)); string(head) == "#!" {
				return snapshot.Executable, ""
			}
		}
	}
	return snapshot.Regular, ""
}
