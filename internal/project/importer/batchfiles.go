package importer

import (
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/project/files"
)

// Under sbatch a script runs in the user's own folder, and under sortie in a copy of the project.
// This file finds what that changes.

var (
	imageFile = text.Pattern(`\.(sif|simg|sqsh|squashfs)$`)
	// siteFolder matches a path in one of the folders that sites name by a variable.
	siteFolder = text.Pattern(`^"?\$\{?(SCRATCH|PSCRATCH|WORK|PROJECT|STORE)\b`)
)

// readChdir makes a command of --chdir, if that names a folder of the project.
func (b *batch) readChdir() {
	for _, name := range []string{"chdir", "workdir"} {
		option := b.options.get(name)
		folder := path.Clean(option.literal())
		switch {
		case folder == ".":
		case isAbsolute(folder) || !filepath.IsLocal(folder) || variable().MatchString(folder):
			option.drop("the job starts in a copy of the project; keep the job file in that folder")
		default:
			b.chdir = text.Quote("cd", "./"+folder) + " || exit"
		}
	}
}

// reviewFiles lists what the script names and will not find, and sends the images that it runs.
func (b *batch) reviewFiles(s *body) {
	atTop := b.chdir == ""
	for _, c := range s.calls {
		if s.isCut(c) {
			continue
		}
		words := s.words(c.args)
		b.reviewCommand(c.line(), words)
		if atTop && c.name() != "echo" {
			b.reviewWords(c.line(), words)
		}

		if c.name() != "cd" || len(c.args) == 1 {
			continue
		}
		given := s.sourceOf(c.args[1])
		atTop = strings.Contains(given, "SLURM_SUBMIT_DIR") && !strings.Contains(given, "/")
		if isAbsolute(words[1]) || siteFolder().MatchString(given) {
			b.note("`cd %s` leaves the copy of the project that sortie sends and collects from; remove it to run that copy", given)
		}
	}
	if s.readsOwnName {
		b.lose(noLine, "$0: the script is no longer a file of its own; %s", runAsFile)
	}
	if strings.Contains(s.source, "scontrol show job") && strings.Contains(s.source, "Command=") {
		b.lose(noLine, "the job's Command in scontrol: it is no longer the script's path; the job starts in the project, so use $PWD")
	}
}

// runAsFile is the fix for a script that cannot be a part of the job file.
const runAsFile = "keep the script in the project, and add `-- bash SCRIPT` to `sortie import`"

// reviewCommand lists a call that does something else in a run.
func (b *batch) reviewCommand(line int, words []string) {
	switch {
	case words[0] == "sbatch":
		b.lose(line, "sbatch: the jobs that it submits are not part of the run, whose code is removed at its end; "+
			"see `resume` and `sortie run --after`")
	case words[0] == "scontrol" && words[1] == "requeue":
		b.lose(line, "scontrol requeue: a run is requeued only if the job has `resume`")
	case (words[0] == "pkill" || words[0] == "pgrep") && slices.Contains(words, "-f"):
		b.lose(line, "%s -f: it also finds the job's shell, which has all of `run` for an argument; %s", words[0], runAsFile)
	}
}

// reviewWords looks at the relative paths among the words of a call at the top of the project.
func (b *batch) reviewWords(line int, words []string) {
	for _, word := range words {
		given := word[strings.LastIndexByte(word, '=')+1:]
		name := path.Clean(given)
		switch {
		case given == "" || isAbsolute(given) || strings.ContainsAny(given, ": \n"):
		case strings.HasPrefix(name, "../"):
			b.lose(line, "%s: only the project is sent; if the script reads this, write its full path on the cluster", given)
		case strings.HasSuffix(name, "/bin/activate"):
			b.lose(line, "%s: a virtual environment is not sent; write its full path on the cluster, or use `environment`", given)
		case files.IsSecretPath(name):
			b.lose(line, "%s: a file of credentials is not sent; to send it, add a line `!%s` to .sortieignore", given, name)
		case imageFile().MatchString(name):
			b.sendImage(line, name)
		}
	}
}

// sendImage makes an input of an image in the project, since git usually ignores it and it is too large for a snapshot.
func (b *batch) sendImage(line int, name string) {
	if _, err := os.Stat(name); err != nil {
		b.lose(line, "%s: there is no such file here; for one on the cluster, write its full path", name)
		return
	}
	inputs := b.job.at("inputs")
	for _, input := range inputs.entries {
		if input.value == "./"+name {
			return
		}
	}
	inputs.set(inputs.freeName("image", "image"), "./"+name)
}
