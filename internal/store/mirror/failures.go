package mirror

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"sync"

	"github.com/sortie/sortie/internal/lib/text"
)

// A PullError says which entries a Pull could not write.
type PullError struct {
	Names []string
	Cause error
}

func (e *PullError) Error() string {
	return fmt.Sprintf("could not copy %s: %v", text.Some(e.Names, 5), e.Cause)
}

func (e *PullError) Unwrap() error { return e.Cause }

// JoinPullErrors makes one error of those of several Pulls.
func JoinPullErrors(errs ...error) error {
	var all failures
	for _, err := range errs {
		failure, ok := errors.AsType[*PullError](err)
		if !ok {
			continue
		}
		for _, name := range failure.Names {
			all.add(name, failure.Cause)
		}
	}
	return all.err()
}

// failures gathers a PullError.
type failures struct {
	mu sync.Mutex
	PullError
}

// add notes an entry's error, if it has one. A file that has merely gone gives way to any other cause.
func (f *failures) add(name string, err error) {
	if err == nil {
		return
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.Names = append(f.Names, name)
	if f.Cause == nil || errors.Is(f.Cause, fs.ErrNotExist) {
		f.Cause = err
	}
}

func (f *failures) err() error {
	if f.Cause == nil {
		return nil
	}
	slices.Sort(f.Names)
	return &f.PullError
}
