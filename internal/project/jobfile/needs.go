package jobfile

import (
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/lib/yamlfile"
	"github.com/sortie/sortie/internal/plan"
	stores "github.com/sortie/sortie/internal/store/all"
	"github.com/sortie/sortie/internal/store/secret"
)

func (d *draft) readEnvironment(n yamlfile.Node) {
	file := func(into *string) func(yamlfile.Node) {
		return func(n yamlfile.Node) { *into = yamlfile.As(n, parseProjectFile) }
	}
	e := &d.Environment
	n.Read(yamlfile.Fields{
		"modules":      func(n yamlfile.Node) { d.Setup.Modules = ReadModules(n) },
		"requirements": file(&e.Requirements),
		"pyproject":    file(&e.Pyproject),
		"conda":        file(&e.Conda),
		"r":            file(&e.R),
		"python":       func(n yamlfile.Node) { e.Python = yamlfile.As(n, parsePython) },
	}, map[string]string{"pip": `did you mean "requirements"?`})
	if e.Python != "" && e.Conda != "" {
		n.Fail("a conda environment has its own Python", "remove `python:`, and list python="+e.Python+" in "+e.Conda)
	}
}

func parseProjectFile(s string) (string, error) {
	name := path.Clean(strings.ReplaceAll(s, `\`, "/"))
	if !filepath.IsLocal(name) || name == "." {
		return "", badValue("give its path from the workdir", "%q is not a file in the project", s)
	}
	return name, nil
}

var pythonVersion = text.Pattern(`^\d\.\d+(\.\d+)?$`)

func parsePython(s string) (string, error) {
	if !pythonVersion().MatchString(s) {
		return "", badValue("write it as 3.12", "%q is not a version of Python", s)
	}
	return s, nil
}

// parseData reads target:/path, or a path here that is relative to base.
func parseData(base, s string) (plan.Data, error) {
	if there, ok := strings.CutPrefix(s, "target:"); ok && there != "" {
		return plan.Data{There: text.Raw(there)}, nil
	}
	if s == "" || s == "target:" || strings.Contains(s, "://") {
		const fix = "write a path on this machine, or target:/path; " +
			"an input may also be gs://bucket/path or s3://bucket/path"
		return plan.Data{}, badValue(fix, "%q is not a place that data can come from", s)
	}
	here, err := filepath.Abs(localPath(base, s))
	return plan.Data{Here: text.Raw(here)}, err
}

// localPath resolves ~, and a path that is relative to base.
func localPath(base, s string) string {
	given := filepath.FromSlash(s)
	switch {
	case s == "~" || strings.HasPrefix(s, "~/"):
		home, _ := os.UserHomeDir()
		return filepath.Join(home, given[1:])
	case filepath.IsAbs(given):
		return given
	}
	return filepath.Join(base, given)
}

func (d *draft) readInputs(n yamlfile.Node) {
	for name, value := range n.Pairs() {
		checkProcessName(value, name)
		in := d.readInput(value)
		in.Name = name

		// A role's input replaces the one of that name at the top of the file.
		d.Inputs = slices.DeleteFunc(slices.Clone(d.Inputs), func(other plan.Input) bool { return other.Name == name })
		variable := plan.InputVariable(name)
		if slices.ContainsFunc(d.Inputs, func(other plan.Input) bool { return plan.InputVariable(other.Name) == variable }) {
			value.Fail("another input is also "+variable, "rename one of them")
		}
		d.Inputs = append(d.Inputs, in)
	}
}

// readInput reads a source, or {from: SOURCE, at: PATH}.
func (d *draft) readInput(n yamlfile.Node) (in plan.Input) {
	if !n.IsMapping() {
		in.Data = yamlfile.As(n, d.parseInput)
		return in
	}
	hasSource := false
	n.Read(yamlfile.Fields{
		"from": func(n yamlfile.Node) {
			hasSource = true
			in.Data = yamlfile.As(n, d.parseInput)
		},
		"at": func(n yamlfile.Node) { in.At = yamlfile.As(n, parsePlace) },
	}, nil)
	if !hasSource {
		n.Fail("this input has no source", "add `from:`, with a path or target:/path")
	}
	return in
}

func (d *draft) parseInput(s string) (plan.Data, error) {
	if ofRun, ok := strings.CutPrefix(s, runPrefix); ok {
		return parseRunInput(ofRun)
	}
	if stores.IsInput(s) {
		return plan.Data{URL: s}, nil
	}
	return parseData(d.base, s)
}

// parseImage reads a name, docker://NAME, docker-archive:FILE, oci:DIR, a .sif or a .sqsh.
// A file may be target:/path.
func parseImage(base, s string) (*plan.Image, error) {
	image := &plan.Image{Given: s, Format: plan.Registry}
	rest, onTarget := strings.CutPrefix(s, "target:")
	for _, format := range []string{plan.DockerArchive, plan.OCIFolder} {
		if file, ok := strings.CutPrefix(rest, format+":"); ok {
			image.Format = format
			rest = file
		}
	}

	switch {
	case image.Format != plan.Registry: // A prefix has named it.
	case strings.HasSuffix(rest, ".tar") || strings.HasSuffix(rest, ".tar.gz"):
		image.Format = plan.DockerArchive
	case strings.HasSuffix(rest, ".sqsh") || strings.HasSuffix(rest, ".squashfs"):
		image.Format = plan.SquashFS
	case strings.HasSuffix(rest, ".sif") || onTarget:
		image.Format = plan.SIF
	default:
		_, err := yamlfile.ParseWord(s)
		return image, err
	}

	if onTarget {
		rest = "target:" + rest
	}
	var err error
	image.Data, err = parseData(base, rest)
	return image, err
}

func (d *draft) readImage(n yamlfile.Node) {
	if !n.IsMapping() {
		d.Image = yamlfile.As(n, func(s string) (*plan.Image, error) { return parseImage(d.base, s) })
		return
	}
	d.Image = nil
	n.Read(yamlfile.Fields{"dockerfile": func(n yamlfile.Node) {
		path, _ := filepath.Abs(localPath(d.base, n.Text()))
		d.Image = &plan.Image{Given: n.Text(), Format: plan.Dockerfile, Data: plan.Data{Here: text.Raw(path)}}
	}}, nil)
	if d.Image == nil {
		n.Fail("this names no image", "write a name, or {dockerfile: PATH}")
	}
}

func (d *draft) readMounts(n yamlfile.Node) {
	for inside, value := range n.Pairs() {
		m := plan.Mount{Inside: path.Clean(inside)}
		source, onTarget := strings.CutPrefix(value.Text(), "target:")
		m.Host, m.ReadOnly = strings.CutSuffix(source, ":ro")
		if onTarget && m.Host != "" && m.IsInProject() {
			m.Host = "~/" + m.Host
		}

		isTaken := m.Inside == "/" || m.Inside == "/tmp" || strings.HasPrefix(m.Inside, "/.sortie")
		if !path.IsAbs(m.Inside) || isTaken || m.Host == "" {
			value.Fail("this cannot be mounted",
				"write `/inside/the/container: /on/the/host`; /, /tmp and /.sortie are taken")
		}
		isReplaced := func(other plan.Mount) bool { return other.Inside == m.Inside }
		d.Mounts = append(slices.DeleteFunc(slices.Clone(d.Mounts), isReplaced), m)
	}
}

func (d *draft) readSecrets(n yamlfile.Node) {
	if n.IsMapping() { // Its values must not be echoed in a message.
		n.Fail("this takes names only", "write [NAME], and set the value in your shell")
		return
	}
	d.Secrets = slices.Clone(d.Secrets)
	for _, item := range n.Items() {
		name := item.Text()
		if checkEnvName(name) != nil {
			item.Fail("this is not a variable's name", "write the name alone, and set the value in your shell")
		} else if !slices.Contains(d.Secrets, name) {
			d.Secrets = append(d.Secrets, name)
		}
	}
}

func validateNeeds(r *plan.Role) (problems problem.List) {
	if r.Mounts != nil && r.Image == nil {
		problems.Add(problem.Errorf(problem.BadValue, "`mounts` is for containers, and there is no image").
			WithFix("add `image:`, or use the host's path directly"))
	}
	for _, env := range r.Setup.Envs {
		written := env.Expand(strings.Clone, func(name string) string { return "$" + name })
		_, isLiteral := env.LiteralValue()
		if !isLiteral && secret.IsMarked(written) {
			problems.Add(problem.Errorf(problem.BadValue,
				"%s holds a credential, and cannot be kept secret, since it is put together on the node", env.Name).
				WithFix("give the credential a variable of its own, such as DB_PASSWORD, " +
					"and write ${DB_PASSWORD} in its place"))
		}
	}
	return problems
}
