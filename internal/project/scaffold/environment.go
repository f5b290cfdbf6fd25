package scaffold

import (
	"maps"
	"path"
	"slices"

	"github.com/sortie/sortie/internal/lib/text"
)

const dockerfile = "Dockerfile"

// setEnvironment picks the package lists for the entry script's language; a shell script may use any.
// They beat a Dockerfile, which needs a container engine both here and on the target.
func (f *File) setEnvironment(p project, script string) {
	program := programFor(script)
	if program != rscript && program != julia {
		f.setPythonPackages(p.pythonLists(script))
	}
	if name := p.first("renv.lock", "DESCRIPTION"); name != "" && program != python && program != julia {
		f.Environment["r"] = name
	}
	for _, key := range slices.Sorted(maps.Keys(f.Environment)) {
		f.note("found %s; its packages are installed at the first run", f.Environment[key])
	}
	switch {
	case len(f.Environment) > 0, f.spareLists != nil:
		f.hasSpareDockerfile = p.has(dockerfile)
	case p.has(dockerfile):
		f.Dockerfile = dockerfile
		f.note("found a Dockerfile; Podman or Docker builds it here, and the job runs in it")
	case p.has(pyproject):
		f.note("found pyproject.toml, with no [project] dependencies to install; " +
			"if it is Poetry's, `poetry export -o requirements.txt` gives a file for `environment`")
	default:
		f.note("found no list of packages to install; the job uses those that are active where it runs")
	}
}

// A packageList is a file, with the key under `environment` that takes it.
type packageList struct{ key, name string }

// setPythonPackages takes the only list, or offers several.
func (f *File) setPythonPackages(lists []packageList) {
	if len(lists) == 1 {
		f.Environment[lists[0].key] = lists[0].name
	}
	if len(lists) <= 1 {
		return
	}

	f.spareLists = lists
	var names []string
	for _, list := range lists {
		names = append(names, list.name)
	}
	f.note("found several lists of packages: %s; pick one of the `environment` lines in the comments", text.Some(names, 5))
}

const (
	pyproject    = "pyproject.toml"
	requirements = "requirements.txt"
)

var (
	usualCondaName = text.Pattern(`^(conda[_-])?env(ironment)?\.ya?ml$|^conda\.ya?ml$`)
	condaName      = text.Pattern(`(?i)^(((conda|envs?|environments?)/)[^/]+|[^/]*(conda|env)[^/]*)\.ya?ml$`)
	condaContent   = text.Pattern(`(?m)^dependencies\s*:`)

	baseRequirementsName = text.Pattern(`(?i)^requirements[/_.-](base|main|core|common|default|train(ing)?)\.txt$`)
	requirementsName     = text.Pattern(`(?i)^(requirements/)?[^/]*requirements[^/]*\.txt$|^requirements/[^/]+\.txt$`)
	installRequires      = text.Pattern(`\binstall_requires\b`)

	// sideList matches the lists for working on a project, and those for systems that no cluster has.
	sideList = text.Pattern(`(?i)(^|[/_.-])(dev(el\w*)?|tests?|testing|docs?|lint|ci|mac(os)?|osx|win(dows)?)[/_.-]`)
)

// pythonLists returns the likeliest lists of packages: one, or several that are equally likely.
func (p project) pythonLists(script string) []packageList {
	environmentFile := p.first("environment.yml", "environment.yaml")
	isConda := func(name string) bool {
		return condaName().MatchString(name) && condaContent().MatchString(p.read(name))
	}
	// The likeliest kinds come first.
	kinds := []struct {
		key string
		is  func(name string) bool
	}{
		{"conda", func(name string) bool { return name == environmentFile }},
		{"pyproject", func(name string) bool { return name == pyproject && p.has("uv.lock") }},
		{"requirements", func(name string) bool { return name == requirements }},
		{"pyproject", func(name string) bool { return name == pyproject && listsDependencies(p.read(name)) }},
		{"conda", func(name string) bool { return usualCondaName().MatchString(name) && isConda(name) }},
		{"requirements", func(name string) bool { return name == path.Join(path.Dir(script), requirements) }},
		{"requirements", func(name string) bool { return name == "src/"+requirements }},
		{"requirements", baseRequirementsName().MatchString},
		{"conda", func(name string) bool { return isConda(name) && !sideList().MatchString(name) }},
		{"requirements", func(name string) bool { return requirementsName().MatchString(name) && !sideList().MatchString(name) }},
		{"pyproject", p.isSetupWithPackages},
	}

	for _, kind := range kinds {
		var lists []packageList
		for _, name := range p.filter(kind.is) {
			lists = append(lists, packageList{key: kind.key, name: name})
		}
		if lists != nil {
			return lists
		}
	}
	return nil
}

// isSetupWithPackages reports whether a file is the project's setup.py, and that or its settings name packages.
func (p project) isSetupWithPackages(name string) bool {
	return name == "setup.py" && installRequires().MatchString(p.read(name)+p.read("setup.cfg"))
}

var (
	projectTable    = text.Pattern(`(?ms)^\[project\](.*?)(?:^\[|\z)`)
	dependenciesKey = text.Pattern(`(?m)^\s*(dependencies\s*=|dynamic\s*=[^\]]*["']dependencies["'])`)
)

// listsDependencies tells a pyproject.toml that can be installed from one that only has settings for tools.
func listsDependencies(toml string) bool {
	return dependenciesKey().MatchString(projectTable().FindString(toml))
}
