//go:build unix

package target

import (
	"io/fs"
	"syscall"
)

// hardLinks returns a file's inode, and how many names it has.
func hardLinks(info fs.FileInfo) (inode, names uint64) {
	stat := info.Sys().(*syscall.Stat_t)
	return stat.Ino, uint64(stat.Nlink) //nolint:unconvert // The type differs between systems.
}
