//go:build !faults

package fault

// Read marks a call that changes nothing.
func Read(_, _ string) error { return nil }

// Write makes a call that changes something. lost is the error of one whose answer does not arrive.
func Write(_, _ string, _ error, call func() error) error { return call() }
