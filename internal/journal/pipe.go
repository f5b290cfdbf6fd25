package journal

import (
	"errors"
	"io"
	"os"
	"time"
)

// A Pipe is a file that processes write to, and that leads into a journal. Unlike
// the journal's own file, it survives `echo > /dev/stderr` and a store that stalls.
type Pipe struct {
	File *os.File
	r    *os.File
	done chan error
}

// NewPipe starts copying into w, which it closes at its end. watch, if set, sees what is written.
func NewPipe(w io.WriteCloser, watch func([]byte)) (*Pipe, error) {
	r, file, err := os.Pipe()
	if err != nil {
		return nil, errors.Join(err, w.Close())
	}
	p := &Pipe{file, r, make(chan error, 1)}
	go func() {
		var lost error
		for buffer := make([]byte, 32<<10); ; {
			n, err := r.Read(buffer)
			if err != nil {
				break
			}
			if _, err := w.Write(buffer[:n]); err != nil {
				lost = err // reading goes on, or the process would block
			}
			if watch != nil {
				watch(buffer[:n])
			}
		}
		p.done <- errors.Join(lost, w.Close(), r.Close())
	}()
	return p, nil
}

// Close stores the rest. The processes should have ended; one that still holds the pipe is not waited for long.
func (p *Pipe) Close() error {
	_ = p.r.SetReadDeadline(time.Now().Add(5 * time.Second)) // it fails only once all has been read
	return errors.Join(p.File.Close(), <-p.done)
}
