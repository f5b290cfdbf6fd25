package why

import (
	"cmp"
	"fmt"
	"path"
	"regexp"
	"strings"

	"github.com/sortie/sortie/internal/diagnose"
	"github.com/sortie/sortie/internal/lib/text"
)

// packageOf names the packages whose modules are called something else.
var packageOf = map[string]string{
	"absl":          "absl-py",
	"attr":          "attrs",
	"bs4":           "beautifulsoup4",
	"cv2":           "opencv-python-headless",
	"dateutil":      "python-dateutil",
	"dotenv":        "python-dotenv",
	"faiss":         "faiss-cpu",
	"git":           "gitpython",
	"haiku":         "dm-haiku",
	"hydra":         "hydra-core",
	"OpenGL":        "pyopengl",
	"PIL":           "pillow",
	"orbax":         "orbax-checkpoint",
	"pkg_resources": "setuptools",
	"scvi":          "scvi-tools",
	"skimage":       "scikit-image",
	"sklearn":       "scikit-learn",
	"sonnet":        "dm-sonnet",
	"tree":          "dm-tree",
	"yaml":          "pyyaml",
	"zmq":           "pyzmq",
}

// usualLists are the usual files of packages, each with its key under `environment`.
var usualLists = []struct{ file, key string }{
	{"requirements.txt", "requirements"},
	{"pyproject.toml", "pyproject"},
	{"environment.yml", "conda"},
}

// nameSeparator matches the characters that mean the same in a package's name.
var nameSeparator = text.Pattern(`[-_.]`)

// lists reports whether a file of the snapshot names a package, outside a comment.
func (c Case) lists(file, name string) bool {
	quoted := regexp.QuoteMeta(strings.ReplaceAll(name, ".", "-"))
	anySpelling := nameSeparator().ReplaceAllString(quoted, "[-_.]")
	mention := regexp.MustCompile(`(?im)^[^#\n]*(^|[\s"',])` + anySpelling + `($|[\s"',=<>~!;\[(@])`)

	content, _ := c.Sent(file)
	return mention.MatchString(text.Decode([]byte(content)))
}

// missingModule looks for a Python module among the files that were not sent, and then in the lists of packages.
func missingModule(c Case, d *diagnose.Diagnosis) {
	module := d.Values["module"]
	if module == "" {
		return
	}
	own := strings.ReplaceAll(module, ".", "/")
	for _, file := range []string{own + ".py", own + "/__init__.py", "src/" + own + ".py", "src/" + own + "/__init__.py"} {
		if c.explainLeftOut(file, d) {
			return
		}
	}
	if c.explainOwnModule(module, d) || d.Advice != "" {
		return
	}

	top, _, _ := strings.Cut(module, ".")
	name := cmp.Or(packageOf[top], top)
	role, _ := c.role(d)
	if file := cmp.Or(role.Environment.Requirements, role.Environment.Pyproject, role.Environment.Conda); file != "" {
		if !c.lists(file, name) {
			d.Summary = fmt.Sprintf("the Python module %s is not installed, and %s does not list %s", module, file, name)
			d.Fix = fmt.Sprintf("add %s to %s", name, file)
		}
		return
	}

	for _, unused := range usualLists {
		if c.lists(unused.file, name) {
			d.Summary += fmt.Sprintf("; %s lists it, and is not installed for the job", unused.file)
			d.Fix = fmt.Sprintf("add `environment: {%s: %s}` to the job file", unused.key, unused.file)
			return
		}
	}
}

// explainOwnModule explains a module that was sent with the project, and reports whether this is one.
// A package of that name in an index would be someone else's.
func (c Case) explainOwnModule(module string, d *diagnose.Diagnosis) bool {
	own := strings.ReplaceAll(module, ".", "/")
	for _, folder := range []string{".", "src"} {
		for _, file := range []string{own + ".py", own + "/__init__.py"} {
			if _, wasSent := c.Sent(path.Join(folder, file)); wasSent {
				d.Summary = fmt.Sprintf("%s is the project's own, and Python does not look for modules where it is", module)
				d.Fix = fmt.Sprintf("add `envs: {PYTHONPATH: %s}`, or run `pip install -e .` in `setup`", folder)
				return true
			}
		}
	}
	return false
}

func missingRPackage(c Case, d *diagnose.Diagnosis) {
	role, _ := c.role(d)
	name := d.Values["package"]
	file := role.Environment.R
	if name != "" && file != "" && !c.lists(file, name) {
		d.Summary = fmt.Sprintf("the R package %s is not installed, and %s does not list it", name, file)
		d.Fix = fmt.Sprintf("add %s to %s", name, file)
	}
}
