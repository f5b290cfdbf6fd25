package node

import (
	"os"
	"sync"

	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/store"
	"github.com/sortie/sortie/internal/store/journal"
	"github.com/sortie/sortie/internal/store/secret"
)

// logs gives each process a pipe into its journal. It is not for concurrent use.
type logs struct {
	store   store.Store
	folder  run.Folder
	attempt int
	secrets secret.Values
	pipes   map[plan.Process]*journal.Pipe
}

// open returns the file that a process should write to. watch, if set, sees what is written.
func (l *logs) open(p plan.Process, watch func([]byte)) (*os.File, error) {
	if pipe, ok := l.pipes[p]; ok { // The setup has written to the first process's log.
		pipe.Watch(watch)
		return pipe.File, nil
	}
	writer, err := journal.NewWriter(l.store, l.folder.Log(l.attempt, p), os.TempDir())
	if err != nil {
		return nil, err
	}
	pipe, err := journal.NewPipe(l.secrets.Mask(writer), watch)
	if err != nil {
		return nil, err
	}
	if l.pipes == nil {
		l.pipes = map[plan.Process]*journal.Pipe{}
	}
	l.pipes[p] = pipe
	return pipe.File, nil
}

// close stores the rest of every log. It returns one error, since they usually share a cause.
func (l *logs) close() error {
	errs := make(chan error, len(l.pipes))
	var closing sync.WaitGroup
	for _, pipe := range l.pipes {
		closing.Go(func() {
			if err := pipe.Close(); err != nil {
				errs <- err
			}
		})
	}
	closing.Wait()
	close(errs)
	return <-errs
}
