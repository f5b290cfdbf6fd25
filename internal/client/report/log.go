package report

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/sortie/sortie/internal/client"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/store/journal"
)

// A Log is what one process has printed in one attempt. Attempt 0 has what was built before the job was queued.
type Log struct {
	Attempt int `json:"attempt"`
	// Process is as in "main/0".
	Process string `json:"process"`
	Size    int64  `json:"size"`
	// Text is its end, in a report in one file.
	Text string `json:"text,omitempty"`

	key string
}

// listLogs returns the logs up to an attempt. Of the known ones, only the last attempt's can have changed.
func (s *source) listLogs(ctx context.Context, lastAttempt int, known []Log) ([]Log, error) {
	first := 0
	if len(known) > 0 {
		first = known[len(known)-1].Attempt
	}
	logs := slices.DeleteFunc(slices.Clone(known), func(log Log) bool { return log.Attempt >= first })

	// The processes come in the order of the plan, and the builds after them.
	places := map[string]int{}
	for i, process := range s.Plan.Processes() {
		places[run.LogName(process)] = i - len(s.Plan.Processes())
	}
	for attempt := first; attempt <= lastAttempt; attempt++ {
		folder := run.Folder(s.Plan.ID).Logs(attempt)
		entries, err := journal.List(ctx, s.Target.Store(), folder)
		if err != nil {
			return nil, err
		}
		var found []Log
		for _, e := range entries {
			dot := strings.LastIndexByte(e.Name, '.')
			if dot > 0 && e.Size > 0 {
				process := e.Name[:dot] + "/" + e.Name[dot+1:]
				found = append(found, Log{Attempt: attempt, Process: process, Size: e.Size, key: folder + "/" + e.Name})
			}
		}
		slices.SortFunc(found, func(a, b Log) int {
			return cmp.Or(cmp.Compare(places[a.key[len(folder)+1:]], places[b.key[len(folder)+1:]]), compareNaturally(a.key, b.key))
		})
		logs = append(logs, found...)
	}
	return logs, nil
}

// A LogQuery picks among a run's logs.
type LogQuery struct {
	// Attempt is nil for all, and Process is empty for all.
	Attempt *int   `json:"attempt"`
	Process string `json:"process"`
}

// pickLogs returns the logs that a query picks, of those that the run's last report had.
func (b *Builder) pickLogs(ctx context.Context, r *client.Run, q LogQuery) (*source, []Log, error) {
	reader := b.readerOf(r)
	s, err := reader.source(ctx)
	if err != nil {
		return nil, nil, err
	}
	report, err := reader.lastReport(ctx)
	if err != nil {
		return nil, nil, err
	}

	logs := slices.DeleteFunc(slices.Clone(report.Logs), func(log Log) bool {
		return (q.Attempt != nil && *q.Attempt != log.Attempt) || (q.Process != "" && q.Process != log.Process)
	})
	if len(logs) == 0 {
		return nil, nil, problem.Errorf(problem.NoSuchLog, "run %s has no such log", r.ID()).WithFix("load the page again")
	}
	return s, logs, nil
}

// A LogPart is some lines of a log, as a terminal would show them.
type LogPart struct {
	// Start and End are the offsets between which Text lies.
	Start int64  `json:"start"`
	End   int64  `json:"end"`
	Text  string `json:"text"`
	// Rest is the unfinished line that follows, if the part is the last of what was asked for. Reach is where that ends.
	Rest  string `json:"rest"`
	Reach int64  `json:"reach"`
}

// partBytes is about the most of a log that a part holds.
const partBytes = 64 << 10

// LogAfter returns the lines that follow an offset.
func (b *Builder) LogAfter(ctx context.Context, r *client.Run, q LogQuery, start int64) (LogPart, error) {
	s, logs, err := b.pickLogs(ctx, r, q)
	if err != nil {
		return LogPart{}, err
	}
	data, err := journal.Read(ctx, s.Target.Store(), logs[0].key, start, partBytes)
	return s.partOf(start, data, len(data) < partBytes), err
}

// LogBefore returns the lines that lead up to an offset.
func (b *Builder) LogBefore(ctx context.Context, r *client.Run, q LogQuery, end int64) (LogPart, error) {
	s, logs, err := b.pickLogs(ctx, r, q)
	if err != nil {
		return LogPart{}, err
	}
	start := max(0, end-partBytes)
	data, err := journal.Read(ctx, s.Target.Store(), logs[0].key, start, end-start)
	// The first line has lost its start, and is left for the part before.
	if cut := bytes.IndexByte(data, '\n') + 1; start > 0 && cut < len(data) {
		start += int64(cut)
		data = data[cut:]
	}
	return s.partOf(start, data, true), err
}

// partOf returns the whole lines in data, which lies at start. A line that fills all of it counts as whole.
func (s *source) partOf(start int64, data []byte, isAtEnd bool) LogPart {
	whole := bytes.LastIndexByte(data, '\n') + 1
	if whole == 0 && !isAtEnd {
		whole = len(data)
	}
	part := LogPart{Start: start, End: start + int64(whole), Text: s.showLines(data[:whole])}
	part.Reach = part.End
	if isAtEnd {
		part.Rest = s.showLines(data[whole:])
		part.Reach = start + int64(len(data))
	}
	return part
}

// showLines returns output as printable lines, each with its line end, and with credentials masked.
func (s *source) showLines(output []byte) string {
	var all strings.Builder
	for line := range strings.Lines(string(output)) {
		all.WriteString(showLine(line))
		all.WriteByte('\n')
	}
	return s.redactor.Text(all.String())
}

func showLine(line string) string {
	return text.Printable(text.LastFrame(strings.TrimSuffix(line, "\n")))
}

// A Match is a line of a log that a search has found.
type Match struct {
	Attempt int    `json:"attempt"`
	Process string `json:"process"`
	// Line counts from 1, and Offset is where that line starts.
	Line   int    `json:"line"`
	Offset int64  `json:"offset"`
	Text   string `json:"text"`
}

// Matches are the first and the last lines that a search has found, and how many it has found in all.
type Matches struct {
	First []Match `json:"first"`
	Last  []Match `json:"last"`
	Count int     `json:"count"`
}

// keptMatches is how many are kept from each end, and matchWidth how many characters of each.
const (
	keptMatches = 250
	matchWidth  = 2000
)

func (m *Matches) add(match Match) {
	m.Count++
	if len(m.First) < keptMatches {
		m.First = append(m.First, match)
		return
	}
	m.Last = append(m.Last, match)
	m.Last = m.Last[max(0, len(m.Last)-keptMatches):]
}

// SearchLogs finds the lines that hold some text, in capitals or not, in the whole of the logs that a query picks.
func (b *Builder) SearchLogs(ctx context.Context, r *client.Run, q LogQuery, wanted string) (Matches, error) {
	s, logs, err := b.pickLogs(ctx, r, q)
	if err != nil {
		return Matches{}, err
	}
	matches := Matches{First: []Match{}, Last: []Match{}}
	for _, log := range logs {
		if err := s.search(ctx, log, strings.ToLower(wanted), &matches); err != nil {
			return Matches{}, err
		}
	}
	for _, kept := range [][]Match{matches.First, matches.Last} {
		for i := range kept {
			kept[i].Text = fmt.Sprintf("%.*s", matchWidth, s.redactor.Text(showLine(kept[i].Text)))
		}
	}
	return matches, nil
}

func (s *source) search(ctx context.Context, log Log, wanted string, matches *Matches) error {
	body, err := journal.Open(ctx, s.Target.Store(), log.key, 0)
	if err != nil {
		return err
	}
	defer body.Close()

	lines := bufio.NewReaderSize(body, partBytes)
	at := Match{Attempt: log.Attempt, Process: log.Process, Line: 1}
	for ctx.Err() == nil {
		// A line that is longer than the buffer is searched in pieces.
		line, err := lines.ReadSlice('\n')
		at.Text = string(line)
		if holds(at.Text, wanted) {
			matches.add(at)
		}
		at.Offset += int64(len(line))
		switch {
		case err == nil:
			at.Line++
		case errors.Is(err, io.EOF):
			return nil
		case !errors.Is(err, bufio.ErrBufferFull):
			return err
		}
	}
	return ctx.Err()
}

// holds reports whether a line, as it is shown, has a text that is in lower case.
func holds(line, wanted string) bool {
	if strings.ContainsAny(line, "\x1b\r\t") {
		line = showLine(line)
	}
	return strings.Contains(strings.ToLower(line), wanted)
}

// WriteLog writes the whole of a log, as it was printed.
func (b *Builder) WriteLog(ctx context.Context, r *client.Run, q LogQuery, w io.Writer) error {
	s, logs, err := b.pickLogs(ctx, r, q)
	if err != nil {
		return err
	}
	body, err := journal.Open(ctx, s.Target.Store(), logs[0].key, 0)
	if err != nil {
		return err
	}
	defer body.Close()
	_, err = io.Copy(w, body)
	return err
}
