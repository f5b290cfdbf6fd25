package scaffold

import (
	"path"
	"slices"
	"strings"

	"github.com/sortie/sortie/internal/lib/text"
)

// This file reads Python well enough to tell a script from a module, and to see how it must be started.

var (
	stringOrComment = text.Pattern(`(?s)""".*?"""|'''.*?'''|"(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*'|#[^\n]*`)
	// dormantBlock matches the start of a block that does not run with the module, or only if something fails.
	dormantBlock = text.Pattern(`^(async def|def|class|except)\b`)
	// blockStart matches the start of any other block. A statement may follow it on the same line.
	blockStart = text.Pattern(`^(if|elif|else|try|finally|for|while|with)\b[^:]*:\s*`)

	callStatement = text.Pattern(`^(raise SystemExit|[\w.]+)\(`)
	// preparingCall matches the calls that modules make to prepare for their importers.
	preparingCall = text.Pattern(`^(logging|logger|warnings|sys\.path|os\.environ|matplotlib|flags|torch\.backends)\.|` +
		`^([\w.]*[._])?(register\w*|add_\w+|set\w*|seed|update|append|extend|load_dotenv)\(`)
	workingAssignment = text.Pattern(`=.*\b(parse_args|fit|train\w*|main)\(`)
)

// A statement is one of Python's, on one line, with its strings emptied.
type statement struct {
	indent int
	text   string
}

func statementsOf(source string) (statements []statement) {
	code := stringOrComment().ReplaceAllStringFunc(source, func(match string) string {
		if match[0] == '#' {
			return ""
		}
		return `""`
	})

	openBrackets := 0
	for line := range strings.Lines(code) {
		trimmed := strings.TrimSpace(line)
		switch {
		case openBrackets > 0:
			statements[len(statements)-1].text += trimmed
		case trimmed != "":
			indent := len(line) - len(strings.TrimLeft(line, " \t"))
			statements = append(statements, statement{indent: indent, text: trimmed})
		}
		openBrackets = max(0, openBrackets+countAny(line, "([{")-countAny(line, ")]}"))
	}
	return statements
}

func countAny(s, characters string) (n int) {
	for _, c := range characters {
		n += strings.Count(s, string(c))
	}
	return n
}

// doesWork reports whether running a Python file does more than define things.
func doesWork(source string) bool {
	const notDormant = -1
	dormantAt := notDormant
	for _, s := range statementsOf(source) {
		if dormantAt != notDormant && s.indent > dormantAt {
			continue
		}
		dormantAt = notDormant
		if dormantBlock().MatchString(s.text) {
			dormantAt = s.indent
			continue
		}

		simple := blockStart().ReplaceAllString(s.text, "")
		isCall := callStatement().MatchString(simple) && !preparingCall().MatchString(simple)
		if isCall || workingAssignment().MatchString(simple) {
			return true
		}
	}
	return false
}

var (
	absoluteImport = text.Pattern(`(?m)^\s*(?:import|from)\s+(\w+)`)
	relativeImport = text.Pattern(`(?m)^\s*from\s+\.`)
)

// importsNeighbour reports whether a file imports one that lies beside it by its bare name,
// which Python finds only if the file is run by its path.
func (p project) importsNeighbour(name string) bool {
	source := p.read(name)
	if relativeImport().MatchString(source) {
		return false
	}
	folder := path.Dir(name)
	return slices.ContainsFunc(absoluteImport().FindAllStringSubmatch(source, -1), func(m []string) bool {
		imported := m[1]
		isOwnPackage := imported == path.Base(folder)
		return !isOwnPackage && p.first(folder+"/"+imported+".py", folder+"/"+imported+"/__init__.py") != ""
	})
}

// A torchrunNeed says how much a script depends on being started by torchrun.
type torchrunNeed int

const (
	noTorchrun torchrunNeed = iota
	// mayUseTorchrun is for a script that also runs as one plain process.
	mayUseTorchrun
	needsTorchrun
)

var (
	joinsGroup = text.Pattern(`\binit_process_group\(|environ\[['"]LOCAL_RANK['"]\]`)
	// suitsTorchrun matches the weaker signs, such as a helper that joins a group if there is one.
	suitsTorchrun = text.Pattern(`\btorchrun\b|\bLOCAL_RANK\b|\bDistributedDataParallel\b|\binit_distributed\w*\(|` +
		`\bAccelerator\(`)
	startsOwnProcesses = text.Pattern(`\b(mp|multiprocessing)\.(spawn|Process)\(`)
	// copesAlone matches a script that looks for the launcher's variables, or that sets them itself.
	copesAlone = text.Pattern(`(environ\.get|getenv|setdefault)\(\s*['"]((LOCAL_)?RANK|WORLD_SIZE)|` +
		`['"]((LOCAL_)?RANK|WORLD_SIZE)['"] (not )?in |environ\[['"]MASTER_ADDR['"]\]\s*=[^=]|tcp://|` +
		`(?mi)^\s*if\b.*(distributed|ddp|world_size|local_rank\s*(!=|==)\s*-1).*:\s*$`)
)

func torchrunNeedOf(source string) torchrunNeed {
	joins := joinsGroup().MatchString(source)
	switch {
	case startsOwnProcesses().MatchString(source):
		return noTorchrun
	case joins && !copesAlone().MatchString(source):
		return needsTorchrun
	case joins, suitsTorchrun().MatchString(source):
		return mayUseTorchrun
	}
	return noTorchrun
}
