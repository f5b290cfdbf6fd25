//go:build unix

package dir

import (
	"math"

	"golang.org/x/sys/unix"
)

// Free returns the bytes that an ordinary user may still write to the store's filesystem.
func (s Store) Free() (int64, error) {
	var stat unix.Statfs_t
	call := s.begin("Free", ".")
	err := unix.Statfs(string(s), &stat)
	call.End(err)
	if err != nil {
		return 0, err
	}
	if stat.Blocks == 0 { // Some FUSE filesystems report no size at all.
		return math.MaxInt64, nil
	}
	return int64(stat.Bavail) * int64(stat.Bsize), nil //nolint:unconvert // the types differ between systems
}
