//go:build !linux

package process

import "os"

const canAdopt = false

// Adopt does nothing: only Linux lets a process inherit orphans.
func Adopt() error { return nil }

// Self returns a path to this program.
func Self() (string, error) { return os.Executable() }

// OOMKills is 0: only Linux counts them.
func OOMKills() int { return 0 }

func currentFamily() family     { return wholeFamily() }
func childless() bool           { return false }
func bootID() string            { return "" } // Start times are absolute on these systems.
func interpreter(p info) string { return p.name }
func commandLine(p info) string { return p.name }

// OpenForWriting is empty: only Linux shows what other processes have open.
func OpenForWriting() []string { return nil }
