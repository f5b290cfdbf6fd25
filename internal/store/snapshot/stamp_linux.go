package snapshot

import (
	"io/fs"
	"syscall"
)

// StampOf returns a file's stamp.
func StampOf(info fs.FileInfo) Stamp {
	stat := info.Sys().(*syscall.Stat_t)
	return Stamp{Size: info.Size(), Modified: stat.Mtim.Nano(), Changed: stat.Ctim.Nano(), Inode: stat.Ino}
}
