package gpu

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/sortie/sortie/internal/lib/backoff"
	"github.com/sortie/sortie/internal/lib/process"
	"github.com/sortie/sortie/internal/lib/text"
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

// keep gives back all but these of the lease's GPUs.
func (l *Lease) keep(wanted []GPU) {
	var kept Lease
	for i, g := range l.GPUs {
		if slices.Contains(wanted, g) {
			kept.GPUs = append(kept.GPUs, g)
			kept.Files = append(kept.Files, l.Files[i])
		} else {
			_ = l.Files[i].Close() // It was only read.
		}
	}
	*l = kept
}

// A Request asks for some of a host's GPUs.
type Request struct {
	LockDir string
	// Pool has the GPUs that will do, and Count is how many of them are needed.
	Pool  []GPU
	Count int
	// Loads says what the GPUs are doing. One that it leaves out counts as idle.
	Loads func() []Load
	// MayShare allows GPUs that other programs use, if too few are idle.
	MayShare bool
	// Waiting is told what the request is waiting for, each time that this changes.
	Waiting func(why string)
}

// inUsePause is the time between two looks at GPUs that other programs use. Each look runs the vendor's tool.
const inUsePause = 5 * time.Second

// Acquire waits until enough of the pool are free, and takes those that are least used.
func (r Request) Acquire(ctx context.Context) (*Lease, error) {
	queue := turn{lockDir: r.LockDir, subject: fmt.Sprint(r.Pool)}
	defer queue.leave()

	pause := backoff.Backoff{Min: 10 * time.Millisecond, Max: 500 * time.Millisecond}
	var told string
	for {
		lease, inUse, err := r.try(&queue)
		if lease != nil || err != nil {
			return lease, err
		}
		if why := r.reasonToWait(inUse); why != told {
			told = why
			r.Waiting(why)
		}

		// Other programs may go on for days, and smaller runs need not wait for them too.
		if len(r.Pool)-len(inUse) < r.Count {
			queue.leave()
		}
		if len(inUse) > 0 {
			err = backoff.Sleep(ctx, inUsePause)
		} else {
			err = pause.Wait(ctx)
		}
		if err != nil {
			return nil, err
		}
	}
}

// try returns a lease if one can be had now. If not, it returns the GPUs that it has passed over for other programs.
func (r Request) try(queue *turn) (lease *Lease, inUse []GPU, err error) {
	isOurTurn, err := queue.take()
	if !isOurTurn {
		return nil, nil, err
	}
	lease = &Lease{}
	if err := lease.takeFree(r.LockDir, r.Pool); err != nil || len(lease.GPUs) < r.Count {
		lease.Release()
		return nil, nil, err
	}

	usable, inUse := rank(lease.GPUs, r.Loads())
	if r.MayShare {
		usable = append(usable, inUse...)
	}
	if len(usable) < r.Count {
		lease.Release()
		return nil, inUse, nil
	}
	lease.keep(usable[:r.Count])
	return lease, nil, nil
}

// rank divides GPUs into those that are idle and those in use. In each list the emptiest comes first.
func rank(gpus []GPU, loads []Load) (idle, inUse []GPU) {
	loadOf := map[string]Load{}
	for _, load := range loads {
		loadOf[load.UUID] = load
	}
	const noise = 256 << 20 // Idle GPUs differ by some megabytes, and should stay in their order.
	byMemory := func(a, b GPU) int { return cmp.Compare(loadOf[a.UUID].Used/noise, loadOf[b.UUID].Used/noise) }

	for _, g := range slices.SortedStableFunc(slices.Values(gpus), byMemory) {
		if loadOf[g.UUID].isInUse() {
			inUse = append(inUse, g)
		} else {
			idle = append(idle, g)
		}
	}
	return idle, inUse
}

func (r Request) reasonToWait(inUse []GPU) string {
	needed := text.Count(r.Count, "GPU")
	if len(inUse) == 0 {
		return fmt.Sprintf("it needs %s, which other sortie runs hold", needed)
	}
	const format = "it needs %s, and other programs are using %d of the %d; " +
		"to run beside them, give the target `busy_gpus: share`"
	return fmt.Sprintf(format, needed, len(inUse), len(r.Pool))
}

// A turn is the right to take GPUs. One run has it at a time, so that small runs cannot starve a large one.
type turn struct {
	lockDir, subject string
	file             *os.File
}

func (t *turn) take() (isHeld bool, err error) {
	if t.file == nil {
		t.file, err = tryLock(t.lockDir, t.subject)
	}
	return t.file != nil, err
}

func (t *turn) leave() {
	if t.file != nil {
		_ = t.file.Close() // It was only read.
		t.file = nil
	}
}

// takeFree adds to the lease every GPU of the pool that no other run holds.
func (l *Lease) takeFree(lockDir string, pool []GPU) error {
	for _, g := range pool {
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
