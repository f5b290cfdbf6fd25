package diagnose

import (
	"bytes"
	"errors"
	"io"

	"github.com/sortie/sortie/internal/lib/text"
)

const (
	blockSize = 256 << 10
	// longestLine is the most of a line that rules see. Of a longer one they get its start, its end, and what surrounds each alarm.
	longestLine = 2000
	// lookBack is how many lines before an alarm are read closely, and lookAhead how many after it.
	lookBack  = 30
	lookAhead = 150
)

// A skimmer passes on the lines that are worth reading: those of a log's start
// and end, and those around each word that could be part of an error.
type skimmer struct {
	alarms func() *sieve
	// take reads a line, and reports whether the lines after it now matter.
	take func(number int, line []byte) bool
	// ended counts the lines that have ended.
	ended int
	// attention is how many more lines are passed on whatever they hold.
	attention int
	// falseAlarms counts, for each word, its alarms since a line last mattered after it. lastAlarm is a word's number.
	falseAlarms []int
	lastAlarm   int
}

// findAlarm returns where the next alarm starts, or -1. A word that this log uses all the time, such as a simulator's
// "terminated", ceases to be one; a real error has other words, and the log's end is read in any case.
func (s *skimmer) findAlarm(data []byte) int {
	const patience = 300
	alarms := s.alarms()
	if s.falseAlarms == nil {
		s.falseAlarms = make([]int, alarms.size)
	}
	at, number := alarms.find(data, func(number int) bool { return s.falseAlarms[number] > patience })
	if at >= 0 {
		s.lastAlarm = number
		s.falseAlarms[number]++
	}
	return at
}

func (s *skimmer) run(r io.Reader) error {
	r = text.NewReader(r)
	s.attention = lookAhead
	block, kept := make([]byte, blockSize), 0
	for {
		n, err := io.ReadFull(r, block[kept:])
		data := block[:kept+n]
		if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
			last := backUp(data, len(data), lookAhead)
			s.skim(data[:last])
			s.attention = len(data)
			s.skim(data[last:])
			return nil
		}
		if err != nil {
			return err
		}
		// The block's last lines wait for the next, since they may be the log's last.
		var end int
		hasLongLines := bytes.Count(data[len(data)/2:], []byte("\n")) <= lookAhead
		if hasLongLines {
			end = bytes.LastIndexAny(data, "\r\n") + 1
		} else {
			end = backUp(data, len(data), lookAhead)
		}
		switch {
		case end < len(data)/2: // one huge line: its pieces overlap, so that no word is cut
			s.skim(data)
			end = len(data) - longestLine/2
		case hasLongLines:
			s.skim(dropOldFrames(data[:end]))
		default:
			s.skim(data[:end])
		}
		kept = copy(block, data[end:])
	}
}

// dropOldFrames cuts, in place, each long line that a progress bar has redrawn down to its last frames.
// An error ends its line, so it is among those.
func dropOldFrames(data []byte) []byte {
	kept := data[:0]
	for line := range bytes.Lines(data) {
		old := line[:max(0, len(line)-longestLine/2)]
		kept = append(kept, line[bytes.LastIndexByte(old, '\r')+1:]...)
	}
	return kept
}

// backUp returns the start of the line that is n before the one that holds at.
func backUp(data []byte, at, n int) int {
	for at++; n >= 0 && at > 0; n-- {
		at = bytes.LastIndexByte(data[:at-1], '\n') + 1
	}
	return at
}

func (s *skimmer) skim(data []byte) {
	for len(data) > 0 {
		if s.attention <= 0 {
			start, at := len(data), s.findAlarm(data)
			if at >= 0 {
				start = backUp(data, at, lookBack)
				s.attention = bytes.Count(data[start:at], []byte("\n")) + 1
			}
			s.ended, data = s.ended+bytes.Count(data[:start], []byte("\n")), data[start:]
			continue
		}
		line, rest, ended := bytes.Cut(data, []byte("\n"))
		if s.attention--; s.pass(line) {
			if s.attention = max(s.attention, lookAhead); s.falseAlarms != nil {
				s.falseAlarms[s.lastAlarm] = 0
			}
		}
		if data = rest; ended {
			s.ended++
		}
	}
}

// pass gives take each frame of a line that a progress bar has redrawn, since an error may follow any.
func (s *skimmer) pass(line []byte) (matters bool) {
	frames := func(piece []byte) {
		for frame := range bytes.SplitSeq(bytes.TrimRight(piece, "\r"), []byte("\r")) {
			matters = s.take(s.ended+1, frame) || matters
		}
	}
	for len(line) > longestLine {
		frames(line[:longestLine])
		rest := line[longestLine-longestLine/8:]
		next := s.findAlarm(rest)
		if next < 0 {
			next = len(rest) - longestLine/2
		}
		line = rest[max(0, next-longestLine/8):]
	}
	frames(line)
	return matters
}
