package diagnose

import (
	"slices"
	"strings"

	"github.com/sortie/sortie/internal/lib/text"
)

// Calls are the installed packages that a traceback goes through after its last line of the user's own code.
type Calls struct {
	// Packages names each by its module, once. The last is where the error was raised.
	Packages []string `json:"packages,omitempty"`
	// Folder is where that last one is installed.
	Folder string `json:"folder,omitempty"`
}

// addTo gives a summary the names ${raised_in} and ${called_by}, as far as they are known.
func (c Calls) addTo(values map[string]string) {
	if n := len(c.Packages); n > 0 {
		values["raised_in"] = c.Packages[n-1]
	}
	if n := len(c.Packages); n > 1 {
		values["called_by"] = c.Packages[n-2]
	}
}

// A packageFrame is a traceback's frame in an installed package.
type packageFrame struct {
	name, folder string
	line         int
}

// A trail follows the frames of the latest traceback.
type trail struct {
	frames []packageFrame
	// lastLine is the number of the latest frame's line, whoever owns that frame.
	lastLine int
}

// passesOn matches a line of code that hands on arguments that it was given, as a decorator or a factory does.
var passesOn = text.Pattern(`^\s.*\((\w+, )*(\*\w+, )?\*\*[\w.]+\)`)

// enter notes a frame in a library. The values are those of its rule, and name no package for Python's own.
func (t *trail) enter(line int, values map[string]string) {
	t.lastLine = line
	if name := values["package"]; name != "" {
		t.frames = append(t.frames, packageFrame{name: name, folder: values["folder"], line: line})
	}
}

func (t *trail) forget() { t.frames = nil }

// see takes any line of the log. A frame that only passes a call on is dropped, since its caller chose the arguments.
func (t *trail) see(number int, line string, body func(string) string) {
	last := len(t.frames) - 1
	switch {
	case last < 0:
	case strings.Contains(line, "Traceback (most recent"):
		t.forget()
	case t.frames[last].line == number-1 && passesOn().MatchString(body(line)):
		t.frames = t.frames[:last]
	}
}

// callsAt returns the calls that led to an error on a line, if that ends the traceback.
func (t *trail) callsAt(number int) Calls {
	// Python quotes several lines of a long statement.
	const longestFrame = 4 * frameLines
	var calls Calls
	if number > t.lastLine+longestFrame {
		return calls
	}
	for _, frame := range t.frames {
		calls.Packages = slices.DeleteFunc(calls.Packages, func(name string) bool { return name == frame.name })
		calls.Packages = append(calls.Packages, frame.name)
		calls.Folder = frame.folder
	}
	return calls
}
