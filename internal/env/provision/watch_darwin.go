package provision

import (
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"time"
)

// longAgo is before any file's modification. macOS updates only an access time that is.
var longAgo = time.Date(2000, time.January, 1, 0, 0, 0, 0, time.UTC)

// An accessTimeWatch is a folder whose files' access times have been set back.
type accessTimeWatch string

func startWatch(folder string) watch {
	err := walk(folder, func(name string, entry fs.DirEntry) error {
		if !entry.Type().IsRegular() {
			return nil
		}
		return os.Chtimes(filepath.Join(folder, name), longAgo, time.Time{})
	})
	if err != nil {
		return blindWatch{}
	}
	return accessTimeWatch(folder)
}

func (w accessTimeWatch) opened() (map[string]bool, bool) {
	names := map[string]bool{}
	err := walk(string(w), func(name string, entry fs.DirEntry) error {
		info, err := entry.Info()
		if err != nil {
			return err
		}
		// Reading an empty file need not touch its access time.
		mayBeRead := info.Size() == 0 || info.Sys().(*syscall.Stat_t).Atimespec.Sec != longAgo.Unix()
		if info.Mode().IsRegular() && mayBeRead {
			names[name] = true
		}
		return nil
	})
	return names, err == nil && names[probeFile]
}

func (accessTimeWatch) close() {}
