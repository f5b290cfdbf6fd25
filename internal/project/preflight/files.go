package preflight

import (
	"bufio"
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
		isFlag := strings.HasPrefix(w.text, "-")
		switch {
		case !w.fixed && !isFlag, w.text == "-", isFlag && !strings.HasPrefix(w.text, "--") && strings.ContainsAny(w.text[1:], "cm"),
			w.text == "-e" && !shellName().MatchString(path.Base(program)), w.text == "--module":
			return "", false // the program is not in a file, or not in a known one
		case isFlag:
		case i == 0 || scriptName().MatchString(w.text):
			return w.text, false
		}
	}
	return "", false
}

// reviewFiles checks the script that a call runs. sure is set if nothing can have made it first.
func reviewFiles(tree *files.Tree, c call, sure bool) problem.List {
	given, direct := scriptOf(c)
	if rel, err := filepath.Rel(tree.Dir, given); err == nil && filepath.IsAbs(given) && filepath.IsLocal(rel) && tree.LeftOut(filepath.ToSlash(rel)) == "" {
		return problem.List{problem.Warnf(problem.AbsolutePath, "%s is the file on this machine, not the run's frozen copy", given).WithFix("write %s", filepath.ToSlash(rel))}
	}
	name := path.Clean(given)
	if given == "" || path.IsAbs(given) || strings.HasPrefix(given, "~") {
		return nil
	}
	file := filepath.Join(tree.Dir, filepath.FromSlash(name))
	info, statErr := os.Stat(file)
	var fault problem.Problem
	switch why := tree.LeftOut(name); {
	case !filepath.IsLocal(name):
		fault = problem.Errorf(problem.FileNotFound, "%s is outside the project, %s, and is not sent", given, tree.Dir).
			WithFix("run sortie from a folder that holds it, or set `workdir:`")
	case statErr != nil && !strings.Contains(given, "/") && (c.name() == "source" || c.name() == ".") && !scriptName().MatchString(given):
		return nil // `source activate` is looked for on the PATH
	case statErr != nil:
		fault = problem.Errorf(problem.FileNotFound, "the project, %s, has no %s", tree.Dir, given).WithFix("a job starts in a copy of that folder; give the script's path from there")
		if meant := likelyFile(tree, name); meant != "" {
			fault.Fix = "did you mean " + meant + "?"
		} else if !sure {
			return nil
		}
	case strings.Contains(why, "virtual environment") || strings.HasSuffix(name, "/bin/activate") && why != "":
		fault = problem.Errorf(problem.FileNotFound, "%s is not sent: it is in a virtual environment", given).
			WithFix("a local job uses the environment that you have activated; elsewhere, activate one that is on the target, in its `setup`")
	case why != "":
		fault = problem.Errorf(problem.FileNotFound, "%s is not sent: %s", given, why).WithFix("add a line `!%s` to .sortieignore", name)
	case info.Mode().IsRegular():
		return reviewContent(tree, name, direct, shellName().MatchString(path.Base(c.name())), sure)
	default:
		return nil
	}
	if !sure {
		fault.Severity = problem.Warning
	}
	return problem.List{fault}
}

// settingsName matches the files that a command is more likely to read than to write.
var settingsName = text.Pattern(`(?i)\.(ya?ml|toml|ini|cfg|conf|gin|json)$|config`)

// reviewArguments finds the settings that a call names, and that are ignored. A program often
// goes on with its defaults when such a file is missing.
func reviewArguments(tree *files.Tree, c call) (problems problem.List) {
	script, _ := scriptOf(c)
	for _, w := range c.words {
		name := path.Clean(w.text[strings.LastIndexByte(w.text, '=')+1:])
		if !w.fixed || w.text == script || !settingsName().MatchString(name) || !filepath.IsLocal(name) || !tree.GitIgnores(name) {
			continue
		}
		if info, err := os.Stat(filepath.Join(tree.Dir, filepath.FromSlash(name))); err == nil && info.Mode().IsRegular() && tree.LeftOut(name) != "" {
			problems.Add(problem.Warnf(problem.FileNotFound, "%s is named in the command, and is not sent: %s", name, tree.LeftOut(name)).
				WithFix("if the job reads it, add a line `!%s` to .sortieignore", name))
		}
	}
	return problems
}

// reviewEnvironment checks that an environment's files are in the snapshot.
func reviewEnvironment(tree *files.Tree, e plan.Environment) (problems problem.List) {
	for _, name := range e.Files() {
		if why := tree.LeftOut(name); why != "" {
			problems.Add(problem.Errorf(problem.FileNotFound, "%s is not sent: %s", name, why).WithFix("add a line `!%s` to .sortieignore", name))
		} else if !slices.ContainsFunc(tree.Files, func(f snapshot.File) bool { return f.Path == name }) {
			problems.Add(problem.Errorf(problem.FileNotFound, "the project, %s, has no %s", tree.Dir, name).WithFix("give the environment's file as a path from there"))
		}
	}
	return problems
}

func reviewContent(tree *files.Tree, name string, direct, byShell, sure bool) (problems problem.List) {
	f, err := os.Open(filepath.Join(tree.Dir, filepath.FromSlash(name)))
	if err != nil {
		return problem.From(err)
	}
	defer f.Close()
	first, _ := bufio.NewReader(io.LimitReader(f, 4096)).ReadString('\n')
	first, hasMark := strings.CutPrefix(first, "\ufeff")
	hasShebang := strings.HasPrefix(first, "#!")
	if strings.HasSuffix(first, "\r\n") && (byShell || direct && hasShebang) {
		problems.Add(problem.Errorf(problem.CRLFScript, "%s has Windows line endings (CRLF), which break a script on Linux", name).
			WithFix("save it with LF endings, or run `dos2unix %s`; `*.sh text eol=lf` in .gitattributes keeps it so", name))
	}
	if hasMark && hasShebang && direct {
		problems.Add(problem.Errorf(problem.ExecFormat, "%s starts with a byte order mark, which hides its #! line", name).WithFix("save it as UTF-8 without a BOM"))
	}
	if direct && sure && slices.ContainsFunc(tree.Files, func(f snapshot.File) bool { return f.Path == name && f.Kind == snapshot.Regular }) {
		problems.Add(problem.Errorf(problem.PermissionDenied, "%s is not executable", name).WithFix("run `chmod +x %s` (on Windows, `git add --chmod=+x %[1]s`), or name its interpreter", name))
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

// NamedFiles lists the words of a plan's commands that could be paths in the project, and the files of their `-m` modules.
func NamedFiles(p *plan.Plan) (names []string) {
	for i := range p.Roles {
		r := parseRole(&p.Roles[i])
		for _, s := range append(slices.Clone(r.steps), r.run) {
			for _, c := range s.calls {
				for j, w := range c.words {
					_, value, _ := strings.Cut(w.text, "=")
					names = append(names, path.Clean(w.text), path.Clean(value))
					if module := strings.ReplaceAll(w.text, ".", "/"); j > 0 && c.words[j-1].text == "-m" {
						names = append(names, module+".py", module+"/__main__.py")
					}
				}
			}
		}
	}
	slices.Sort(names)
	return slices.DeleteFunc(slices.Compact(names), func(name string) bool { return name == "." || !filepath.IsLocal(name) })
}
