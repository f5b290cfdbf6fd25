package jobfile

import (
	"regexp"
	"slices"
	"strings"

	"github.com/sortie/sortie/internal/lib/yamlfile"
	"github.com/sortie/sortie/internal/run/metrics"
)

// readMetrics returns the patterns that find metrics in the log.
func readMetrics(n yamlfile.Node) (patterns []string) {
	n.Read(yamlfile.Fields{
		"patterns": func(n yamlfile.Node) {
			for _, item := range n.Items() {
				patterns = append(patterns, yamlfile.As(item, parsePattern))
			}
		},
	}, nil)
	return patterns
}

func parsePattern(s string) (string, error) {
	const example = `'step (?P<step>\d+).*loss (?P<loss>\S+)'`
	pattern, err := regexp.Compile(s)
	if err != nil {
		return "", badValue("write it as for Python's re, without lookarounds or backreferences, as in "+example,
			"this is not a regular expression: %s", strings.TrimPrefix(err.Error(), "error parsing regexp: "))
	}
	namesMetric := func(group string) bool { return group != "" && group != metrics.StepGroup }
	if !slices.ContainsFunc(pattern.SubexpNames(), namesMetric) {
		return "", badValue("give each metric a named group, as in "+example, "this pattern names no metric")
	}
	return s, nil
}
