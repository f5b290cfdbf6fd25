package diagnose

import (
	"io"
	"slices"
	"strings"

	"github.com/sortie/sortie/internal/lib/text"
)

// Evidence is a line of a log. Its JSON is a public format.
type Evidence struct {
	Source string `json:"source"`
	// Line counts from 1. It is 0 for what is not from a log.
	Line int    `json:"line"`
	Text string `json:"text"`
}

// A Finding is a line that matched a rule.
type Finding struct {
	Evidence
	Rule   Rule              `json:"rule"`
	Values map[string]string `json:"values,omitempty"`
	// Place is the line of the traceback before it that names the user's code.
	Place *Evidence `json:"place,omitempty"`
	// Traced is set if it ends a traceback, even one that has only libraries in it.
	Traced    bool `json:"traced,omitempty"`
	IsWarning bool `json:"is_warning,omitempty"`
	// Passed is set if the job has gone on since.
	Passed bool `json:"passed,omitempty"`
	// Clock counts the job's ordinary output before it; progress counts for more.
	Clock int `json:"clock"`
	// Progress weighs the signs since then that the job went on.
	Progress int `json:"progress,omitempty"`
	// Wrapped is set for an exception that led to another.
	Wrapped bool `json:"wrapped,omitempty"`
}

// A Reading is what one log holds.
type Reading struct {
	Source string `json:"source"`
	// Findings has at most one for each rule, in the log's order.
	Findings []Finding `json:"findings"`
	// Clock is as in a Finding, at the log's end.
	Clock int `json:"clock"`
}

const (
	// oneStep is the weight of a line of progress.
	oneStep = 2
	// passedAfter is how much progress shows that the job got past an error. Another rank may print one more line.
	passedAfter = 2 * oneStep
	// nearby is how much ordinary output may lie between two reports of one error.
	nearby = 4
	// farApart is how much ordinary output separates two errors that have nothing to do with each other.
	farApart = 12
	// frameLines is how many lines a traceback's frame takes: its place, its code and a marker.
	frameLines = 3
)

type reader struct {
	*Book
	Reading
	recent []string
	place  *Evidence
	// frameEnds is the last line number at which an error belongs to the latest frame.
	frameEnds int
	// asideEnds is the clock from which an aside no longer applies.
	asideEnds int
	// senses remembers lines by their shape, since a long log repeats itself.
	senses map[string]sense
	shape  []byte
}

// Read goes through a log of any size, once.
func (b *Book) Read(source string, log io.Reader) (Reading, error) {
	r := &reader{Book: b, Reading: Reading{Source: source}, senses: map[string]sense{}}
	err := (&skimmer{alarms: b.alarms, take: r.take}).run(log)
	return r.Reading, err
}

func (r *reader) take(number int, raw []byte) (matters bool) {
	line := clean(raw)
	if r.recent = append(r.recent, line); len(r.recent) > lookBack {
		r.recent = r.recent[1:]
	}
	s := r.recall(line)
	fits := func(p pattern) bool { return p.rule.fits(r.recent) }
	at := slices.IndexFunc(s.candidates, fits)
	if at < 0 {
		if s.isOrdinary {
			r.Clock++
		}
		return false
	}
	p, evidence := s.candidates[at], Evidence{r.Source, number, strings.TrimSpace(line)}
	switch p.rule.Kind {
	case Progress, Finished:
		r.advance(p.rule)
		return false
	case Aside:
		r.asideEnds = r.Clock + 2 // "Traceback" is an ordinary line
		return true
	case Chain:
		if n := len(r.Findings); n > 0 && r.Clock-r.Findings[n-1].Clock < nearby {
			last := &r.Findings[n-1]
			if last.Wrapped = true; last.IsWarning && last.Place != nil {
				r.asideEnds = r.Clock + 2
			}
		}
		return true
	case Frame:
		if r.frameEnds = number + 2*frameLines; !p.rule.Weak {
			r.place = &evidence
		}
		return true
	}
	isWarning := (slices.ContainsFunc(s.warnings, fits) || r.Clock < r.asideEnds) && p.rule.Kind != Root
	if p.rule.Kind != Harmless || p.rule.Summary != "" {
		r.asideEnds = 0
		r.note(p, Finding{Evidence: evidence, Traced: number <= r.frameEnds, IsWarning: isWarning, Clock: r.Clock}, line)
	}
	return p.rule.Kind != Harmless
}

func clean(raw []byte) string {
	if slices.ContainsFunc(raw, func(b byte) bool { return b < ' ' || b > '~' }) {
		return text.Printable(string(raw))
	}
	return string(raw)
}

// recall takes lines that differ only in their digits for the same, once there have been many.
func (r *reader) recall(line string) sense {
	const exact, most = 500, 20_000
	r.shape = append(r.shape[:0], line...)
	for i := 0; len(r.senses) > exact && i < len(line); i++ {
		if isDigit(line[i]) && (i > 0 && line[i-1] == '.' || !isShortNumber(line, i)) {
			r.shape[i] = '0'
		}
	}
	s, known := r.senses[string(r.shape)]
	if !known {
		if s = r.senseOf(line); len(r.senses) < most && len(line) < longestLine/4 {
			r.senses[string(r.shape)] = s
		}
	}
	return s
}

func isDigit(b byte) bool { return '0' <= b && b <= '9' }

// isShortNumber reports whether the digit at i is in a word of up to three, as the exit codes and statuses are that rules tell apart.
func isShortNumber(line string, i int) bool {
	start, end := i, i
	for start > 0 && isDigit(line[start-1]) {
		start--
	}
	for end < len(line) && isDigit(line[end]) {
		end++
	}
	return end-start <= 3 && start > 0 && (line[start-1] == ' ' || line[start-1] == '-' && start > 1 && line[start-2] == ' ') && (end == len(line) || !strings.ContainsRune(".:/%", rune(line[end])))
}

func (r *reader) advance(sign *compiled) {
	weight := oneStep
	if sign.Weak {
		weight, r.Clock = oneStep/2, r.Clock+1
	} else {
		r.Clock, r.place = r.Clock+farApart, nil
	}
	for i := range r.Findings {
		f := &r.Findings[i]
		// A script without `set -e` says that it has finished right after a crash, too.
		justCrashed := f.Progress < oneStep && (f.hasTraceback() || f.Rule.Kind == FollowOn) || f.Rule.Kind == Root && f.Progress < passedAfter
		if sign.Kind == Finished && sign.Weak && justCrashed {
			continue
		}
		f.Progress += weight
		f.Passed = f.Passed || sign.Kind == Finished || f.Progress >= f.Rule.passedAfter()
	}
}

// passedAfter returns how much progress shows that the job got past what the rule found.
func (r *Rule) passedAfter() int {
	switch {
	case r.Cause == timeLimit: // buffered output may all come after the verdict
		return 50 * oneStep
	case r.Kind == Root: // a job has some time after the verdict
		return passedAfter + oneStep
	case r.Kind == Failure:
		return 1
	}
	return passedAfter
}

// note keeps a rule's first finding since the job last went on. Of exceptions and plain errors it keeps the last.
func (r *reader) note(p pattern, f Finding, line string) {
	kind := p.rule.Kind
	isRival := func(old Finding) bool {
		return old.Rule.ID == p.rule.ID || kind == Exception && old.Rule.Kind == Exception
	}
	if at := slices.IndexFunc(r.Findings, isRival); at >= 0 {
		old := r.Findings[at]
		broughtDown := slices.ContainsFunc(r.Findings[at:], func(later Finding) bool { return later.Rule.Kind == Symptom || later.Rule.Kind == FollowOn })
		isNews := old.Progress > 0 || old.IsWarning && !f.IsWarning || f.Clock-old.Clock >= farApart ||
			kind == Exception && (old.Wrapped || !broughtDown) || kind == Failure || old.Place == nil && r.place != nil && p.rule.Weak
		if kind == Harmless || !isNews || f.IsWarning && !old.IsWarning && !old.Passed {
			return
		}
		r.Findings = slices.Delete(r.Findings, at, at+1)
	}
	if r.place != nil && f.Line-r.place.Line <= lookAhead {
		f.Place = r.place
	}
	f.Rule, f.Values = p.rule.Rule, p.values(r.body(line))
	r.Findings = append(r.Findings, f)
}
