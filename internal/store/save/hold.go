package save

import (
	"path"
	"time"

	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/store/mirror"
)

// top stands for the folder that holds all the others.
const top text.Raw = "."

// A holder decides which changes must wait. A path is in the middle of a change while anything
// below it is, and whatever has changed at or below it then waits. A path that has been so for too
// long is restless, as a log is, or a folder of samples. It waits no more, and holds up nothing above it.
type holder struct {
	patience time.Duration
	since    map[text.Raw]time.Time
}

// A hold is the paths that are in the middle of a change.
type hold map[text.Raw]bool

// update takes the paths that are changing now, each with the time that it gets on top of the patience.
func (h *holder) update(changing map[text.Raw]time.Duration, now time.Time) hold {
	held := hold{}
	since := map[text.Raw]time.Time{}
	for name, extra := range changing {
		for _, level := range levelsOf(name) {
			began, known := h.since[level]
			if !known {
				began = now
			}
			since[level] = began
			if now.Sub(began) >= h.patience+extra {
				break
			}
			held[level] = true
		}
	}
	h.since = since
	return held
}

// covers reports whether a change at a path must wait.
func (h hold) covers(name text.Raw) bool {
	if len(h) == 0 {
		return false
	}
	for _, level := range levelsOf(name) {
		if h[level] {
			return true
		}
	}
	return false
}

// levelsOf returns a path, the folders above it, and top.
func levelsOf(name text.Raw) []text.Raw {
	levels := []text.Raw{name}
	for parent := range mirror.Parents(name) {
		levels = append(levels, parent)
	}
	return append(levels, top)
}

func folderOf(name text.Raw) text.Raw { return text.Raw(path.Dir(string(name))) }
