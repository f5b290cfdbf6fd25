package preflight

import (
	"bufio"
	"cmp"
	"io"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/lib/yamlfile"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/project/files"
	"github.com/sortie/sortie/internal/store/snapshot"
)

var (
	interpreter = text.Pattern(`^(python[\d.]*|torchrun|Rscript|julia|node|perl|ruby|bash|sh|zsh|source|\.)$`)
	shellName   = text.Pattern(`^(bash|sh|zsh|source|\.)$`)
	scriptName  = text.Pattern(`(?i)\.(py|sh|bash|r|jl|js|pl|rb)$`)
)

// scriptOf returns the file that a call runs, and whether it runs it directly.
func scriptOf(c call) (name string, direct bool) {
	program := c.name()
	if strings.Contains(program, "/") && !path.IsAbs(program) {
		return program, true
	}
	if program == "" || !interpreter().MatchString(path.Base(program)) {
		return "", false
	}

	for i, w := range c.words[1:] {
		if strings.HasPrefix(w.text, "-") {
			if c.takesProgramFrom(w.text) {
				return "", false
			}
			continue
		}
		if !w.fixed { // It may be the script, whose name is then not known.
			return "", false
		}
		if i == 0 || scriptName().MatchString(w.text) {
			return w.text, false
		}
	}
	return "", false
}

// takesProgramFrom reports whether a flag gives an interpreter its program, in place of a file.
func (c call) takesProgramFrom(flag string) bool {
	switch flag {
	case "-", "--module":
		return true
	case "-e":
		return !c.isShell()
	}
	return !strings.HasPrefix(flag, "--") && strings.ContainsAny(flag, "cm")
}

// A scriptUse is a call that runs a file.
type scriptUse struct {
	call
	// given is the file as the call names it, and path is the same made clean.
	given, path string
	// direct is set if the call names no interpreter.
	direct bool
}

// reviewFiles checks the script that a call runs.
func reviewFiles(tree *files.Tree, c call) problem.List {
	given, direct := scriptOf(c)
	if place := sentPlaceOf(tree, given); place != "" {
		return problem.List{problem.Warnf(problem.AbsolutePath,
			"%s is the file on this machine, not the run's frozen copy", given).
			WithFix("write %s", place)}
	}
	if given == "" || path.IsAbs(given) || strings.HasPrefix(given, "~") {
		return nil
	}

	use := scriptUse{call: c, given: given, path: path.Clean(given), direct: direct}
	info, statErr := os.Stat(filepath.Join(tree.Dir, filepath.FromSlash(use.path)))
	leftOut := tree.LeftOut(use.path)
	switch {
	case !filepath.IsLocal(use.path):
		return c.weigh(problem.Errorf(problem.FileNotFound,
			"%s is outside the project, %s, and is not sent", given, tree.Dir).
			WithFix("%s", fixForOutside(tree, use.path)))
	case statErr != nil:
		return use.reviewMissing(tree)
	case leftOut != "":
		return c.weigh(use.notSent(leftOut))
	case info.Mode().IsRegular():
		return use.reviewContent(tree)
	}
	return nil
}

// sentPlaceOf returns the place in the project of an absolute path that is sent with it, or else "".
func sentPlaceOf(tree *files.Tree, name string) string {
	rel, err := filepath.Rel(tree.Dir, name)
	if err != nil || !filepath.IsAbs(name) || !filepath.IsLocal(rel) {
		return ""
	}
	place := filepath.ToSlash(rel)
	if tree.LeftOut(place) != "" {
		return ""
	}
	return place
}

// weigh makes a missing file only a warning if something may have made it by the time of the call.
func (c call) weigh(fault problem.Problem) problem.List {
	if !c.findsProjectUntouched {
		fault = fault.AsWarning()
	}
	return problem.List{fault}
}

func (u scriptUse) reviewMissing(tree *files.Tree) problem.List {
	if u.isSource() && !strings.Contains(u.given, "/") && !scriptName().MatchString(u.given) {
		return nil // The shell looks on the PATH for the file of `source activate`.
	}
	fault := problem.Errorf(problem.FileNotFound, "the project, %s, has no %s", tree.Dir, u.given)
	if fix := fixFromAbove(tree, u.path); fix != "" {
		return u.weigh(fault.WithFix("%s", fix))
	}
	if meant := likelyFile(tree, u.path); meant != "" {
		return u.weigh(fault.WithFix("did you mean %s?", meant))
	}
	if !u.findsProjectUntouched {
		return nil
	}
	return problem.List{fault.WithFix("a job starts in a copy of that folder; give the script's path from there")}
}

// notSent describes a script that the snapshot leaves out, for this reason.
func (u scriptUse) notSent(why string) problem.Problem {
	if strings.Contains(why, "virtual environment") || strings.HasSuffix(u.path, "/bin/activate") {
		return problem.Errorf(problem.FileNotFound, "%s is not sent: it is in a virtual environment", u.given).
			WithFix("a local job uses the environment that you have activated; " +
				"elsewhere, activate one that is on the target, in its `setup`")
	}
	return problem.Errorf(problem.FileNotFound, "%s is not sent: %s", u.given, why).
		WithFix("add a line `!%s` to .sortieignore", u.path)
}

// settingsName matches the files that a command is more likely to read than to write.
var settingsName = text.Pattern(`(?i)\.(ya?ml|toml|ini|cfg|conf|gin|json)$|config`)

// reviewArguments finds the settings that a call names, and that are ignored. A program often
// goes on with its defaults when such a file is missing.
func reviewArguments(tree *files.Tree, c call) (problems problem.List) {
	script, _ := scriptOf(c)
	for _, w := range c.words {
		if !w.fixed || w.text == script {
			continue
		}
		value := w.text[strings.LastIndexByte(w.text, '=')+1:]
		name := path.Clean(value)
		if !settingsName().MatchString(name) || !filepath.IsLocal(name) || !tree.GitIgnores(name) {
			continue
		}
		info, err := os.Stat(filepath.Join(tree.Dir, filepath.FromSlash(name)))
		if err != nil || !info.Mode().IsRegular() {
			continue
		}
		if why := tree.LeftOut(name); why != "" {
			problems.Add(problem.Warnf(problem.FileNotFound, "%s is named in the command, and is not sent: %s", name, why).
				WithFix("if the job reads it, add a line `!%s` to .sortieignore", name))
		}
	}
	return problems
}

// reviewEnvironment checks that an environment's files are in the snapshot.
func reviewEnvironment(tree *files.Tree, e plan.Environment) (problems problem.List) {
	for _, name := range e.Files() {
		if why := tree.LeftOut(name); why != "" {
			problems.Add(problem.Errorf(problem.FileNotFound, "%s is not sent: %s", name, why).
				WithFix("add a line `!%s` to .sortieignore", name))
		} else if !slices.ContainsFunc(tree.Files, func(f snapshot.File) bool { return f.Path == name }) {
			fix := cmp.Or(fixFromAbove(tree, name), "give the environment's file as a path from there")
			problems.Add(problem.Errorf(problem.FileNotFound, "the project, %s, has no %s", tree.Dir, name).WithFix("%s", fix))
		}
	}
	return problems
}

// reviewContent checks that a script's first line and its mode let it start.
func (u scriptUse) reviewContent(tree *files.Tree) (problems problem.List) {
	name := u.path
	f, err := os.Open(filepath.Join(tree.Dir, filepath.FromSlash(name)))
	if err != nil {
		return problem.From(err)
	}
	defer f.Close()
	first, _ := bufio.NewReader(io.LimitReader(f, 4096)).ReadString('\n')
	first, hasMark := strings.CutPrefix(first, "\ufeff")
	usesShebang := u.direct && strings.HasPrefix(first, "#!")

	if strings.HasSuffix(first, "\r\n") && (u.isShell() || usesShebang) {
		problems.Add(problem.Errorf(problem.CRLFScript,
			"%s has Windows line endings (CRLF), which break a script on Linux", name).
			WithFix("save it with LF endings, or run `dos2unix %s`; `*.sh text eol=lf` in .gitattributes keeps it so", name))
	}
	if hasMark && usesShebang {
		problems.Add(problem.Errorf(problem.ExecFormat, "%s starts with a byte order mark, which hides its #! line", name).
			WithFix("save it as UTF-8 without a BOM"))
	}
	lacksExecuteBit := func(f snapshot.File) bool { return f.Path == name && f.Kind == snapshot.Regular }
	if u.direct && u.findsProjectUntouched && slices.ContainsFunc(tree.Files, lacksExecuteBit) {
		problems.Add(problem.Errorf(problem.PermissionDenied, "%s is not executable", name).
			WithFix("run `chmod +x %s` (on Windows, `git add --chmod=+x %[1]s`), or name its interpreter", name))
	}
	return problems
}

// likelyFile returns the file that a missing name is probably a slip for, or "".
func likelyFile(tree *files.Tree, name string) string {
	var siblings []string
	for _, f := range tree.Files {
		if path.Base(f.Path) == path.Base(name) || f.Path == strings.ReplaceAll(name, `\`, "/") {
			return f.Path
		}
		if path.Dir(f.Path) == path.Dir(name) {
			siblings = append(siblings, f.Path)
		}
	}
	return yamlfile.Nearest(name, siblings)
}

// IsScriptName reports whether a file's name is that of a program's source.
func IsScriptName(name string) bool { return scriptName().MatchString(name) }

// NamedFiles lists the words of a plan's commands that could be paths in the project,
// and the files of their `-m` modules.
func NamedFiles(p *plan.Plan) []string {
	var names []string
	for i := range p.Roles {
		for _, s := range parseRole(&p.Roles[i]).scripts() {
			for _, c := range s.calls {
				names = append(names, c.possibleFiles()...)
			}
		}
	}
	slices.Sort(names)
	names = slices.Compact(names)
	return slices.DeleteFunc(names, func(name string) bool { return name == "." || !filepath.IsLocal(name) })
}

func (c call) possibleFiles() []string {
	var names []string
	for i, w := range c.words {
		_, value, _ := strings.Cut(w.text, "=")
		names = append(names, path.Clean(w.text), path.Clean(value))
		if i > 0 && c.words[i-1].text == "-m" {
			module := strings.ReplaceAll(w.text, ".", "/")
			names = append(names, module+".py", module+"/__main__.py")
		}
	}
	return names
}
