package snapshot

import (
	"io/fs"
	"syscall"
)

// StampOf returns a file's stamp.
func StampOf(info fs.FileInfo) Stamp {
	stat := info.Sys().(*syscall.Stat_t)
	return Stamp{info.Size(), stat.Mtim.Nano(), stat.Ctim.Nano(), stat.Ino}
}
