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
		_ = f.Close() // It was only read.
	}
	*l = Lease{}
}

// Acquire waits until n of the pool are free and takes them. If it must wait, it first calls waiting.
func Acquire(ctx context.Context, lockDir string, pool []GPU, n int, waiting func()) (*Lease, error) {
	// Only the run that holds the turn may take GPUs, so small runs cannot starve a large one.
	var turn *os.File
	defer func() {
		if turn != nil {
			_ = turn.Close() // It was only read.
		}
	}()

	pause := backoff.Backoff{Min: 10 * time.Millisecond, Max: 500 * time.Millisecond}
	for try := 0; ; try++ {
		var err error
		if turn == nil {
			turn, err = tryLock(lockDir, fmt.Sprint(pool))
		}
		lease := &Lease{}
		if turn != nil {
			err = lease.takeFree(lockDir, pool, n)
		}
		if len(lease.GPUs) == n {
			return lease, nil
		}
		lease.Release()
		if err != nil {
			return nil, err
		}

		if try == 0 {
			waiting()
		}
		if err := pause.Wait(ctx); err != nil {
			return nil, err
		}
	}
}

// takeFree adds free GPUs of the pool to the lease, until it has n.
func (l *Lease) takeFree(lockDir string, pool []GPU, n int) error {
	for _, g := range pool {
		if len(l.GPUs) == n {
			break
		}
		file, err := tryLock(lockDir, g.UUID)
		if err != nil {
			return err
		}
		if file != nil {
			l.GPUs = append(l.GPUs, g)
			l.Files = append(l.Files, file)
		}
	}
	return nil
}

// tryLock returns the locked file for subject, or nil if someone else holds it.
func tryLock(dir, subject string) (*os.File, error) {
	sum := sha256.Sum256([]byte(subject))
	path := filepath.Join(dir, fmt.Sprintf("sortie-gpu-%x.lock", sum[:8]))
	// O_CREAT alone is refused on another user's file in /tmp.
	f, err := os.OpenFile(path, os.O_RDONLY|os.O_CREATE|os.O_EXCL, 0o444)
	if err == nil {
		_ = f.Chmod(0o444) // Other users must be able to open it, whatever the umask.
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
