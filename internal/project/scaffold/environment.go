package scaffold

import (
	"maps"
	"slices"

	"github.com/sortie/sortie/internal/lib/text"
)

const dockerfile = "Dockerfile"

// setEnvironment picks the package lists for the language that program runs; a shell script may use any.
// They beat a Dockerfile, which needs a container engine both here and on the target.
func (f *File) setEnvironment(p project, program string) {
	if key, name := p.pythonPackages(); name != "" && program != rscript && program != julia {
		f.Environment[key] = name
	}
	if name := p.first("renv.lock", "DESCRIPTION"); name != "" && program != python && program != julia {
		f.Environment["r"] = name
	}
	for _, key := range slices.Sorted(maps.Keys(f.Environment)) {
		f.note("found %s; its packages are installed at the first run", f.Environment[key])
	}
	switch {
	case len(f.Environment) > 0:
		f.hasSpareDockerfile = p.has(dockerfile)
	case p.has(dockerfile):
		f.Dockerfile = dockerfile
		f.note("found a Dockerfile; Podman or Docker builds it here, and the job runs in it")
	case p.has("pyproject.toml"):
		f.note("found pyproject.toml, with no [project] dependencies to install; " +
			"if it is Poetry's, `poetry export -o requirements.txt` gives a file for `environment`")
	default:
		f.note("found no list of packages to install; the job uses those that are active where it runs")
	}
}

// pythonPackages returns a key under `environment` and its file.
func (p project) pythonPackages() (key, name string) {
	const (
		pyproject    = "pyproject.toml"
		requirements = "requirements.txt"
	)
	conda := p.first("environment.yml", "environment.yaml")
	switch {
	case conda != "":
		return "conda", conda
	case p.has(pyproject) && p.has("uv.lock"):
		return "pyproject", pyproject
	case p.has(requirements):
		return "requirements", requirements
	case p.has(pyproject) && listsDependencies(p.read(pyproject)):
		return "pyproject", pyproject
	}
	return "", ""
}

var (
	projectTable    = text.Pattern(`(?ms)^\[project\](.*?)(?:^\[|\z)`)
	dependenciesKey = text.Pattern(`(?m)^\s*(dependencies\s*=|dynamic\s*=[^\]]*["']dependencies["'])`)
)

// listsDependencies tells a pyproject.toml that can be installed from one that only has settings for tools.
func listsDependencies(toml string) bool {
	return dependenciesKey().MatchString(projectTable().FindString(toml))
}
