package why

import (
	"cmp"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/sortie/sortie/internal/diagnose"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/lib/units"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/store/snapshot"
)

var insights = map[string]func(Case, *diagnose.Diagnosis){
	"host-oom": memory, "cuda-oom": gpuMemory, "gpu-not-visible": noGPU, "bad-arguments": emptyVariable,
	"file-not-found": missingFile, "python-module-missing": missingModule, "r-package-missing": missingRPackage,
	"no-display": graphics, "opengl-unavailable": graphics, "permission-denied": readOnlyInput,
}

func memory(c Case, d *diagnose.Diagnosis) {
	role, view := c.role(d)
	asked, enforced := role.Resources.Memory, c.Plan.Target.Traits.MayEvict
	if view.Peak != nil && view.Peak.Memory > 0 {
		peak := "peak memory was " + units.Size(view.Peak.Memory)
		if asked > 0 && enforced {
			peak += " of " + units.Size(asked)
		}
		// Signal 9 is also how a person or a watchdog ends a process.
		if c.View.Reason != run.ReasonOutOfMemory && slices.Contains([]string{"killed", "exit-137"}, d.Rule) && view.Peak.Memory < cmp.Or(asked, units.GB)/2 {
			d.Cause, d.Summary = diagnose.Unknown, "the process was killed with signal 9; "+peak+", so it was probably not for memory"
			d.Fix = "find out who or what on that host ends processes; `dmesg` there shows the kernel's own kills"
			return
		}
		d.Summary += "; " + peak
	}
	switch {
	case !enforced:
		d.Fix = fmt.Sprintf("hold less in memory, or pick a larger target with --on; on %s, `resources.memory` reserves nothing", c.Plan.Target.Name)
	case asked > 0:
		d.Fix = fmt.Sprintf("ask for more, as in `--mem %s` or `resources: {memory: %[1]s}`, or hold less; each data-loader worker has its own copy", strings.ReplaceAll(units.Size(2*asked), " ", ""))
	default:
		d.Fix = "the job got the target's default; ask for more with `--mem` or `resources: {memory: ...}`"
	}
}

func gpuMemory(c Case, d *diagnose.Diagnosis) {
	if _, view := c.role(d); view.Peak != nil && view.Peak.GPUCapacity > 0 {
		d.Summary += fmt.Sprintf("; the fullest GPU was seen at %s of %s", units.Size(view.Peak.GPUMemory), units.Size(view.Peak.GPUCapacity))
	}
}

func noGPU(c Case, d *diagnose.Diagnosis) {
	// Elsewhere a job that asks for none sees all.
	if role, _ := c.role(d); role.Resources.GPUs == 0 && (c.Plan.Target.Traits.MayEvict || c.Plan.WantsGPUs()) {
		d.Summary, d.Fix = "the program wants a GPU, and "+c.subject(role)+" asked for none", "add `resources: {accelerators: 1}`, or pass `--gpus 1`"
	}
}

func (c Case) subject(role *plan.Role) string {
	if len(c.Plan.Roles) > 1 {
		return "the role " + role.Name
	}
	return "the job"
}

func graphics(c Case, d *diagnose.Diagnosis) {
	switch role, _ := c.role(d); {
	case d.Rule == "gl-library-clash":
	case role.Display == "":
		d.Summary += "; " + c.subject(role) + " has no `display:`"
	case role.Display == plan.EGLDisplay && d.Cause == "no-display":
		d.Summary, d.Fix = "the program wants an X display, and `display: egl` gives none", "set `display: virtual`"
	case role.Image != nil:
		d.Fix = "the job has a display, so install Mesa (libgl1-mesa-dri, libglx-mesa0, libegl1) in " + role.Image.Given
	}
}

func emptyVariable(c Case, d *diagnose.Diagnosis) {
	role, _ := c.role(d)
	flag := strings.TrimLeft(d.Values["flag"], "-")
	use := regexp.MustCompile(`-` + regexp.QuoteMeta(flag) + `[= ]"?\$\{?([A-Za-z_]\w*)`).FindStringSubmatch(string(role.Command.Script))
	if d.Rule != "empty-flag-value" || flag == "" || use == nil {
		return
	}
	envs := slices.Concat(c.Plan.Target.Setup.Envs, role.Setup.Envs)
	state := "is not set"
	if slices.ContainsFunc(envs, func(e plan.Env) bool { return e.Name == use[1] }) {
		state = "is empty"
	}
	d.Fix = fmt.Sprintf("$%s %s in this job; give it a value under `envs`, or pass --env %[1]s=VALUE", use[1], state)
}

// inWorkspace matches the start of a path in a job's working folder, as it is now and as it was in format 1.
var inWorkspace = text.Pattern(`(/[\w.-]+)*/(job(\.\d+)?/files|sortie-\w{12}(\.\d+)?-\d+)/work/`)

// leftOut explains a file that the project has here, and that the run lacked.
func (c Case) leftOut(name string, d *diagnose.Diagnosis) bool {
	tree := c.Project()
	if tree == nil {
		return false
	}
	here := filepath.Join(tree.Dir, filepath.FromSlash(name))
	info, err := os.Stat(here)
	if _, sent := c.Sent(name); err != nil || sent {
		return false
	}
	top, _, _ := strings.Cut(name, "/")
	switch why := tree.LeftOut(name); {
	case !filepath.IsLocal(name):
		d.Summary = fmt.Sprintf("%s is on this machine, but outside the project, so it was not sent", name)
		d.Fix = fmt.Sprintf("add `inputs: {data: %s}`, and read it at $SORTIE_INPUT_DATA", name)
	case why != "" && (info.IsDir() || top != name) && path.Ext(name) != ".py":
		d.Summary, d.Fix = fmt.Sprintf("%s is on this machine, and was not sent: %s", name, why), fmt.Sprintf("add `inputs: {data: ./%s}`, or a line `!%s` to .sortieignore", top, name)
	case why != "":
		d.Summary, d.Fix = fmt.Sprintf("%s is on this machine, and was not sent: %s", name, why), fmt.Sprintf("add a line `!%s` to .sortieignore", name)
	case slices.ContainsFunc(tree.Files, func(f snapshot.File) bool { return f.Path == name }):
		d.Summary, d.Fix = name+" is in the project now, and was not when the run was submitted", "submit it again with `sortie run`; `rerun` uses the frozen code"
	default:
		return false
	}
	return true
}

func missingFile(c Case, d *diagnose.Diagnosis) {
	name := inWorkspace().ReplaceAllString(d.Values["path"], "")
	role, _ := c.role(d)
	switch _, err := os.Stat(name); {
	case name == "":
	case name == ".git" || strings.HasPrefix(name, ".git/"):
		d.Summary, d.Fix = "the script wants the project's .git folder, which is not sent", "read the commit from `$SORTIE_GIT_COMMIT`"
	case !path.IsAbs(name):
		c.leftOut(path.Clean(name), d)
	case err == nil && (!c.Plan.Target.Traits.IsLocal || role.Image != nil):
		d.Summary = name + " is a path of this machine, which the job does not see"
		d.Fix = fmt.Sprintf("add `inputs: {data: %s}`, and read it at $SORTIE_INPUT_DATA; for a file of the project, use a relative path", name)
	}
}

// packageOf names the packages whose modules are called something else.
var packageOf = map[string]string{
	"cv2": "opencv-python-headless", "sklearn": "scikit-learn", "skimage": "scikit-image", "PIL": "pillow", "yaml": "pyyaml", "absl": "absl-py",
	"hydra": "hydra-core", "bs4": "beautifulsoup4", "dotenv": "python-dotenv", "dateutil": "python-dateutil", "git": "gitpython", "tree": "dm-tree",
	"haiku": "dm-haiku", "sonnet": "dm-sonnet", "OpenGL": "pyopengl", "zmq": "pyzmq", "attr": "attrs", "pkg_resources": "setuptools", "faiss": "faiss-cpu",
}

// lists reports whether a file of the snapshot names a package.
func (c Case) lists(file, name string) bool {
	content, _ := c.Sent(file)
	spelling := regexp.MustCompile(`[-_.]`).ReplaceAllString(regexp.QuoteMeta(strings.ReplaceAll(name, ".", "-")), "[-_.]")
	return regexp.MustCompile(`(?im)^[^#\n]*(^|[\s"',])` + spelling + `($|[\s"',=<>~!;\[(@])`).MatchString(text.Decode([]byte(content)))
}

func missingModule(c Case, d *diagnose.Diagnosis) {
	module := d.Values["module"]
	own := strings.ReplaceAll(module, ".", "/")
	if module == "" || slices.ContainsFunc([]string{own + ".py", own + "/__init__.py", "src/" + own + ".py", "src/" + own + "/__init__.py"}, func(name string) bool { return c.leftOut(name, d) }) {
		return
	}
	role, _ := c.role(d)
	top, _, _ := strings.Cut(module, ".")
	name, file := cmp.Or(packageOf[top], top), cmp.Or(role.Environment.Requirements, role.Environment.Pyproject, role.Environment.Conda)
	if file != "" && !c.lists(file, name) {
		d.Summary, d.Fix = fmt.Sprintf("the Python module %s is not installed, and %s does not list %s", module, file, name), fmt.Sprintf("add %s to %s", name, file)
	}
	for _, unused := range [][2]string{{"requirements.txt", "requirements"}, {"pyproject.toml", "pyproject"}, {"environment.yml", "conda"}} {
		if file == "" && c.lists(unused[0], name) {
			d.Summary += fmt.Sprintf("; %s lists it, and is not installed for the job", unused[0])
			d.Fix = fmt.Sprintf("add `environment: {%s: %s}` to the job file", unused[1], unused[0])
			return
		}
	}
}

func missingRPackage(c Case, d *diagnose.Diagnosis) {
	role, _ := c.role(d)
	if name, file := d.Values["package"], role.Environment.R; name != "" && file != "" && !c.lists(file, name) {
		d.Summary, d.Fix = fmt.Sprintf("the R package %s is not installed, and %s does not list it", name, file), fmt.Sprintf("add %s to %s", name, file)
	}
}
