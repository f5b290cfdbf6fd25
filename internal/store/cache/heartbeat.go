package cache

import (
	"context"
	"os"
	"sync"
	"time"

	"github.com/sortie/sortie/internal/lib/backoff"
	"github.com/sortie/sortie/internal/lib/process"
	"github.com/sortie/sortie/internal/lib/safefile"
	"github.com/sortie/sortie/internal/store"
	"github.com/sortie/sortie/internal/store/dir"
)

const (
	beatInterval = 5 * time.Second
	// A holder on another host is dead after this long without a beat.
	silenceLimit = 2 * time.Minute
)

// A Holder is the process that holds a claim.
type Holder struct {
	Host     string           `json:"host"`
	Process  process.Identity `json:"process"`
	Released bool             `json:"released,omitempty"`
}

func self() Holder {
	host, _ := os.Hostname()
	identity, _ := process.Identify(os.Getpid())
	return Holder{Host: host, Process: identity}
}

// isHere reports whether the holder's process is on this host.
func (h Holder) isHere() bool { return h.Host == self().Host }

// Hold claims key, and shows that its holder lives until release is called.
// If it is taken, the error is fs.ErrExist.
func Hold(ctx context.Context, s dir.Store, key string) (release func(), err error) {
	holder := self()
	if err := store.CreateJSON(ctx, s, key, holder); err != nil {
		return nil, err
	}
	// The claim outlasts ctx, since its holder may still have to clear up.
	lasting := context.WithoutCancel(ctx)
	held, stopBeating := context.WithCancel(lasting)
	var beating sync.WaitGroup
	beating.Go(func() {
		for backoff.Sleep(held, beatInterval) == nil {
			beat(s.Path(key))
		}
	})
	return func() {
		stopBeating()
		beating.Wait()
		holder.Released = true
		_ = store.PutJSON(lasting, s, key, holder) // If this fails, the holder's silence says the same.
	}, nil
}

// beat writes a claim's first byte again, so that the file server stamps it with its own clock.
// A missed beat is made up for by the next.
func beat(path string) {
	if f, err := os.OpenFile(path, os.O_WRONLY, 0); err == nil {
		_, _ = f.WriteString("{")
		_ = f.Close()
	}
}

// timeAt returns the time by the clock that stamps the files beside path, or this host's if none can be made.
func timeAt(path string) time.Time {
	probe := safefile.TempName(path)
	defer os.Remove(probe)
	_ = os.WriteFile(probe, nil, 0o600)
	info, err := os.Stat(probe)
	if err != nil {
		return time.Now()
	}
	return info.ModTime()
}

// HolderOf returns who has claimed key, and whether they still hold it.
func HolderOf(ctx context.Context, s dir.Store, key string) (h Holder, alive bool) {
	readErr := store.GetJSON(ctx, s, key, &h)
	info, err := os.Stat(s.Path(key))
	if err != nil || h.Released {
		return h, false
	}
	if readErr == nil && h.isHere() {
		return h, h.Process.Alive()
	}
	return h, timeAt(s.Path(key)).Sub(info.ModTime()) < silenceLimit
}
