package snapshot

import (
	"io/fs"
	"syscall"
)

// StampOf returns a file's stamp.
func StampOf(info fs.FileInfo) Stamp {
	stat := info.Sys().(*syscall.Stat_t)
	return Stamp{info.Size(), stat.Mtimespec.Nano(), stat.Ctimespec.Nano(), stat.Ino}
}
