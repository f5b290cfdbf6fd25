// Package journal stores one writer's bytes so that others can follow them by offset.
package journal

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/sortie/sortie/internal/store"
)

const batchSize = 1 << 20

// A Writer appends to a journal. Bytes go to a local spool first, so a slow or
// failing store never blocks the program that writes them.
type Writer struct {
	store store.Appender
	key   string
	wake  chan struct{}
	stop  chan struct{}

	shipping sync.Mutex // It is held while the store is written.
	shipped  int64      // This is the journal's length in the store.

	mu         sync.Mutex
	spool      *os.File
	start, end int64 // These bound the part of the spool that is not shipped yet.
}

// NewWriter starts the journal key, spooling in spoolDir.
func NewWriter(s store.Store, key, spoolDir string) (*Writer, error) {
	appender, ok := s.(store.Appender)
	if !ok {
		appender = segments{Store: s}
	}
	spool, err := os.CreateTemp(spoolDir, "sortie-spool-")
	if err != nil {
		return nil, err
	}
	_ = os.Remove(spool.Name()) // A killed runner then leaves nothing behind.
	w := &Writer{store: appender, key: key, spool: spool, wake: make(chan struct{}, 1), stop: make(chan struct{})}
	go w.shipInBackground()
	return w, nil
}

// Write fails only if neither the spool nor the store takes p.
func (w *Writer) Write(p []byte) (int, error) {
	if w.addToSpool(p) != nil {
		// The node's disk is full, and the log is where that will be explained.
		if err := w.ship(p); err != nil {
			return 0, err
		}
	}
	select {
	case w.wake <- struct{}{}:
	default:
	}
	return len(p), nil
}

func (w *Writer) addToSpool(p []byte) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if _, err := w.spool.WriteAt(p, w.end); err != nil {
		return err
	}
	w.end += int64(len(p))
	return nil
}

// Flush returns once all that was written is in the store.
func (w *Writer) Flush() error { return w.ship(nil) }

// Close flushes and releases the journal.
func (w *Writer) Close() error {
	close(w.stop)
	err := w.Flush()
	return errors.Join(err, w.spool.Close())
}

func (w *Writer) shipInBackground() {
	var retry <-chan time.Time
	began := time.Now()
	for {
		select {
		case <-w.stop:
			return
		case <-w.wake:
		case <-retry:
		}
		retry = nil
		if w.Flush() != nil {
			retry = time.After(time.Second)
		}
		time.Sleep(w.pace(time.Since(began)))
	}
}

// pace batches a chatty writer's bytes, to spare a shared filesystem. A bucket
// bills each write, and a log that has run for long is less eagerly watched.
func (w *Writer) pace(age time.Duration) time.Duration {
	if _, billed := w.store.(segments); billed {
		return min(max(age/20, 500*time.Millisecond), 15*time.Second)
	}
	return 100 * time.Millisecond
}

// ship sends the spool, and then extra, to the store.
func (w *Writer) ship(extra []byte) error {
	w.shipping.Lock()
	defer w.shipping.Unlock()
	w.mu.Lock()
	end := w.end
	w.mu.Unlock()

	batch := make([]byte, min(end-w.start, batchSize))
	for w.start < end {
		n, err := w.spool.ReadAt(batch[:min(end-w.start, batchSize)], w.start)
		if err != nil {
			return err
		}
		if err := w.append(batch[:n]); err != nil {
			return err
		}
		w.start += int64(n)
	}
	w.trimSpool()
	return w.append(extra)
}

// trimSpool empties a spool that has grown large, if all of it is shipped.
func (w *Writer) trimSpool() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.start != w.end || w.end < batchSize {
		return
	}
	if w.spool.Truncate(0) == nil {
		w.start, w.end = 0, 0
	}
}

func (w *Writer) append(data []byte) error {
	if len(data) == 0 {
		return nil
	}
	// This takes no caller's context, since the last flush comes after everything is cancelled.
	if err := w.store.Append(context.Background(), w.key, w.shipped, data); err != nil {
		return fmt.Errorf("storing %s: %w", w.key, err)
	}
	w.shipped += int64(len(data))
	return nil
}
