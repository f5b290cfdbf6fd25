package target

import (
	"context"
	"fmt"
	"math"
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
	// MaxBytes, unless it is 0, keeps only the ends of the logs as they are now, with this many bytes in all.
	MaxBytes int64 `json:"max_bytes,omitempty"`
	// Cursor says how far each log, by Chunk.Source, has already been read.
	Cursor map[string]int64 `json:"cursor,omitempty"`
}

func (q LogQuery) picksIndex(index int) bool { return q.Index == nil || *q.Index == index }

func (q LogQuery) picksAttempt(attempt int) bool { return q.Attempt == 0 || q.Attempt == attempt }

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
	// Skipped counts the bytes before End that the query's MaxBytes has left out. Such a chunk has no Data.
	Skipped int64 `json:"skipped,omitempty"`
	// Data may be overwritten by the next chunk.
	Data []byte `json:"-"`
}

// Source names the chunk's log.
func (c Chunk) Source() string { return fmt.Sprintf("%d/%s", c.Attempt, c.Process) }

const (
	chunkSize = 512 << 10
	// chunksPerTurn bounds what one look reads of a live log, so that a chatty process cannot hide the others.
	chunksPerTurn = 8
)

// A logReader yields the logs of one run of a watch.
type logReader struct {
	store  store.Store
	record *run.Record
	// query's cursor moves on with each chunk.
	query   LogQuery
	follows bool
	yield   func(Update) error

	// processes are those whose logs the query picks, the builders first.
	processes  []plan.Process
	labelWidth int
	// unfinished is the first attempt that has not been read to its end. The builder's own is 0.
	unfinished int
	// ends, unless it is nil, says where to stop in each log, by Chunk.Source.
	ends map[string]int64
}

// start checks the query against the run, and finds where to begin.
func (l *logReader) start(ctx context.Context) error {
	p := l.record.Plan
	l.processes = slices.Concat(l.pickBuilders(), l.pickProcesses())
	if len(l.processes) == 0 {
		return problem.Errorf(problem.NoSuchLog, "run %s has no such process", p.ID).
			WithFix("it has %s", text.Some(describeRoles(p), 20))
	}
	attempts := max(1, len(l.record.Attempts))
	mayHaveMore := l.follows && l.record.Result == nil
	if l.query.Attempt > attempts && !mayHaveMore {
		return problem.Errorf(problem.NoSuchLog, "run %s has no attempt %d", p.ID, l.query.Attempt).
			WithFix("it has had %s", text.Count(attempts, "attempt"))
	}

	l.labelWidth = labelWidth(p)
	if l.query.Cursor == nil {
		l.query.Cursor = map[string]int64{}
	}
	if l.query.Tail != nil {
		if err := l.seekTails(ctx); err != nil {
			return err
		}
	}
	if l.query.MaxBytes == 0 {
		return nil
	}
	return l.seekWithinCap(ctx)
}

func (l *logReader) pickProcesses() []plan.Process {
	var picked []plan.Process
	for _, proc := range l.record.Plan.Processes() {
		picksRole := l.query.Role == "" || l.query.Role == proc.Role
		if picksRole && l.query.picksIndex(proc.Index) {
			picked = append(picked, proc)
		}
	}
	return picked
}

// pickBuilders returns the logs of builds that the query picks. In the cloud each node
// builds, and the first of a role stands for the rest unless the query asks for them.
func (l *logReader) pickBuilders() []plan.Process {
	p := l.record.Plan
	if !p.NeedsSupplies() {
		return nil
	}
	picksEverything := l.query.Role == "" && l.query.Index == nil
	var picked []plan.Process
	for _, node := range p.Nodes() {
		builds := node.Number == 0 || p.Target.Traits.MachinePerNode
		isImplied := picksEverything && node.Rank == 0
		isAskedFor := l.query.Role == plan.Builder.Role && l.query.picksIndex(node.Number)
		if builds && (isImplied || isAskedFor) {
			picked = append(picked, plan.Process{Role: plan.Builder.Role, Index: node.Number})
		}
	}
	return picked
}

// describeRoles names each role's processes, as in "actor/0 to actor/7".
func describeRoles(p *plan.Plan) []string {
	var roles []string
	for _, proc := range p.Processes() {
		if proc.Index == 0 {
			roles = append(roles, proc.String())
		} else {
			roles[len(roles)-1] = fmt.Sprintf("%s/0 to %s", proc.Role, proc)
		}
	}
	return roles
}

func labelWidth(p *plan.Plan) int {
	processes := p.Processes()
	if len(processes) == 1 {
		return 0
	}
	width := 0
	for _, proc := range processes {
		width = max(width, len(proc.String()))
	}
	return width
}

// seekTails moves each process's cursors to its last lines, going back through
// the attempts. An empty chunk tells the caller, who may have to reconnect.
func (l *logReader) seekTails(ctx context.Context) error {
	folder := l.record.Folder()
	linesFound := map[plan.Process]int{}
	for attempt := len(l.record.Attempts); attempt >= 0; attempt-- {
		if !l.query.picksAttempt(attempt) {
			continue
		}
		sizes, err := logSizes(ctx, l.store, folder, attempt)
		if err != nil {
			return err
		}
		for _, proc := range l.processes {
			wanted := *l.query.Tail - linesFound[proc]
			off, lines, err := journal.TailOffset(ctx, l.store, folder.Log(attempt, proc), sizes[run.LogName(proc)], wanted)
			if err != nil {
				return err
			}
			linesFound[proc] += lines
			if err := l.emit(Chunk{Attempt: attempt, Process: proc, End: off}); err != nil {
				return err
			}
		}
	}
	return nil
}

// logSizes returns the lengths of an attempt's logs, by run.LogName.
func logSizes(ctx context.Context, s store.Store, folder run.Folder, attempt int) (map[string]int64, error) {
	entries, err := journal.List(ctx, s, folder.Logs(attempt))
	if err != nil {
		return nil, err
	}
	sizes := map[string]int64{}
	for _, entry := range entries {
		sizes[entry.Name] = entry.Size
	}
	return sizes, nil
}

func (l *logReader) emit(c Chunk) error {
	c.IsBuild = l.record.Plan.IsBuilder(c.Process)
	c.LabelWidth = l.labelWidth
	l.query.Cursor[c.Source()] = c.End
	return l.yield(Update{Chunk: &c})
}

// readNew yields what is new in the logs of a run in this state, and reports whether there was any.
// A log that will be looked at again gets one turn. Any other is read to its end.
func (l *logReader) readNew(ctx context.Context, state run.State) (hasNews bool, err error) {
	current := len(l.record.Attempts)
	for attempt := l.unfinished; attempt <= current; attempt++ {
		maxChunks := math.MaxInt
		if attempt == current && l.follows && !state.Final() {
			maxChunks = chunksPerTurn
		}
		for batch := range slices.Chunk(l.writersIn(attempt), l.readsAtOnce()) {
			hasOutput, err := l.readBatch(ctx, attempt, batch, maxChunks)
			if err != nil {
				return false, err
			}
			hasNews = hasNews || hasOutput
		}
		l.unfinished = min(attempt+1, current)
	}
	return hasNews, nil
}

// writersIn returns the picked processes that may have a log in an attempt.
func (l *logReader) writersIn(attempt int) []plan.Process {
	p := l.record.Plan
	switch {
	case !l.query.picksAttempt(attempt):
		return nil
	case attempt > 0:
		return l.processes
	case p.BuildsAhead() && !p.IsTrial() && l.processes[0] == plan.Builder:
		return l.processes[:1]
	}
	return nil
}

// readsAtOnce lets the round trips to a far store overlap.
func (l *logReader) readsAtOnce() int {
	switch l.store.(type) {
	case store.Bucket, journal.PartGetter:
		return 32
	}
	return 1
}

// readBatch yields up to maxChunks of each process's log, and reports whether there were any.
func (l *logReader) readBatch(ctx context.Context, attempt int, batch []plan.Process, maxChunks int) (bool, error) {
	hasOutput := false
	for n := 0; n < maxChunks && len(batch) > 0; n++ {
		chunks, err := l.nextChunks(ctx, attempt, batch)
		if err != nil {
			return false, err
		}
		var mayHaveMore []plan.Process
		for _, chunk := range chunks {
			if len(chunk.Data) == 0 {
				continue
			}
			hasOutput = true
			if err := l.emit(chunk); err != nil {
				return false, err
			}
			if len(chunk.Data) == chunkSize {
				mayHaveMore = append(mayHaveMore, chunk.Process)
			}
		}
		batch = mayHaveMore
	}
	return hasOutput, nil
}

// nextChunks reads the next chunk of each process's log, all at once.
func (l *logReader) nextChunks(ctx context.Context, attempt int, processes []plan.Process) ([]Chunk, error) {
	chunks := make([]Chunk, len(processes))
	var reads errgroup.Group
	for i, proc := range processes {
		chunk := Chunk{Attempt: attempt, Process: proc}
		off := l.query.Cursor[chunk.Source()]
		size := int64(chunkSize)
		if l.ends != nil {
			size = min(size, l.ends[chunk.Source()]-off)
		}
		if size <= 0 {
			continue
		}
		reads.Go(func() error {
			data, err := journal.Read(ctx, l.store, l.record.Folder().Log(attempt, proc), off, size)
			chunk.Data = data
			chunk.End = off + int64(len(data))
			chunks[i] = chunk
			return err
		})
	}
	err := reads.Wait()
	return chunks, err
}
