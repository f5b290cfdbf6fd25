package target

import (
	"context"
	"fmt"
	"slices"

	"github.com/sortie/sortie/internal/journal"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/problem"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/store"
	"github.com/sortie/sortie/internal/text"
)

// A LogQuery picks from a run's logs. Its zero value picks everything.
type LogQuery struct {
	Role    string `json:"role,omitempty"`
	Index   *int   `json:"index,omitempty"`
	Attempt int    `json:"attempt,omitempty"`
	// Tail starts each process's log that many lines from its end.
	Tail *int `json:"tail,omitempty"`
	// Cursor says how far each log, by Chunk.Source, has already been read.
	Cursor map[string]int64 `json:"cursor,omitempty"`
}

// A Chunk is some of a process's output.
type Chunk struct {
	Attempt int          `json:"attempt"`
	Process plan.Process `json:"process"`
	// End is the log's length once Data is added.
	End int64 `json:"end"`
	// LabelWidth is that of the run's longest role/index, or 0 if it has only one process.
	LabelWidth int `json:"label_width,omitempty"`
	// IsBuild marks the output of building an image or an environment.
	IsBuild bool   `json:"is_build,omitempty"`
	Data    []byte `json:"-"`
}

// Source names the chunk's log.
func (c Chunk) Source() string { return fmt.Sprintf("%d/%s", c.Attempt, c.Process) }

const chunkSize = 512 << 10

type logReader struct {
	store  store.Store
	record *run.Record
	query  LogQuery
	yield  func(Update) error

	processes  []plan.Process
	labelWidth int
	// unfinished is the first attempt that has not been read to its end. The builder's own is 0.
	unfinished int
}

func (l *logReader) start(ctx context.Context, follow bool) error {
	all := l.record.Plan.Processes()
	var roles []string
	for _, p := range all {
		if len(all) > 1 {
			l.labelWidth = max(l.labelWidth, len(p.String()))
		}
		if (l.query.Role == "" || l.query.Role == p.Role) && (l.query.Index == nil || *l.query.Index == p.Index) {
			l.processes = append(l.processes, p)
		}
		if n := len(roles) - 1; p.Index == 0 {
			roles = append(roles, p.String())
		} else {
			roles[n] = fmt.Sprintf("%s/0 to %s", p.Role, p)
		}
	}
	if l.record.Plan.NeedsSupplies() && l.query.Index == nil && (l.query.Role == "" || l.query.Role == plan.Builder.Role) {
		l.processes = slices.Insert(l.processes, 0, plan.Builder)
	}
	if l.processes == nil {
		return problem.Errorf("no-such-log", "run %s has no such process", l.record.Plan.ID).WithFix("it has %s", text.Some(roles, 20))
	}
	if made := max(1, len(l.record.Attempts)); l.query.Attempt > made && (!follow || l.record.Result != nil) {
		return problem.Errorf("no-such-log", "run %s has no attempt %d", l.record.Plan.ID, l.query.Attempt).WithFix("it has had %s", text.Count(made, "attempt"))
	}
	if l.query.Cursor == nil {
		l.query.Cursor = map[string]int64{}
	}
	if l.query.Tail == nil {
		return nil
	}
	return l.seekTails(ctx)
}

// seekTails moves each process's cursors to its last lines, going back through
// the attempts. An empty chunk tells the caller, who may have to reconnect.
func (l *logReader) seekTails(ctx context.Context) error {
	seen := map[plan.Process]int{}
	for attempt := len(l.record.Attempts); attempt >= 0; attempt-- {
		if !l.wants(attempt) {
			continue
		}
		sizes, err := logSizes(ctx, l.store, l.record.Folder(), attempt)
		if err != nil {
			return err
		}
		for _, p := range l.processes {
			off, lines, err := journal.TailOffset(ctx, l.store, l.record.Folder().Log(attempt, p), sizes[run.LogName(p)], *l.query.Tail-seen[p])
			if seen[p] += lines; err == nil {
				err = l.emit(Chunk{Attempt: attempt, Process: p, End: off})
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}

func logSizes(ctx context.Context, s store.Store, folder run.Folder, attempt int) (map[string]int64, error) {
	entries, err := store.Entries(ctx, s, folder.Logs(attempt))
	sizes := map[string]int64{}
	for _, entry := range entries {
		sizes[entry.Name] = entry.Size
	}
	return sizes, err
}

func (l *logReader) wants(attempt int) bool {
	return l.query.Attempt == 0 || l.query.Attempt == attempt
}

func (l *logReader) emit(c Chunk) error {
	c.IsBuild = c.Process == plan.Builder && l.record.Plan.NeedsSupplies()
	c.LabelWidth, l.query.Cursor[c.Source()] = l.labelWidth, c.End
	return l.yield(Update{Chunk: &c})
}

// pump yields what is new. Unless it is to drain them, each live log gets one
// turn, so that a chatty process cannot hide the others.
func (l *logReader) pump(ctx context.Context, drain bool) (news bool, err error) {
	for attempt := l.unfinished; attempt <= len(l.record.Attempts); attempt++ {
		over := attempt < len(l.record.Attempts)
		for i := 0; l.wants(attempt) && i < len(l.processes); i++ {
			turns := 8
			for more := attempt > 0 || l.processes[i] == plan.Builder; more && (drain || over || turns > 0); turns-- {
				c := Chunk{Attempt: attempt, Process: l.processes[i]}
				off := l.query.Cursor[c.Source()]
				if c.Data, err = journal.Read(ctx, l.store, l.record.Folder().Log(attempt, c.Process), off, chunkSize); err != nil {
					return news, err
				}
				if c.End, more = off+int64(len(c.Data)), len(c.Data) == chunkSize; c.End == off {
					break
				}
				if err := l.emit(c); err != nil {
					return news, err
				}
				news = true
			}
		}
		if over {
			l.unfinished = attempt + 1
		}
	}
	return news, nil
}

// lastLines returns the end of the log that explains a failure: the cause's, or
// the first process's, or the runner's own if nothing ever ran.
func (s *Site) lastLines(r *run.Record, v run.View) []string {
	const lines, window = 10, 16 << 10
	cause := r.Plan.Processes()[0]
	if v.Cause != nil && slices.Contains(r.Plan.Processes(), *v.Cause) {
		cause = *v.Cause
	}
	key := r.Folder().Log(v.Attempt, cause)
	if v.Cause != nil && *v.Cause == plan.Builder {
		key = r.Folder().Log(len(r.Attempts), plan.Builder)
	} else if len(r.Attempts) == 0 {
		key = r.Folder().RunnerLog(run.FirstLaunch)
	}
	return text.LastLines(s.store.Tail(key, window), lines)
}
