package gpu

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/sortie/sortie/internal/lib/backoff"
	"github.com/sortie/sortie/internal/lib/process"
)

// LockDir holds a lock file for each GPU. It is the same for every user and
// every root, since they all share the devices.
const LockDir = "/tmp"

// A Lease is a set of GPUs that no other sortie run holds. The kernel ends it
// when the last process that has its files ends, however that happens.
type Lease struct {
	GPUs  []GPU
	Files []*os.File
}

// Release gives the GPUs back.
func (l *Lease) Release() {
	for _, f := range l.Files {
		_ = f.Close() // it was only read
	}
	*l = Lease{}
}

// Acquire waits until n of the pool are free and takes them. If it must wait, it first calls waiting.
func Acquire(ctx context.Context, lockDir string, pool []GPU, n int, waiting func()) (*Lease, error) {
	// Only the run that holds the turn may take GPUs, so small runs cannot starve a large one.
	var turn *os.File
	lease := &Lease{}
	for pause, told := (backoff.Backoff{Min: 10 * time.Millisecond, Max: 500 * time.Millisecond}), false; ; {
		var err error
		if turn == nil {
			if turn, err = tryLock(lockDir, fmt.Sprint(pool)); turn != nil {
				defer turn.Close()
			}
		}
		for i := 0; turn != nil && err == nil && i < len(pool) && len(lease.GPUs) < n; i++ {
			var f *os.File
			if f, err = tryLock(lockDir, pool[i].UUID); f != nil {
				lease.GPUs, lease.Files = append(lease.GPUs, pool[i]), append(lease.Files, f)
			}
		}
		if len(lease.GPUs) == n {
			return lease, nil
		}
		lease.Release()
		if err != nil {
			return nil, err
		}
		if !told {
			waiting()
			told = true
		}
		if err := pause.Wait(ctx); err != nil {
			return nil, err
		}
	}
}

// tryLock returns the locked file for subject, or nil if someone else holds it.
func tryLock(dir, subject string) (*os.File, error) {
	sum := sha256.Sum256([]byte(subject))
	path := filepath.Join(dir, fmt.Sprintf("sortie-gpu-%x.lock", sum[:8]))
	// O_CREAT alone is refused on another user's file in /tmp.
	f, err := os.OpenFile(path, os.O_RDONLY|os.O_CREATE|os.O_EXCL, 0o444)
	if err == nil {
		_ = f.Chmod(0o444) // whatever the umask, other users must be able to open it
	} else if errors.Is(err, fs.ErrExist) {
		f, err = os.Open(path)
	}
	if err != nil {
		return nil, err
	}
	locked, err := process.TryLock(f)
	if !locked {
		return nil, errors.Join(err, f.Close())
	}
	return f, nil
}
