package preflight

import (
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/project/files"
)

// engines are the programs with which a command may start a container of its own, as batch scripts do.
var engines = []string{"apptainer", "singularity", "podman", "docker"}

// reviewEngineFiles finds the env files and images that a call gives to a container engine, and that are not sent.
// The engine would refuse to start, after the wait in the queue. written lists the files that the script writes itself.
func reviewEngineFiles(tree *files.Tree, c call, written []string) (problems problem.List) {
	start := slices.IndexFunc(c.words, func(w word) bool { return w.fixed && slices.Contains(engines, path.Base(w.text)) })
	if start < 0 || start > 0 && c.name() != "srun" {
		return nil
	}

	for i := start + 1; i < len(c.words); i++ {
		w := c.words[i]
		given, isEnvFile := strings.CutPrefix(w.text, "--env-file=")
		isEnvFile = isEnvFile || c.words[i-1].text == "--env-file"
		isImage := strings.HasSuffix(given, ".sif") && !slices.Contains([]string{"build", "pull"}, c.words[start+1].text)
		name := path.Clean(given)
		if !w.fixed || !isEnvFile && !isImage || !filepath.IsLocal(name) || slices.Contains(written, name) {
			continue
		}
		why := tree.LeftOut(name)
		if why == "" {
			continue
		}

		fault := problem.Errorf(problem.FileNotFound, "%s needs %s, which is not sent: %s", c.words[start].text, given, why).
			WithFix("to send it, add a line `!%s` to .sortieignore", name)
		if isImage {
			fault = fault.WithFix("add `inputs: {image: ./%s}` to the job file", name)
		}
		if !c.always {
			fault = fault.AsWarning()
		}
		problems.Add(fault)
	}
	return problems
}
