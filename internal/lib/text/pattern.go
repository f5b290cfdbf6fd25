package text

import (
	"regexp"
	"sync"
	"testing"
)

// Pattern returns a regular expression that is compiled when it is first used, so that
// no command starts slower for those of the others. In tests a wrong one panics at once.
func Pattern(expression string) func() *regexp.Regexp {
	compile := sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(expression) })
	if testing.Testing() {
		compile()
	}
	return compile
}
