package experiments

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/plan"
)

// Command is the parameter that holds what is left of a command without its other parameters.
const Command = "command"

// Parameters returns what a plan gives its program, each under its name as it was written:
// "--lr" for a flag, "model.depth" for one of Hydra's overrides, and "$SEED" for a variable.
func Parameters(p *plan.Plan) map[string]string {
	all := map[string]string{}
	for _, role := range p.Roles {
		var prefix string
		if len(p.Roles) > 1 {
			prefix = role.Name + " "
		}
		for name, value := range parametersOfRole(role) {
			all[prefix+name] = value
		}
	}
	return all
}

func parametersOfRole(role plan.Role) map[string]string {
	found := parseCommand(scriptOf(role.Command))
	// A trial gets each value both as an argument and in a variable, and one of those is enough.
	repeated := map[string]bool{}
	for name := range found {
		repeated[plan.Param{Name: strings.TrimLeft(name, "-+")}.Variable()] = true
	}
	for _, env := range role.Setup.Envs {
		if _, isInCommand := found["$"+env.Name]; !isInCommand && !repeated[env.Name] {
			found["$"+env.Name] = string(env.Value)
		}
	}
	return found
}

func scriptOf(c plan.Command) string {
	if c.Words != nil {
		return text.Quote(text.Convert[string](c.Words)...)
	}
	return string(c.Script)
}

var seedName = text.Pattern(`(?i)(^|[^a-z])seed$`)

// WithoutSeeds returns the parameters but for those that are named as random seeds are.
func WithoutSeeds(parameters map[string]string) map[string]string {
	rest := maps.Clone(parameters)
	maps.DeleteFunc(rest, func(name, _ string) bool { return seedName().MatchString(name) })
	return rest
}

// Differing returns, in order, the names whose values are not the same in all of the sets.
func Differing(sets []map[string]string) []string {
	differs := map[string]bool{}
	for _, set := range sets {
		for name, value := range set {
			differs[name] = slices.ContainsFunc(sets, func(other map[string]string) bool {
				otherValue, has := other[name]
				return !has || otherValue != value
			})
		}
	}
	maps.DeleteFunc(differs, func(_ string, isDifferent bool) bool { return !isDifferent })
	return slices.Sorted(maps.Keys(differs))
}

// A commandParser takes the parameters out of a shell script.
type commandParser struct {
	script string
	found  map[string]string
	// taken holds the parts of the script that have become parameters.
	taken []syntax.Node
}

func parseCommand(script string) map[string]string {
	p := &commandParser{script: script, found: map[string]string{}}
	// A script that cannot be parsed stays in one piece.
	if file, err := syntax.NewParser().Parse(strings.NewReader(script), ""); err == nil {
		for node := range syntax.Preorder(file) {
			if call, ok := node.(*syntax.CallExpr); ok {
				p.takeVariables(call)
				p.takeArguments(call.Args)
			}
		}
	}
	if rest := p.rest(); rest != "" {
		p.add(Command, rest)
	}
	return p.found
}

func (p *commandParser) add(name, value string) {
	if earlier, isRepeated := p.found[name]; isRepeated {
		value = earlier + ", " + value
	}
	p.found[name] = value
}

func (p *commandParser) takeVariables(call *syntax.CallExpr) {
	for _, assign := range call.Assigns {
		if assign.Value != nil {
			p.add("$"+assign.Name.Value, p.textOf(assign.Value.Parts))
			p.taken = append(p.taken, assign)
		}
	}
}

var (
	longFlag   = text.Pattern(`^--\w`)
	shortFlag  = text.Pattern(`^-[A-Za-z]`)
	override   = text.Pattern(`^[+~]*[A-Za-z_][\w./@-]*=`)
	scriptName = text.Pattern(`\.(py|sh|R|r|jl)$`)
)

func (p *commandParser) takeArguments(args []*syntax.Word) {
	words := make([]string, len(args))
	for i, arg := range args {
		words[i] = p.textOf(arg.Parts)
	}
	program := programAt(words)

	for i := 1; i < len(words); i++ {
		word := words[i]
		// A short flag before the program is an interpreter's, and one without a program is a tool's such as mkdir.
		isFlag := longFlag().MatchString(word) || (shortFlag().MatchString(word) && i > program)
		if !isFlag && !override().MatchString(word) {
			continue
		}
		name, value, hasValue := strings.Cut(word, "=")
		count := 0
		if !hasValue {
			following := words[i+1:]
			if i < program {
				following = words[i+1 : program]
			}
			count = countValues(following)
			value = cmp.Or(strings.Join(following[:count], " "), "true")
		}
		p.add(name, value)
		for _, arg := range args[i : i+1+count] {
			p.taken = append(p.taken, arg)
		}
		i += count
	}
}

// programAt returns the place of the script or module that some words run, or else their number.
func programAt(words []string) int {
	for i, word := range words {
		if scriptName().MatchString(word) || strings.HasPrefix(word, "./") && i == 0 || i > 0 && words[i-1] == "-m" {
			return i
		}
	}
	return len(words)
}

// countValues says how many of the words after a flag are its values: one word, or a row of numbers.
func countValues(words []string) int {
	count := 0
	for count < len(words) && isNumber(words[count]) {
		count++
	}
	if count > 0 || len(words) == 0 || strings.HasPrefix(words[0], "-") || override().MatchString(words[0]) {
		return count
	}
	return 1
}

func isNumber(word string) bool {
	_, err := strconv.ParseFloat(word, 64)
	return err == nil
}

// textOf returns a word without its quotes. What the shell would expand stays as it was written.
func (p *commandParser) textOf(parts []syntax.WordPart) string {
	var word strings.Builder
	for _, part := range parts {
		switch part := part.(type) {
		case *syntax.SglQuoted:
			word.WriteString(part.Value)
		case *syntax.DblQuoted:
			word.WriteString(p.textOf(part.Parts))
		default:
			word.WriteString(p.script[part.Pos().Offset():part.End().Offset()])
		}
	}
	return word.String()
}

// rest returns the script without what has been taken, with its lines joined by semicolons.
func (p *commandParser) rest() string {
	script := []byte(p.script)
	for _, node := range p.taken {
		for i := node.Pos().Offset(); i < node.End().Offset(); i++ {
			script[i] = ' '
		}
	}
	var lines []string
	for _, line := range text.CommandLines(strings.ReplaceAll(string(script), "\\\n", " ")) {
		lines = append(lines, strings.Join(strings.Fields(line), " "))
	}
	return strings.Join(lines, "; ")
}
