package process

import (
	"fmt"
	"os"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// reaped returns the CPU time of the descendants that have ended, and the peak memory of the largest.
func reaped() (cpu time.Duration, largest int64) {
	var usage unix.Rusage
	_ = unix.Getrusage(unix.RUSAGE_CHILDREN, &usage) // The arguments are valid.
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano()), usage.Maxrss << 10
}

// proportional returns the memory of some processes, with each shared page split between its sharers.
func proportional(pids []int, otherwise int64) (total int64) {
	for _, pid := range pids {
		rollup, _ := os.ReadFile(fmt.Sprintf("/proc/%d/smaps_rollup", pid))
		_, rest, _ := strings.Cut(string(rollup), "\nPss:")
		var kB int64
		_, _ = fmt.Sscan(rest, &kB) // It may just have ended.
		total += kB << 10
	}
	if total == 0 {
		return otherwise
	}
	return total
}
