package scaffold

import (
	"path"
	"strings"

	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/text"
)

// setRun writes the command that starts the entry script, or warns that there is none.
func (f *File) setRun(p project, e entry) {
	if e.file == "" {
		message := "found no entry script"
		if len(e.rivals) > 0 {
			message = "cannot tell which is the entry script: " + text.Some(e.rivals, 5)
		}
		f.Warnings.Add(problem.Warnf(problem.NoCommand, "%s", message).
			WithFix("write the command yourself, as in `run: python3 train.py`"))
		return
	}

	f.note("found the entry script %s", e.file)
	program := programFor(e.file)
	f.Run = p.commandFor(e.file, program)
	if program == python {
		f.considerTorchrun(p, e.file)
	}
}

var namesNCCL = text.Pattern(`(?i)['"]nccl['"]`)

// considerTorchrun starts a script with torchrun if it cannot do without, and offers that if it can.
func (f *File) considerTorchrun(p project, script string) {
	source := p.read(script)
	onEachGPU := p.commandFor(script, "torchrun", "--nproc_per_node=gpu")
	need := torchrunNeedOf(source)
	switch {
	case need == needsTorchrun && namesNCCL().MatchString(source):
		f.Run = onEachGPU
		f.note("%s expects torchrun, which starts it once for each GPU; ask for them under `resources`", script)
	case need == needsTorchrun: // With no GPU, torchrun refuses to count them.
		f.Run = p.commandFor(script, "torchrun")
		f.spareRun = onEachGPU
		f.note("%s expects torchrun; a comment has the command for several GPUs", script)
	case need == mayUseTorchrun:
		f.spareRun = onEachGPU
		f.note("%s can use several GPUs under torchrun; a comment has that command", script)
	}
}

// commandFor returns the command by which a program, with its flags, runs a script.
func (p project) commandFor(script string, program ...string) string {
	start := text.Quote(program...) + " "
	module := p.moduleOf(script)
	switch {
	case module != "" && !p.importsNeighbour(script): // Run as a file, it could not import its own package.
		if strings.HasPrefix(path.Dir(script), "src/") && p.PythonPath() != "src" {
			start = "PYTHONPATH=src " + start
		}
		return start + text.Quote("-m", module)
	case strings.HasPrefix(script, "-"):
		return start + text.Quote("./"+script)
	}
	return start + text.Quote(script)
}

var modulePath = text.Pattern(`^([A-Za-z_]\w*/)+\w+\.py$`)

// moduleOf returns what `python -m` calls a file of a package that starts at the top or in src/, or "".
func (p project) moduleOf(name string) string {
	isMain := path.Base(name) == "__main__.py"
	if !modulePath().MatchString(name) || !isMain && !p.has(path.Dir(name)+"/__init__.py") {
		return ""
	}
	if strings.HasPrefix(path.Dir(name), "src/") {
		name = strings.TrimPrefix(name, "src/")
	}
	module := strings.TrimSuffix(strings.TrimSuffix(name, ".py"), "/__main__")
	return strings.ReplaceAll(module, "/", ".")
}
