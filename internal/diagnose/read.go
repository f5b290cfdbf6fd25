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
	// Message is the line after it, if it only introduces that one.
	Message *Evidence `json:"message,omitempty"`
	Calls   Calls     `json:"calls,omitzero"`
	// Fix is that of its rule, or of the rule that Advice names.
	Fix    string `json:"fix,omitempty"`
	Advice string `json:"advice,omitempty"`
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

	// context holds the lines that lead up to it, and its own.
	context []string
}

// A Reading is what one log holds.
type Reading struct {
	Source string `json:"source"`
	// Findings has at most one for each rule, in the log's order.
	Findings []Finding `json:"findings"`
	// Clock is as in a Finding, at the log's end.
	Clock int `json:"clock"`
	// Last is the log's last line that is not empty.
	Last Evidence `json:"last"`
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
	// asideLasts is how much ordinary output an aside covers. It must cover one line, since "Traceback" is ordinary.
	asideLasts = 2
)

// A reader turns the lines of one log into findings.
type reader struct {
	*Book
	Reading
	// recent holds the latest lines, up to the one that is being read.
	recent []string
	// place is the latest traceback line that names the user's code, until the job goes on.
	place *Evidence
	// frameEnds is the last line number at which an error belongs to the latest frame.
	frameEnds int
	trail     trail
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
	for i := range r.Findings {
		b.advise(&r.Findings[i])
	}
	return r.Reading, err
}

// take reads one line, and reports whether the lines after it now matter.
func (r *reader) take(number int, raw []byte) (matters bool) {
	line := clean(raw)
	r.recent = append(r.recent, line)
	if len(r.recent) > lookBack {
		r.recent = r.recent[1:]
	}
	evidence := Evidence{Source: r.Source, Line: number, Text: strings.TrimSpace(line)}
	if evidence.Text != "" {
		r.Last = evidence
	}
	r.trail.see(number, line, r.body)

	s := r.recall(line)
	fits := func(p pattern) bool {
		hasPackages := p.rule.Packages == 0 || len(r.trail.callsAt(number).Packages) >= p.rule.Packages
		return hasPackages && p.rule.fits(r.recent)
	}
	at := slices.IndexFunc(s.candidates, fits)
	if at < 0 {
		r.completeLatest(evidence)
		if s.isOrdinary {
			r.Clock++
		}
		return false
	}

	p := s.candidates[at]
	switch p.rule.Kind {
	case Progress, Finished:
		r.advance(p.rule)
		return false
	case Aside:
		r.asideEnds = r.Clock + asideLasts
		return true
	case Chain:
		r.wrapLatest()
		return true
	case Frame:
		r.enterFrame(p, evidence, line)
		return true
	}
	if p.rule.Kind == Harmless && p.rule.Summary == "" {
		return false
	}
	isWarning := (slices.ContainsFunc(s.warnings, fits) || r.Clock < r.asideEnds) && p.rule.Kind != Root
	r.asideEnds = 0
	r.note(p, Finding{Evidence: evidence, Traced: number <= r.frameEnds, IsWarning: isWarning, Clock: r.Clock}, line)
	return p.rule.Kind != Harmless
}

func (r *reader) enterFrame(p pattern, frame Evidence, line string) {
	r.frameEnds = frame.Line + 2*frameLines
	if p.rule.Weak {
		r.trail.enter(frame.Line, p.values(r.body(line)))
		return
	}
	r.place = &frame
	r.trail.forget()
}

// completeLatest takes a line for the message of the error just before it, if that one ends in a colon.
func (r *reader) completeLatest(line Evidence) {
	if len(r.Findings) == 0 {
		return
	}
	latest := &r.Findings[len(r.Findings)-1]
	isOpen := latest.Message == nil && strings.HasSuffix(latest.Text, ":") && line.Line-latest.Line <= 2
	if !isOpen || latest.Rule.Kind != Exception && latest.Rule.Kind != Failure {
		return
	}
	if message := strings.TrimSpace(r.body(line.Text)); message != "" {
		latest.Message = &Evidence{Source: line.Source, Line: line.Line, Text: message}
	}
}

// wrapLatest marks the finding just before as an exception that led to another. If it was part of an aside, so is the next.
func (r *reader) wrapLatest() {
	if len(r.Findings) == 0 {
		return
	}
	latest := &r.Findings[len(r.Findings)-1]
	if r.Clock-latest.Clock >= nearby {
		return
	}
	latest.Wrapped = true
	if latest.IsWarning && latest.Place != nil {
		r.asideEnds = r.Clock + asideLasts
	}
}

func clean(raw []byte) string {
	if slices.ContainsFunc(raw, func(b byte) bool { return b < ' ' || b > '~' }) {
		return text.Printable(string(raw))
	}
	return string(raw)
}

// recall returns the sense of a line. Once there have been many lines, those that differ only in their digits count as the same.
func (r *reader) recall(line string) sense {
	const (
		exactLines = 500
		maxSenses  = 20_000
	)
	r.shape = append(r.shape[:0], line...)
	if len(r.senses) > exactLines {
		for i := range len(line) {
			if isDigit(line[i]) && !mayBeStatus(line, i) {
				r.shape[i] = '0'
			}
		}
	}
	if s, known := r.senses[string(r.shape)]; known {
		return s
	}
	s := r.senseOf(line)
	if len(r.senses) < maxSenses && len(line) < longestLine/4 {
		r.senses[string(r.shape)] = s
	}
	return s
}

// mayBeStatus reports whether the digit at i is in a whole number of up to three digits that stands by itself.
// Rules tell such numbers apart, since exit codes and statuses look like that.
func mayBeStatus(line string, i int) bool {
	start, end := i, i
	for start > 0 && isDigit(line[start-1]) {
		start--
	}
	for end < len(line) && isDigit(line[end]) {
		end++
	}
	if end-start > 3 {
		return false
	}
	startsWord := strings.HasSuffix(line[:start], " ") || strings.HasSuffix(line[:start], " -")
	return startsWord && (end == len(line) || !strings.ContainsRune(".:/%", rune(line[end])))
}

func isDigit(b byte) bool { return '0' <= b && b <= '9' }

// advance counts a sign of progress against every finding so far.
func (r *reader) advance(sign *compiled) {
	weight := oneStep
	if sign.Weak {
		weight = oneStep / 2
		r.Clock++
	} else {
		r.Clock += farApart
		r.place = nil
	}
	for i := range r.Findings {
		f := &r.Findings[i]
		// A script without `set -e` says that it has finished right after a crash, too.
		if sign.Kind == Finished && sign.Weak && f.justCrashed() {
			continue
		}
		f.Progress += weight
		if sign.Kind == Finished || f.Progress >= f.Rule.passedAfter() {
			f.Passed = true
		}
	}
}

// justCrashed reports whether f is a crash after which the job has done next to nothing.
func (f *Finding) justCrashed() bool {
	if f.Rule.Kind == Root {
		return f.Progress < passedAfter
	}
	return f.Progress < oneStep && (f.hasTraceback() || f.showsFailure())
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
	isRival := func(old Finding) bool {
		return old.Rule.ID == p.rule.ID || p.rule.Kind == Exception && old.Rule.Kind == Exception
	}
	if at := slices.IndexFunc(r.Findings, isRival); at >= 0 {
		if !r.replaces(p.rule, f, at) {
			return
		}
		r.Findings = slices.Delete(r.Findings, at, at+1)
	}
	if r.place != nil && f.Line-r.place.Line <= lookAhead {
		f.Place = r.place
	}
	f.Rule = p.rule.Rule
	f.Calls = r.trail.callsAt(f.Line)
	f.Values = p.values(r.body(line))
	f.Calls.addTo(f.Values)
	f.context = r.recent // Lines are only ever added after these, so no copy is needed.
	r.Findings = append(r.Findings, f)
}

// replaces reports whether a new finding of a rule says more than its rival, r.Findings[at].
func (r *reader) replaces(rule *compiled, f Finding, at int) bool {
	old := r.Findings[at]
	switch {
	case rule.Kind == Harmless:
		return false
	case f.IsWarning && old.stands():
		return false
	case rule.Kind == Failure:
		return true
	case old.Progress > 0 || f.Clock-old.Clock >= farApart: // the job went on in between
		return true
	case old.IsWarning && !f.IsWarning:
		return true
	case rule.Weak && old.Place == nil && r.place != nil: // this one comes with a traceback
		return true
	case rule.Kind == Exception:
		// An exception that has brought other processes down stays, since theirs are only its effects.
		isEffect := func(later Finding) bool { return later.Rule.Kind == Symptom || later.Rule.Kind == FollowOn }
		return old.Wrapped || !slices.ContainsFunc(r.Findings[at:], isEffect)
	}
	return false
}
