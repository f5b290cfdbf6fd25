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

// kindWithoutModes is kindOf for a file system that has no executable bit. It goes by git's index, or else by a #! line.
func kindWithoutModes(path string, tracked filemode.FileMode) (kind snapshot.Kind, link string) {
	switch {
	case tracked == filemode.Symlink: // checked out as a file that holds where it leads
		return snapshot.Link, readTrimmed(path)
	case tracked == filemode.Executable, tracked == filemode.Empty && hasShebang(path):
		return snapshot.Executable, ""
	}
	return snapshot.Regular, ""
}

func hasShebang(path string) bool {
	f, err := os.Open(path)
	if err != nil {
		return false
	}
	defer f.Close()
	head, _ := io.ReadAll(io.LimitReader(f, 2)) // the upload reports a file that cannot be read
	return string(head) == "#!"
}
