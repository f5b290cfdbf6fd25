//go:build !linux

package process

import "time"

// Only Linux is measured.

func reaped() (cpu time.Duration, largest int64) { return 0, 0 }

func proportional([]int, int64) int64 { return 0 }
