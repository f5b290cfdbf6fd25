package diagnose

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/sortie/sortie/internal/lib/text"
)

// A Book is rules that are ready to use. It is safe for concurrent use.
type Book struct {
	// patterns is in the order in which a line tries them.
	patterns           []pattern
	prefixes, warnings []pattern
	advice             []pattern
	// alarms finds the words that could be part of an error. It is built on first use, since only a long log needs it.
	alarms func() *sieve
}

// A compiled rule has the expressions of its conditions ready to match.
type compiled struct {
	Rule
	unless, after, justAfter, notAfter expressions
}

func compile(r Rule) *compiled {
	return &compiled{
		Rule:      r,
		unless:    expressionsOf(r.Unless),
		after:     expressionsOf(r.After),
		justAfter: expressionsOf(r.JustAfter),
		notAfter:  expressionsOf(r.NotAfter),
	}
}

// needsContext reports whether the rule looks at the lines before the one that it matches.
func (r *compiled) needsContext() bool {
	return r.after != nil || r.justAfter != nil || r.notAfter != nil || r.Packages > 0
}

// fits reports whether the rule applies to the last of some lines, given those before it.
func (r *compiled) fits(recent []string) bool {
	before := recent[max(0, len(recent)-1-frameLines) : len(recent)-1]
	return (r.after == nil || r.after.matchAny(recent...)) &&
		(r.justAfter == nil || r.justAfter.matchAny(before...)) &&
		!r.notAfter.matchAny(recent...)
}

// A pattern is compiled only once a line has a word that it needs, and most never are.
type pattern struct {
	regexp func() *regexp.Regexp
	rule   *compiled
	// needs holds, in lower case, words of which a match has at least one. It is nil if none are known.
	needs []string
}

// NewBook returns sortie's rules, with a site's own ahead of them. Those must come from ParseRules.
func NewBook(site []Rule) *Book {
	rules := slices.Concat(site, builtIn())
	slices.SortStableFunc(rules[len(site):], func(a, b Rule) int {
		return cmp.Compare(a.turn(), b.turn())
	})
	b := &Book{}
	var alarms []string
	for _, r := range rules {
		c := compile(r)
		for _, source := range r.Match {
			if r.Kind == Prefix {
				source = "^(?:" + source + ")"
			}
			p := pattern{regexp: text.Pattern(source), rule: c, needs: neededWords(source)}
			switch r.Kind {
			case Prefix:
				b.prefixes = append(b.prefixes, p)
			case Warning:
				b.warnings = append(b.warnings, p)
			case Advice:
				b.advice = append(b.advice, p)
			case Progress, Finished:
				b.patterns = append(b.patterns, p)
			default:
				b.patterns = append(b.patterns, p)
				alarms = append(alarms, p.needs...)
			}
		}
	}
	b.alarms = sync.OnceValue(func() *sieve { return newSieve(alarms) })
	return b
}

// turn is a rule's place in the order in which a line tries them.
func (r *Rule) turn() int {
	turn := 2 * slices.Index(kinds, r.Kind)
	if r.Weak {
		turn++
	}
	return turn
}

// expressions are regular expressions that are compiled on first use.
type expressions []func() *regexp.Regexp

func expressionsOf(sources []string) (all expressions) {
	for _, source := range sources {
		all = append(all, text.Pattern(source))
	}
	return all
}

func (all expressions) matchAny(lines ...string) bool {
	for _, expression := range all {
		if slices.ContainsFunc(lines, expression().MatchString) {
			return true
		}
	}
	return false
}

func (p pattern) matches(line, lower string) bool {
	possible := p.needs == nil || slices.ContainsFunc(p.needs, func(word string) bool { return strings.Contains(lower, word) })
	return possible && p.regexp().MatchString(line) && !p.rule.unless.matchAny(line)
}

// A sense is what a line may mean, apart from its context.
type sense struct {
	candidates []pattern
	// warnings are the patterns that would make it only a warning.
	warnings []pattern
	// isOrdinary is set for a line that stands by itself, unlike the indented or empty ones of a report.
	isOrdinary bool
}

// body returns a line without its prefixes and the spaces at its end.
func (b *Book) body(line string) string {
	for {
		before := len(line)
		for _, p := range b.prefixes {
			if at := p.regexp().FindStringIndex(line); at != nil {
				line = line[at[1]:]
			}
		}
		if len(line) == before {
			return strings.TrimRight(line, " ")
		}
	}
}

func (b *Book) senseOf(line string) (s sense) {
	body := b.body(line)
	lower := strings.ToLower(body)
	hasLetters := lower != strings.ToUpper(body)
	s.isOrdinary = hasLetters && body[0] != ' ' && body[0] != '\t'

	for _, p := range b.patterns {
		if !p.matches(body, lower) {
			continue
		}
		s.candidates = append(s.candidates, p)
		if !p.rule.needsContext() { // it always applies, so no later one can
			break
		}
	}
	if s.candidates == nil {
		return s
	}
	// A line's level is often in its prefix, so warnings are looked for in the whole line.
	lowerLine := strings.ToLower(line)
	for _, p := range b.warnings {
		if p.matches(line, lowerLine) {
			s.warnings = append(s.warnings, p)
		}
	}
	return s
}

// values returns the groups that a pattern names.
func (p pattern) values(body string) map[string]string {
	values := map[string]string{}
	for i, value := range p.regexp().FindStringSubmatch(body) {
		if name := p.regexp().SubexpNames()[i]; name != "" && value != "" {
			values[name] = value
		}
	}
	return values
}

var placeholder = text.Pattern(`\$\{(\w+)(?::-([^}]*))?\}`)

// fill replaces ${name}, and ${name:-words for when it is missing}.
func fill(template string, values map[string]string) string {
	return placeholder().ReplaceAllStringFunc(template, func(reference string) string {
		m := placeholder().FindStringSubmatch(reference)
		return cmp.Or(values[m[1]], m[2])
	})
}
