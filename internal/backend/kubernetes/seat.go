package kubernetes

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strconv"
	"time"

	"github.com/sortie/sortie/internal/lib/backoff"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/store"
)

// A seat is one node's place in a run. The pods that fill it, one after another, each claim its next number.
//
// Kubernetes may replace a pod that still lives, as when its node has lost touch with the cluster but not with
// the store. So each pod looks out for the next number, and a pod that replaces another waits until that one has looked.
type seat struct {
	store  store.Store
	folder run.Folder
	// machine is the node's place in Plan.Machines.
	machine int
}

func (s seat) dir() string { return fmt.Sprintf("%s/seats/%d", s.folder.Launch(), s.machine) }

func (s seat) key(number int) string { return s.dir() + "/" + strconv.Itoa(number) }

// count returns how many pods have had the seat.
func (s seat) count(ctx context.Context) (int, error) {
	entries, err := store.Entries(ctx, s.store, s.dir())
	return len(entries), err
}

// holder returns the name of the pod that has claimed a number.
func (s seat) holder(ctx context.Context, number int) (string, error) {
	name, err := store.Read(ctx, s.store, s.key(number))
	return string(name), err
}

// take claims the next number for a pod. The first is 1.
func (s seat) take(ctx context.Context, podName string) (int, error) {
	taken, err := s.count(ctx)
	if err != nil {
		return 0, err
	}
	for number := taken + 1; ; number++ {
		err := s.store.Create(ctx, s.key(number), []byte(podName))
		if !errors.Is(err, fs.ErrExist) {
			return number, err
		}
	}
}

// looksToWait is how many of its predecessor's looks a pod waits out, since one may be late.
const looksToWait = 4

// occupy takes the seat, and returns once no earlier pod can be at work. It returns how many there have been.
// From then on it looks at the seat at this interval until ctx ends, and calls replaced if another pod has it.
func (s seat) occupy(ctx context.Context, podName string, interval time.Duration, replaced func()) (int, error) {
	number, err := s.take(ctx, podName)
	if err != nil {
		return 0, err
	}

	go func() {
		for backoff.Sleep(ctx, interval) == nil {
			// A pod that cannot read the store cannot write to it either, and looks again.
			if isTaken, _ := store.Exists(ctx, s.store, s.key(number+1)); isTaken {
				replaced()
				return
			}
		}
	}()

	if number == 1 {
		return 0, nil
	}
	return number - 1, backoff.Sleep(ctx, looksToWait*interval)
}
