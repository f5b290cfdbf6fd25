package provision

import (
	"encoding/binary"
	"errors"
	"io/fs"
	"maps"
	"path"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// An inotifyWatch hears of each open from the kernel, also from inside a container, and whatever the mount's options.
type inotifyWatch struct {
	fd      int
	folders map[uint32]string
	stop    chan struct{}
	drainer sync.WaitGroup

	mu     sync.Mutex
	names  map[string]bool
	missed bool
}

func startWatch(folder string) watch {
	fd, err := unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK)
	if err != nil {
		return blindWatch{}
	}
	w := &inotifyWatch{fd: fd, folders: map[uint32]string{}, stop: make(chan struct{}), names: map[string]bool{}}
	err = walk(folder, func(name string, entry fs.DirEntry) error {
		if !entry.IsDir() {
			return nil
		}
		id, err := unix.InotifyAddWatch(fd, filepath.Join(folder, name), unix.IN_OPEN)
		w.folders[uint32(id)] = name
		return err
	})
	if err != nil {
		w.close()
		return blindWatch{}
	}
	w.drainer.Go(w.keepDraining)
	return w
}

// keepDraining keeps the kernel's queue, which is short, from overflowing.
func (w *inotifyWatch) keepDraining() {
	ticker := time.NewTicker(20 * time.Millisecond)
	defer ticker.Stop()
	for {
		select {
		case <-w.stop:
			return
		case <-ticker.C:
			w.drain()
		}
	}
}

func (w *inotifyWatch) drain() {
	w.mu.Lock()
	defer w.mu.Unlock()
	var buffer [16 << 10]byte
	for {
		n, err := unix.Read(w.fd, buffer[:])
		if errors.Is(err, unix.EAGAIN) {
			return
		}
		if err != nil {
			w.missed = true
			return
		}
		w.note(buffer[:n])
	}
}

// note reads events as inotify(7) lays them out.
func (w *inotifyWatch) note(events []byte) {
	for len(events) > 0 {
		id := binary.NativeEndian.Uint32(events)
		mask := binary.NativeEndian.Uint32(events[4:])
		end := unix.SizeofInotifyEvent + binary.NativeEndian.Uint32(events[12:])
		name := strings.TrimRight(string(events[unix.SizeofInotifyEvent:end]), "\x00")
		if mask&unix.IN_Q_OVERFLOW != 0 {
			w.missed = true
		}
		if mask == unix.IN_OPEN { // A folder's event has another bit as well.
			w.names[path.Join(w.folders[id], name)] = true
		}
		events = events[end:]
	}
}

func (w *inotifyWatch) opened() (map[string]bool, bool) {
	w.drain()
	w.mu.Lock()
	defer w.mu.Unlock()
	return maps.Clone(w.names), !w.missed && w.names[probeFile]
}

func (w *inotifyWatch) close() {
	close(w.stop)
	w.drainer.Wait()
	_ = unix.Close(w.fd) // It was only read.
}
