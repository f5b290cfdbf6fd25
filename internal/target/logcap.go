package target

import (
	"cmp"
	"context"
	"slices"
	"unicode/utf8"

	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/store/journal"
)

// A logSpan is the part of one log that is still to be read.
type logSpan struct {
	attempt    int
	start, end int64
}

// unreadOutput is what a query would get of one process, the latest attempt first.
type unreadOutput struct {
	process plan.Process
	spans   []logSpan
	bytes   int64
}

// seekWithinCap moves the cursors on until what is left fits into the query's MaxBytes, labels included.
// The processes get equal shares, and what a quiet one does not need goes to the others.
func (l *logReader) seekWithinCap(ctx context.Context) error {
	outputs, err := l.measureUnread(ctx)
	if err != nil {
		return err
	}
	slices.SortStableFunc(outputs, func(a, b unreadOutput) int { return cmp.Compare(a.bytes, b.bytes) })

	l.ends = map[string]int64{}
	left := l.query.MaxBytes
	for i, output := range outputs {
		used, err := l.seekWithinShare(ctx, output, left/int64(len(outputs)-i))
		if err != nil {
			return err
		}
		left -= used
	}
	return nil
}

func (l *logReader) measureUnread(ctx context.Context) ([]unreadOutput, error) {
	outputs := make([]unreadOutput, len(l.processes))
	for attempt := len(l.record.Attempts); attempt >= 0; attempt-- {
		if !l.query.picksAttempt(attempt) {
			continue
		}
		sizes, err := logSizes(ctx, l.store, l.record.Folder(), attempt)
		if err != nil {
			return nil, err
		}
		for i, proc := range l.processes {
			source := Chunk{Attempt: attempt, Process: proc}.Source()
			span := logSpan{attempt: attempt, start: l.query.Cursor[source], end: sizes[run.LogName(proc)]}
			outputs[i].process = proc
			if span.start < span.end {
				outputs[i].spans = append(outputs[i].spans, span)
				outputs[i].bytes += span.end - span.start
			}
		}
	}
	return outputs, nil
}

// seekWithinShare keeps the end of one process's output, and returns how much of the share that takes.
func (l *logReader) seekWithinShare(ctx context.Context, output unreadOutput, share int64) (used int64, err error) {
	isCut := false
	for _, span := range output.spans {
		off := span.end
		if !isCut {
			var cost int64
			key := l.record.Folder().Log(span.attempt, output.process)
			off, cost, err = l.lastLinesWithin(ctx, key, span, share-used)
			if err == nil && cost == 0 && used == 0 {
				off, cost, err = l.endOfLineWithin(ctx, key, span, share)
			}
			if err != nil {
				return 0, err
			}
			used += cost
			isCut = off > span.start
		}

		chunk := Chunk{Attempt: span.attempt, Process: output.process, End: off, Skipped: off - span.start}
		l.ends[chunk.Source()] = span.end
		if err := l.emit(chunk); err != nil {
			return 0, err
		}
	}
	return used, nil
}

// printedSize bounds what some lines of this many bytes take once they are labelled, and the last is ended.
func (l *logReader) printedSize(bytes, lines int64) int64 {
	if l.labelWidth == 0 {
		return bytes
	}
	return bytes + lines*int64(l.labelWidth+len(" ")) + int64(len("\n"))
}

// lastLinesWithin returns where the last whole lines of a span begin that fit into a budget, and what they cost.
func (l *logReader) lastLinesWithin(ctx context.Context, key string, span logSpan, budget int64) (off, cost int64, err error) {
	const block = 64 << 10
	off = span.end
	var lines int64
	takeFrom := func(start int64) bool {
		size := l.printedSize(span.end-start, lines+1)
		if size > budget {
			return false
		}
		off, cost = start, size
		lines++
		return true
	}

	floor := max(span.start, span.end-budget-1)
	// The final byte belongs to the last line, newline or not.
	for end := span.end - 1; end > floor; end -= block {
		start := max(floor, end-block)
		data, err := journal.Read(ctx, l.store, key, start, end-start)
		if err != nil {
			return 0, 0, err
		}
		for i, b := range slices.Backward(data) {
			if b == '\n' && !takeFrom(start+int64(i)+1) {
				return off, cost, nil
			}
		}
	}
	takeFrom(span.start)
	return off, cost, nil
}

// endOfLineWithin is for a last line that is over the budget by itself, as a progress bar's may be.
func (l *logReader) endOfLineWithin(ctx context.Context, key string, span logSpan, budget int64) (off, cost int64, err error) {
	off = span.end - (budget - l.printedSize(0, 1))
	if off >= span.end {
		return span.end, 0, nil
	}
	first, err := journal.Read(ctx, l.store, key, off, min(utf8.UTFMax-1, span.end-off))
	for len(first) > 0 && !utf8.RuneStart(first[0]) {
		first = first[1:]
		off++
	}
	return off, budget, err
}
