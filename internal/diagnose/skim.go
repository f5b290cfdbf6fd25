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

var newline = []byte("\n")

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
	block := make([]byte, blockSize)
	kept := 0
	for {
		n, err := io.ReadFull(r, block[kept:])
		data := block[:kept+n]
		if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
			s.skimLastBlock(data)
			return nil
		}
		if err != nil {
			return err
		}
		used := s.skimBlock(data)
		kept = copy(block, data[used:])
	}
}

// skimBlock skims most of a full block, and returns how much. Its last lines wait for the next, since they may be the log's last.
func (s *skimmer) skimBlock(data []byte) (used int) {
	half := len(data) / 2
	hasLongLines := bytes.Count(data[half:], newline) <= lookAhead
	if hasLongLines {
		used = bytes.LastIndexAny(data, "\r\n") + 1
	} else {
		used = backUp(data, len(data), lookAhead)
	}
	if used < half { // one huge line: its pieces overlap, so that no word is cut
		s.skim(data)
		return len(data) - longestLine/2
	}
	lines := data[:used]
	if hasLongLines {
		lines = dropOldFrames(lines)
	}
	s.skim(lines)
	return used
}

// skimLastBlock passes on the log's last lines whatever they hold.
func (s *skimmer) skimLastBlock(data []byte) {
	tail := backUp(data, len(data), lookAhead)
	s.skim(data[:tail])
	s.attention = len(data)
	s.skim(data[tail:])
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
	start := bytes.LastIndexByte(data[:at], '\n') + 1
	for ; n > 0 && start > 0; n-- {
		start = bytes.LastIndexByte(data[:start-1], '\n') + 1
	}
	return start
}

// skim passes on lines while there is attention, and otherwise skips to the next alarm.
func (s *skimmer) skim(data []byte) {
	for len(data) > 0 {
		if s.attention <= 0 {
			data = s.skipToAlarm(data)
			continue
		}
		line, rest, ended := bytes.Cut(data, newline)
		s.attention--
		matters := s.pass(line)
		if matters {
			s.attention = max(s.attention, lookAhead)
			if s.falseAlarms != nil {
				s.falseAlarms[s.lastAlarm] = 0
			}
		}
		if ended {
			s.ended++
		}
		data = rest
	}
}

// skipToAlarm returns data from some lines before the next alarm, and pays attention up to the alarm's line.
func (s *skimmer) skipToAlarm(data []byte) []byte {
	start := len(data)
	if at := s.findAlarm(data); at >= 0 {
		start = backUp(data, at, lookBack)
		s.attention = bytes.Count(data[start:at], newline) + 1
	}
	s.ended += bytes.Count(data[:start], newline)
	return data[start:]
}

// pass gives take each frame of a line that a progress bar has redrawn, since an error may follow any.
func (s *skimmer) pass(line []byte) (matters bool) {
	frames := func(piece []byte) {
		for frame := range bytes.SplitSeq(bytes.TrimRight(piece, "\r"), []byte("\r")) {
			if s.take(s.ended+1, frame) {
				matters = true
			}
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
