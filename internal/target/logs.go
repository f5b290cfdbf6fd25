package target

import (
	"context"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/store"
	"github.com/sortie/sortie/internal/store/journal"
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
	IsBuild bool `json:"is_build,omitempty"`
	// Data may be overwritten by the next chunk.
	Data []byte `json:"-"`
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
	l.processes = append(l.builders(), l.processes...)
	if l.processes == nil {
		return problem.Errorf(problem.NoSuchLog, "run %s has no such process", l.record.Plan.ID).WithFix("it has %s", text.Some(roles, 20))
	}
	if made := max(1, len(l.record.Attempts)); l.query.Attempt > made && (!follow || l.record.Result != nil) {
		return problem.Errorf(problem.NoSuchLog, "run %s has no attempt %d", l.record.Plan.ID, l.query.Attempt).WithFix("it has had %s", text.Count(made, "attempt"))
	}
	if l.query.Cursor == nil {
		l.query.Cursor = map[string]int64{}
	}
	if l.query.Tail == nil {
		return nil
	}
	return l.seekTails(ctx)
}

// builders returns the logs of builds that the query picks. In the cloud, unless it asks for them, the first node of a role stands for the rest.
func (l *logReader) builders() (picked []plan.Process) {
	p, q := l.record.Plan, l.query
	for _, node := range p.Nodes() {
		builds := p.NeedsSupplies() && (node.Number == 0 || p.Target.Traits.MachinePerNode)
		if builds && (q.Role == "" && q.Index == nil && node.Rank == 0 || q.Role == plan.Builder.Role && (q.Index == nil || *q.Index == node.Number)) {
			picked = append(picked, plan.Process{Role: plan.Builder.Role, Index: node.Number})
		}
	}
	return picked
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
	entries, err := journal.List(ctx, s, folder.Logs(attempt))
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
	c.IsBuild = l.record.Plan.IsBuilder(c.Process)
	c.LabelWidth, l.query.Cursor[c.Source()] = l.labelWidth, c.End
	return l.yield(Update{Chunk: &c})
}

// pump yields what is new. Unless it is to drain them, each live log gets one
// turn, so that a chatty process cannot hide the others.
func (l *logReader) pump(ctx context.Context, drain bool) (news bool, err error) {
	for attempt := l.unfinished; attempt <= len(l.record.Attempts); attempt++ {
		over := attempt < len(l.record.Attempts)
		var pending []plan.Process
		if l.wants(attempt) && attempt > 0 {
			pending = l.processes
		} else if l.wants(attempt) && l.record.Plan.BuildsAhead() && !l.record.Plan.IsTrial() && l.processes[0] == plan.Builder {
			pending = l.processes[:1]
		}
		for batch := range slices.Chunk(pending, l.readsAtOnce()) {
			for turns := 8; len(batch) > 0 && (drain || over || turns > 0); turns-- {
				chunks, err := l.read(ctx, attempt, batch)
				batch = nil
				for i := 0; err == nil && i < len(chunks); i++ {
					if c := chunks[i]; len(c.Data) > 0 {
						if err, news = l.emit(c), true; len(c.Data) == chunkSize {
							batch = append(batch, c.Process)
						}
					}
				}
				if err != nil {
					return news, err
				}
			}
		}
		if over {
			l.unfinished = attempt + 1
		}
	}
	return news, nil
}

// readsAtOnce lets the round trips to a bucket overlap.
func (l *logReader) readsAtOnce() int {
	if _, far := l.store.(store.Bucket); far {
		return 32
	}
	return 1
}

// read returns the next chunk of each process's log.
func (l *logReader) read(ctx context.Context, attempt int, processes []plan.Process) ([]Chunk, error) {
	chunks := make([]Chunk, len(processes))
	var reads errgroup.Group
	for i, p := range processes {
		c := &chunks[i]
		c.Attempt, c.Process = attempt, p
		off := l.query.Cursor[c.Source()]
		reads.Go(func() (err error) {
			c.Data, err = journal.Read(ctx, l.store, l.record.Folder().Log(attempt, p), off, chunkSize)
			c.End = off + int64(len(c.Data))
			return err
		})
	}
	return chunks, reads.Wait()
}

// lastLines returns the end of the log that explains a failure: the cause's, or
// the first process's, or the runner's own if nothing ever ran.
func (s *Site) lastLines(ctx context.Context, r *run.Record, v run.View) []string {
	const lines, window = 10, 16 << 10
	cause := r.Plan.Processes()[0]
	if v.Cause != nil && slices.Contains(r.Plan.Processes(), *v.Cause) {
		cause = *v.Cause
	}
	key := r.Folder().Log(v.Attempt, cause)
	if v.Cause != nil && r.Plan.IsBuilder(*v.Cause) {
		key = r.Folder().Log(len(r.Attempts), *v.Cause)
	} else if len(r.Attempts) == 0 {
		key = r.Folder().RunnerLog()
	}
	return text.LastLines(journal.Tail(ctx, s.store, key, window), lines)
}
