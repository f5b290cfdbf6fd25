package journal

import (
	"errors"
	"io"
	"os"
	"sync"
	"time"
)

// A write that wakes its reader costs the job many times what a quiet one does. So the reader naps between reads,
// and lets lines gather. After a read of a page or more it stays up, or the pipe could fill and stall the job.
const (
	nap        = 10 * time.Millisecond
	page       = 4 << 10
	staysAwake = 2 * time.Second
)

// drainTimeout is how long Close waits for a process that still holds the pipe.
const drainTimeout = 5 * time.Second

// A Pipe is a file that processes write to, and that leads into a journal. Unlike
// the journal's own file, it survives `echo > /dev/stderr` and a store that stalls.
type Pipe struct {
	File     *os.File
	drained  chan struct{}
	patience time.Duration

	mu    sync.Mutex
	w     io.WriteCloser // It is nil once the pipe is closed.
	watch func([]byte)
	lost  error
}

// NewPipe starts copying into w, which Close closes. watch, if set, sees what is written.
func NewPipe(w io.WriteCloser, watch func([]byte)) (*Pipe, error) {
	r, file, err := unpolledPipe()
	if err != nil {
		return nil, errors.Join(err, w.Close())
	}
	p := &Pipe{File: file, drained: make(chan struct{}), patience: drainTimeout, w: w, watch: watch}
	go p.drain(r)
	return p, nil
}

// Watch lets watch see what is written from now on, unless the pipe has a watcher already.
func (p *Pipe) Watch(watch func([]byte)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.watch == nil {
		p.watch = watch
	}
}

func (p *Pipe) drain(r *os.File) {
	defer close(p.drained)
	defer r.Close()
	var lastPage time.Time
	buffer := make([]byte, 32<<10)
	for {
		n, err := r.Read(buffer)
		if err != nil || !p.pass(buffer[:n]) {
			return
		}
		if n >= page {
			lastPage = time.Now()
		} else if time.Since(lastPage) > staysAwake {
			time.Sleep(nap)
		}
	}
}

// pass hands data to the journal and the watcher, and reports whether the pipe is still open.
func (p *Pipe) pass(data []byte) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.w == nil {
		return false
	}
	if _, err := p.w.Write(data); err != nil {
		p.lost = err // Reading goes on, or the process would block.
	}
	if p.watch != nil {
		p.watch(data)
	}
	return true
}

// Close stores the rest. The processes should have ended; one that still holds the pipe is not waited for long.
func (p *Pipe) Close() error {
	err := p.File.Close()
	select {
	case <-p.drained:
	case <-time.After(p.patience):
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	closeErr := p.w.Close()
	p.w = nil
	return errors.Join(err, p.lost, closeErr)
}
