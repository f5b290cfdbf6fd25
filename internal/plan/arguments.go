package plan

import (
	"cmp"
	"strings"

	"github.com/sortie/sortie/internal/lib/text"
)

// argument returns the word that gives a parameter its value on a command line, or "" if none is needed.
func (p Param) argument(style, value string) string {
	switch style {
	case NoArgs:
		return ""
	case HydraArgs:
		return p.Name + "=" + hydraValue(value)
	}

	isOn, isTruth := ParseTruth(value)
	switch {
	case p.Switch == nil || !isTruth:
		return cmp.Or(p.Flag, "--"+p.Name) + "=" + value
	case isOn:
		return p.Switch.On
	}
	return p.Switch.Off
}

// ParseTruth reads a value that says on or off, and reports whether it is one.
func ParseTruth(value string) (isOn, isTruth bool) {
	switch strings.ToLower(value) {
	case "true", "yes", "on", "1":
		return true, true
	case "false", "no", "off", "0":
		return false, true
	}
	return false, false
}

var (
	// plainToHydra matches what Hydra's grammar takes as it is: simple text, with or without
	// interpolations, and what is already a list, a mapping or a quoted string.
	plainToHydra = text.Pattern(`^(([\w/:+.$%*@?| -]|\$\{[^{}]*\})*|\[.*\]|\{.*\}|'.*'|".*")$`)
	// beforeQuote matches the backslashes that Hydra would take for escapes.
	beforeQuote = text.Pattern(`(\\+)('|$)`)
)

// hydraValue quotes a value in which Hydra would find syntax, as it finds a sweep of its own in a,b.
func hydraValue(value string) string {
	if plainToHydra().MatchString(value) {
		return value
	}
	value = beforeQuote().ReplaceAllString(value, "$1$1$2")
	return "'" + strings.ReplaceAll(value, "'", `\'`) + "'"
}
