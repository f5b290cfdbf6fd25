package cli

import (
	"io"
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"mvdan.cc/sh/v3/shell"

	"github.com/sortie/sortie/test/testenv"
)

var repository = os.DirFS("../..")

// A page is a Markdown file's lines, those in fenced blocks apart.
type page struct{ prose, code []string }

func readPage(t *testing.T, name string) (p page) {
	data, err := fs.ReadFile(repository, name)
	testenv.Must(t, err)
	fenced := false
	for line := range strings.Lines(string(data)) {
		line = strings.TrimSpace(line)
		switch {
		case strings.HasPrefix(line, "```"):
			fenced = !fenced
		case fenced:
			p.code = append(p.code, line)
		default:
			p.prose = append(p.prose, line)
		}
	}
	return p
}

var (
	heading     = regexp.MustCompile(`^#+ +(.*)`)
	notInAnchor = regexp.MustCompile(`[^\pL\pN _-]`)
	codeSpan    = regexp.MustCompile("`([^`]+)`")
	link        = regexp.MustCompile(`\]\(([^)#]*)#?([^)]*)\)`)
)

// anchors names a page's headings as GitHub does.
func (p page) anchors() (all []string) {
	seen := map[string]int{}
	for _, line := range p.prose {
		if m := heading.FindStringSubmatch(line); m != nil {
			anchor := strings.ReplaceAll(notInAnchor.ReplaceAllString(strings.ToLower(m[1]), ""), " ", "-")
			seen[anchor]++
			if seen[anchor] > 1 {
				anchor += "-" + strconv.Itoa(seen[anchor]-1)
			}
			all = append(all, anchor)
		}
	}
	return all
}

func pagesAt(t *testing.T, patterns ...string) (names []string) {
	for _, pattern := range patterns {
		found, _ := fs.Glob(repository, pattern)
		if found == nil {
			t.Fatalf("there is no %s", pattern)
		}
		names = append(names, found...)
	}
	return names
}

func TestEveryLinkInTheManualResolves(t *testing.T) {
	for _, name := range pagesAt(t, "README.md", "CONTRIBUTING.md", "docs/*.md", "docs/*/*.md") {
		prose := codeSpan.ReplaceAllString(strings.Join(readPage(t, name).prose, "\n"), "")
		for _, m := range link.FindAllStringSubmatch(prose, -1) {
			if strings.Contains(m[1], "://") {
				continue
			}
			file := name
			anchor := m[2]
			if m[1] != "" {
				file = path.Join(path.Dir(name), m[1])
			}
			if _, err := fs.Stat(repository, file); err != nil {
				t.Errorf("%s links to %s, which does not exist", name, file)
			} else if anchor != "" && !slices.Contains(readPage(t, file).anchors(), anchor) {
				t.Errorf("%s links to #%s, which %s lacks", name, anchor, file)
			}
		}
	}
}

// parseLine finds a line's command, and parses its flags.
func parseLine(line string) (*cobra.Command, error) {
	variables := map[string]string{"WEBHOOK": "https://hooks.example/topic"}
	words, err := shell.Fields(line, func(name string) string { return variables[name] })
	if err != nil {
		return nil, err
	}
	root := newRootCommand(&factory{console: newConsole(nil, io.Discard, io.Discard)})
	cmd, rest, err := root.Find(words[1:])
	if err != nil {
		return nil, err
	}
	return cmd, cmd.ParseFlags(rest)
}

// checkWholeLine checks a command line as it would be typed.
func checkWholeLine(line string) error {
	cmd, err := parseLine(line)
	if err != nil {
		return err
	}
	return cmd.ValidateArgs(cmd.Flags().Args())
}

// checkMention checks a command line in a sentence, which may leave its arguments out.
func checkMention(line string) error {
	cmd, err := parseLine(line)
	if err != nil || !cmd.HasSubCommands() {
		return err
	}
	return cmd.ValidateArgs(cmd.Flags().Args())
}

func TestGuidesUseRealCommandsAndFlags(t *testing.T) {
	t.Setenv("SORTIE_HOME", t.TempDir())
	for _, wrong := range []string{"sortie walk", "sortie target new", "sortie logs --folow", "sortie status a b"} {
		if checkWholeLine(wrong) == nil {
			t.Errorf("`%s` passes", wrong)
		}
	}
	for _, name := range pagesAt(t, "README.md", "docs/tutorial.md", "docs/guides/*.md", "docs/agents.md", "skills/*/SKILL.md") {
		p := readPage(t, name)
		checkWith := func(check func(string) error, line string) {
			line, _, _ = strings.Cut(strings.TrimPrefix(line, "$ "), " >")
			line, _, _ = strings.Cut(line, " <")
			if !strings.HasPrefix(line, "sortie ") {
				return
			}
			if err := check(line); err != nil {
				t.Errorf("%s: `%s`: %v", name, line, err)
			}
		}
		for _, line := range p.code {
			checkWith(checkWholeLine, line)
		}
		for _, span := range codeSpan.FindAllStringSubmatch(strings.Join(p.prose, " "), -1) {
			checkWith(checkMention, span[1])
		}
	}
}
