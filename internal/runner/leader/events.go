package leader

import (
	"encoding/json"
	"fmt"
	"time"

	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/store/journal"
)

// An eventLog writes an attempt's events journal. A store that fails is reported when the writer is closed.
type eventLog struct{ writer *journal.Writer }

func (l eventLog) add(e run.Event) {
	e.Time = time.Now()
	line, _ := json.Marshal(e) // An event is plain data.
	_, _ = l.writer.Write(append(line, '\n'))
}

// note adds a warning for the user.
func (l eventLog) note(format string, args ...any) {
	l.add(run.Event{Kind: run.Noted, Text: fmt.Sprintf(format, args...)})
}

// flush returns once the events so far are in the store.
func (l eventLog) flush() { _ = l.writer.Flush() }
