package metrics

import (
	"bytes"
	"regexp"
	"strings"
	"sync"
	"time"

	"github.com/sortie/sortie/internal/lib/text"
)

// StepGroup is the name of the group in a pattern that matches the step. Every other named group is a metric.
const StepGroup = "step"

// longestLine is how much of a printed line is matched.
const longestLine = 64 << 10

// A Printed finds metrics in what processes print. It is safe for concurrent use.
type Printed struct {
	patterns []*regexp.Regexp

	mu    sync.Mutex
	found collector
	// begun holds the line that each process has begun.
	begun []*[]byte
}

// NewPrinted returns a Printed that tries each of these regular expressions on each line.
func NewPrinted(patterns []string) (*Printed, error) {
	p := &Printed{found: collector{file: "metrics.patterns", gaps: map[string]*gaps{}}}
	for _, pattern := range patterns {
		compiled, err := regexp.Compile(pattern)
		if err != nil {
			return nil, err
		}
		p.patterns = append(p.patterns, compiled)
	}
	return p, nil
}

// Follow returns the function that takes one process's output, in pieces of any length.
func (p *Printed) Follow() func(output []byte) {
	if p.patterns == nil {
		return func([]byte) {}
	}
	line := new([]byte)
	p.mu.Lock()
	defer p.mu.Unlock()
	p.begun = append(p.begun, line)

	return func(output []byte) {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.found.now = time.Now().UnixMilli()
		for {
			end := bytes.IndexAny(output, "\r\n") // A progress bar ends its lines with a carriage return.
			if end < 0 {
				*line = appendBounded(*line, output)
				return
			}
			p.match(appendBounded(*line, output[:end]))
			*line = (*line)[:0]
			output = output[end+1:]
		}
	}
}

func appendBounded(line, more []byte) []byte {
	return append(line, more[:min(len(more), longestLine-len(line))]...)
}

var terminalCode = text.Pattern(`\x1b\[[0-9;?]*[A-Za-z]`)

func (p *Printed) match(raw []byte) {
	line := string(raw)
	if strings.Contains(line, "\x1b") {
		line = terminalCode().ReplaceAllString(line, "")
	}
	for _, pattern := range p.patterns {
		if groups := pattern.FindStringSubmatch(line); groups != nil {
			p.addGroups(pattern.SubexpNames(), groups)
		}
	}
}

func (p *Printed) addGroups(names, groups []string) {
	step := int64(noStep)
	for i, name := range names {
		if name != StepGroup || groups[i] == "" {
			continue
		}
		step = p.found.stepOf(bareNumber(groups[i]))
		if step == noStep {
			p.found.skip("a line in which the group step has no number")
			return
		}
	}
	for i, name := range names {
		if name == "" || name == StepGroup || groups[i] == "" {
			continue
		}
		if number, ok := numberOf(bareNumber(groups[i])); ok {
			p.found.add(name, step, number)
		} else {
			// The text is not quoted, since it has not been searched for secrets.
			p.found.skip("a line in which the group " + name + " has no number")
			p.found.addMissing(name, step)
		}
	}
}

var inThousands = text.Pattern(`^[+-]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?$`)

// bareNumber removes the punctuation that \S+ matches around a number, and the commas of one such as 12,000.
func bareNumber(matched string) string {
	matched = strings.TrimLeft(matched, ` ([{'"`)
	matched = strings.TrimRight(matched, ` )]}'",;:.%|`)
	if inThousands().MatchString(matched) {
		return strings.ReplaceAll(matched, ",", "")
	}
	return matched
}

// Harvest records what has been found since the last call.
func (p *Printed) Harvest(to Sink) error {
	p.mu.Lock()
	batches := p.found.take()
	p.mu.Unlock()
	return addBatches(to, batches)
}

// HarvestLast is Harvest once all output has come. It also takes lines that lack their end.
func (p *Printed) HarvestLast(to Sink) error {
	p.mu.Lock()
	for _, line := range p.begun {
		p.match(*line)
		*line = nil
	}
	p.mu.Unlock()
	return p.Harvest(to)
}
