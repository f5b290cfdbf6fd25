package cache

import (
	"context"
	"os"
	"time"

	"github.com/sortie/sortie/internal/process"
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
	stop, stopped := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(stopped)
		for {
			select {
			case <-stop:
				return
			case now := <-time.After(beatInterval):
				_ = os.Chtimes(s.Path(key), now, now) // a missed beat is made up for by the next
			}
		}
	}()
	return func() {
		close(stop)
		<-stopped
		holder.Released = true
		_ = store.PutJSON(context.WithoutCancel(ctx), s, key, holder) // or its silence says so
	}, nil
}

// HolderOf returns who has claimed key, and whether they still hold it. The
// limit on silence is far above any skew between the clocks of one site's hosts.
func HolderOf(ctx context.Context, s dir.Store, key string) (h Holder, alive bool) {
	err := store.GetJSON(ctx, s, key, &h)
	info, statErr := os.Stat(s.Path(key))
	switch {
	case statErr != nil || h.Released:
		return h, false
	case err == nil && h.isHere():
		return h, h.Process.Alive()
	}
	return h, time.Since(info.ModTime()) < silenceLimit
}
