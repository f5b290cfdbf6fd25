package leader

import "time"

// An inbox passes work to the goroutine that owns an attempt, so that the attempt needs no lock.
type inbox struct {
	work   chan func()
	closed chan struct{}
}

func newInbox() inbox {
	return inbox{work: make(chan func()), closed: make(chan struct{})}
}

// post waits until the owner takes the work. It reports false if the attempt is over, and the work is dropped.
func (i inbox) post(work func()) bool {
	select {
	case i.work <- work:
		return true
	case <-i.closed:
		return false
	}
}

// postAfter posts the work once d has passed.
func (i inbox) postAfter(d time.Duration, work func()) {
	time.AfterFunc(d, func() { i.post(work) })
}

func (i inbox) close() { close(i.closed) }
