package node

import (
	"context"
	"strings"
	"sync"
	"time"

	"github.com/sortie/sortie/internal/lib/backoff"
	"github.com/sortie/sortie/internal/lib/process"
	"github.com/sortie/sortie/internal/lib/text"
)

// longestWrite is the longest that a file can be open and still be taken for a checkpoint, not a log.
const longestWrite = 30 * time.Minute

// writes keeps track of the files that the job has open for writing,
// so that it is not stopped half-way through a checkpoint.
type writes struct {
	mu sync.Mutex
	// top is the job's folder, once the job runs.
	top   string
	began time.Time
	// since says when each file that is open was first seen so.
	since map[text.Raw]time.Time
}

// openBelow returns the files below a folder that the job has open for writing, by their paths from there.
func openBelow(folder string) (names []text.Raw) {
	for _, path := range process.OpenForWriting() {
		if name, isBelow := strings.CutPrefix(path, folder+"/"); isBelow {
			names = append(names, text.Raw(name))
		}
	}
	return names
}

func (w *writes) begin(top string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.top = top
	w.began = time.Now()
}

// follow looks now and then, which is what tells a log from a checkpoint.
func (w *writes) follow(ctx context.Context) {
	began := time.Now()
	for backoff.Sleep(ctx, min(max(time.Since(began)/10, time.Second), time.Minute)) == nil {
		w.recent()
	}
}

// recent returns the files that are open now, and have not been for most of the attempt.
func (w *writes) recent() (names []text.Raw) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.top == "" {
		return nil
	}

	now := time.Now()
	since := map[text.Raw]time.Time{}
	for _, name := range openBelow(w.top) {
		opened, known := w.since[name]
		if !known {
			opened = now
		}
		since[name] = opened
		if now.Sub(opened) < min(now.Sub(w.began)/2, longestWrite) {
			names = append(names, name)
		}
	}
	w.since = since
	return names
}

// await waits, for a while, until no such file is open. It looks twice, since a checkpoint is often several files.
func (w *writes) await(ctx context.Context, patience time.Duration) {
	const betweenFiles = 200 * time.Millisecond
	if patience == 0 || w.recent() == nil {
		return
	}
	backoff.Until(ctx, patience, func() bool {
		if w.recent() != nil {
			return false
		}
		if backoff.Sleep(ctx, betweenFiles) != nil {
			return false
		}
		return w.recent() == nil
	})
}
