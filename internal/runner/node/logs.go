package node

import (
	"errors"
	"os"
	"sync"
	"time"

	"github.com/sortie/sortie/internal/journal"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/store"
)

// logs gives each process a pipe into its journal. A pipe, unlike the file
// itself, survives `echo > /dev/stderr` and a store that stalls.
type logs struct {
	store   store.Appender
	folder  run.Folder
	attempt int

	pipes   map[plan.Process]logPipe
	copiers sync.WaitGroup
	mu      sync.Mutex
	errs    []error
}

type logPipe struct{ r, w *os.File }

// open returns the file that a process should write to. watch, if set, sees
// what is written. It is not for concurrent use.
func (l *logs) open(p plan.Process, watch func([]byte)) (*os.File, error) {
	if pipe, ok := l.pipes[p]; ok {
		return pipe.w, nil
	}
	writer, err := journal.NewWriter(l.store, l.folder.Log(l.attempt, p), os.TempDir())
	if err != nil {
		return nil, err
	}
	r, w, err := os.Pipe()
	if err != nil {
		return nil, errors.Join(err, writer.Close())
	}
	if l.pipes == nil {
		l.pipes = map[plan.Process]logPipe{}
	}
	l.pipes[p] = logPipe{r, w}
	l.copiers.Go(func() {
		var lost error
		buffer := make([]byte, 32<<10)
		for {
			n, err := r.Read(buffer)
			if err != nil {
				break
			}
			if _, err := writer.Write(buffer[:n]); err != nil {
				lost = err // reading goes on, or the process would block
			}
			if watch != nil {
				watch(buffer[:n])
			}
		}
		err := errors.Join(lost, writer.Close(), r.Close())
		l.mu.Lock()
		defer l.mu.Unlock()
		l.errs = append(l.errs, err)
	})
	return w, nil
}

// close stores the rest of every log. The processes must have ended.
func (l *logs) close() error {
	for _, pipe := range l.pipes {
		_ = pipe.w.Close()
		_ = pipe.r.SetReadDeadline(time.Now().Add(5 * time.Second)) // in case one that cannot be killed holds the pipe
	}
	l.copiers.Wait()
	for _, err := range l.errs {
		if err != nil {
			return err // they usually share one cause
		}
	}
	return nil
}
