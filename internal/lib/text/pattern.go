package text

import (
	"regexp"
	"sync"
)

// Pattern returns a regular expression that is compiled when it is first used, so that no command
// starts slower for the patterns of the others. test/patterns_test.go compiles every constant expression.
//
// Inlined, it would leave three functions in the program for each pattern, which is over 1% of the runner.
//
//go:noinline
func Pattern(expression string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(expression) })
}
