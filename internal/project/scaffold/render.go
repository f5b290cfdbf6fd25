package scaffold

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/sortie/sortie/internal/lib/text"
)

// unknownRun fails, so that a job with no command cannot pass for one that worked.
const unknownRun = `echo 'put your command after run in sortie.yaml' >&2; exit 1`

func (f *File) render() string {
	var b strings.Builder
	section := func(comment, body string) { fmt.Fprintf(&b, "\n# %s\n%s\n", comment, body) }
	b.WriteString("# `sortie run` runs this job here, and `sortie run --on TARGET` elsewhere.\n")

	runComment := "The command. It starts in a copy of this folder, and what it writes there comes home."
	if f.Run == "" {
		runComment = "Replace this with your command, as in `run: python3 train.py`."
	}
	section(runComment, "run: "+scalar(cmp.Or(f.Run, unknownRun)))
	if f.spareRun != "" {
		section("To train on all of the job's GPUs, use this in its place.", "# run: "+scalar(f.spareRun))
	}

	const image = "image: {dockerfile: " + dockerfile + "}"
	switch {
	case len(f.Environment) > 0:
		section("Installed once on each target, and again when the list changes.", mapping("environment", f.Environment))
	case f.Dockerfile != "":
		section("Built on this machine, with Podman or Docker.", image)
	}
	if f.spareLists != nil {
		section("To have packages installed, take the line with the right list.", commentedLists(f.spareLists))
	}
	if f.hasSpareDockerfile {
		section("To run in the project's container, use this in place of `environment`.", "# "+image)
	}
	if len(f.Inputs) > 0 {
		section("Data, sent once. The job finds it at the same path, read-only.", mapping("inputs", f.Inputs))
	}
	section("What the job needs. Left out, the target's defaults apply.", "# resources: {cpus: 4, memory: 16GB, accelerators: 1, time: 2h}")
	return b.String()
}

func mapping(key string, values map[string]string) string {
	lines := []string{key + ":"}
	for _, name := range slices.Sorted(maps.Keys(values)) {
		lines = append(lines, "  "+name+": "+scalar(values[name]))
	}
	return strings.Join(lines, "\n")
}

func commentedLists(lists []packageList) string {
	var lines []string
	for _, list := range lists {
		lines = append(lines, "# environment: {"+list.key+": "+scalar(list.name)+"}")
	}
	return strings.Join(lines, "\n")
}

var plainScalar = text.Pattern(`^[A-Za-z.][\w ./='-]*[\w']$`)

// scalar quotes text that YAML might read as something else. YAML knows all of Go's escapes.
func scalar(s string) string {
	if plainScalar().MatchString(s) {
		return s
	}
	return strconv.Quote(s)
}
