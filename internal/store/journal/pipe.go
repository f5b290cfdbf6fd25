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

// A Pipe is a file that processes write to, and that leads into a journal. Unlike
// the journal's own file, it survives `echo > /dev/stderr` and a store that stalls.
type Pipe struct {
	File    *os.File
	drained chan struct{}

	mu    sync.Mutex
	w     io.WriteCloser // nil once closed
	watch func([]byte)
	lost  error
}

// NewPipe starts copying into w, which Close closes. watch, if set, sees what is written.
func NewPipe(w io.WriteCloser, watch func([]byte)) (*Pipe, error) {
	r, file, err := unpolledPipe()
	if err != nil {
		return nil, errors.Join(err, w.Close())
	}
	p := &Pipe{File: file, drained: make(chan struct{}), w: w, watch: watch}
	go p.drain(r)
	return p, nil
}

func (p *Pipe) drain(r *os.File) {
	defer close(p.drained)
	defer r.Close()
	var lastPage time.Time
	for buffer := make([]byte, 32<<10); ; {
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

// pass reports whether the pipe is still open.
func (p *Pipe) pass(data []byte) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.w == nil {
		return false
	}
	if _, err := p.w.Write(data); err != nil {
		p.lost = err // reading goes on, or the process would block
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
	case <-time.After(5 * time.Second):
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	err, p.w = errors.Join(err, p.lost, p.w.Close()), nil
	return err
}
