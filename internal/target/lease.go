package target

import (
	"context"
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"strconv"
	"sync"
	"time"

	"github.com/sortie/sortie/internal/lib/backoff"
	"github.com/sortie/sortie/internal/lib/process"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/store"
)

// An agent that waits or notifies may be needed for weeks, and its host may restart. So it holds a lease on its
// run, and another agent takes over by claiming the next number. There is no lock to break, and a store of any kind will do.
const (
	leaseBeat = 15 * time.Second
	// An agent on another host is dead after this long without a beat.
	leaseSilence = 2 * time.Minute
)

// A leaseHolder is what a lease says of its agent.
type leaseHolder struct {
	claimant
	Host     string           `json:"host"`
	Process  process.Identity `json:"process"`
	Released bool             `json:"released,omitempty"`
}

func thisHost() string {
	host, _ := os.Hostname() // Without a name, it is judged by its beats.
	return host
}

// A leaseState is where a run's latest lease stands. Its number is 0 if the run has never had one.
type leaseState struct {
	number int
	holder leaseHolder
	isHeld bool
}

func leaseKey(folder run.Folder, number int) string {
	return folder.Agents() + "/" + strconv.Itoa(number)
}

func (s *Site) readLease(ctx context.Context, folder run.Folder) (leaseState, error) {
	entries, err := store.Entries(ctx, s.store, folder.Agents())
	if err != nil {
		return leaseState{}, err
	}
	var latest leaseState
	var lastBeat time.Time
	for _, entry := range entries {
		if number, _ := strconv.Atoi(entry.Name); number > latest.number {
			latest.number = number
			lastBeat = entry.Modified
		}
	}
	if latest.number == 0 {
		return latest, nil
	}
	if err := store.GetJSON(ctx, s.store, leaseKey(folder, latest.number), &latest.holder); err != nil {
		return leaseState{}, err
	}

	switch holder := latest.holder; {
	case holder.Released:
	case holder.Host == thisHost() && holder.Process.PID != 0:
		latest.isHeld = holder.Process.Alive()
	default:
		latest.isHeld = s.storeTime(ctx).Sub(lastBeat) < leaseSilence
	}
	return latest, nil
}

// A lease makes its holder the one agent that starts a waiting run, or sends its notice.
type lease struct {
	site   *Site
	folder run.Folder
	number int
	holder leaseHolder

	stopBeating context.CancelFunc
	beating     sync.WaitGroup
}

// takeLease returns fs.ErrExist if another agent lives.
func (s *Site) takeLease(ctx context.Context, folder run.Folder) (*lease, error) {
	latest, err := s.readLease(ctx, folder)
	if err != nil {
		return nil, err
	}
	if latest.isHeld {
		return nil, fs.ErrExist
	}

	l := &lease{site: s, folder: folder, number: latest.number + 1}
	l.holder = leaseHolder{claimant: newClaimant(), Host: thisHost()}
	l.holder.Process, _ = process.Identify(os.Getpid()) // Without one, it is judged by its beats.
	if err := s.claimAs(ctx, l.holder.claimant, leaseKey(folder, l.number), l.holder); err != nil {
		return nil, err
	}

	held, stop := context.WithCancel(ctx)
	l.stopBeating = stop
	l.beating.Go(func() {
		for backoff.Sleep(held, leaseBeat) == nil {
			l.write(ctx)
		}
	})
	return l, nil
}

// write stores the lease again. A beat that fails is made up for by the next, and a release by the silence.
func (l *lease) write(ctx context.Context) {
	data, _ := store.Encode(l.holder) // It is plain data.
	_ = l.site.putInRun(ctx, l.folder, leaseKey(l.folder, l.number), data)
}

// isLost reports whether another agent has taken over, as one does from an agent that was suspended.
func (l *lease) isLost(ctx context.Context) (bool, error) {
	return store.Exists(ctx, l.site.store, leaseKey(l.folder, l.number+1))
}

func (l *lease) release(ctx context.Context) {
	l.stopBeating()
	l.beating.Wait()
	l.holder.Released = true
	l.write(ctx)
}

// putInRun stores a value unless its run has been removed, whose folder it would bring back.
func (s *Site) putInRun(ctx context.Context, folder run.Folder, key string, data []byte) error {
	exists, err := store.Exists(ctx, s.store, folder.Plan())
	if err != nil || !exists {
		return err
	}
	return s.store.Put(ctx, key, store.Bytes(data))
}

// A claimant is the part of a claim by which its writer knows it again.
type claimant struct {
	Token string `json:"token"`
}

func newClaimant() claimant { return claimant{Token: rand.Text()} }

// claimAs claims a key for a document that holds the claimant. It succeeds even if the store's reply is lost.
func (s *Site) claimAs(ctx context.Context, self claimant, key string, document any) error {
	err := store.CreateJSON(ctx, s.store, key, document)
	if err == nil {
		return nil
	}
	var winner claimant
	readErr := store.GetJSON(ctx, s.store, key, &winner)
	switch {
	case readErr == nil && winner == self:
		return nil
	case readErr == nil:
		return fs.ErrExist
	case errors.Is(err, fs.ErrExist):
		return readErr
	}
	return err
}
