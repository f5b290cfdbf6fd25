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
		switch line = strings.TrimSpace(line); {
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
			if seen[anchor]++; seen[anchor] > 1 {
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
		if names = append(names, found...); found == nil {
			t.Fatalf("there is no %s", pattern)
		}
	}
	return names
}

func TestEveryLinkInTheManualResolves(t *testing.T) {
	for _, name := range pagesAt(t, "README.md", "CONTRIBUTING.md", "docs/*.md", "docs/*/*.md") {
		prose := codeSpan.ReplaceAllString(strings.Join(readPage(t, name).prose, "\n"), "")
		for _, m := range link.FindAllStringSubmatch(prose, -1) {
			file, anchor := name, m[2]
			if strings.Contains(m[1], "://") {
				continue
			} else if m[1] != "" {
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

// acceptsLine parses a command line. One in a sentence may leave its arguments out.
func acceptsLine(line string, isWhole bool) error {
	words, err := shell.Fields(line, func(string) string { return "" })
	if err != nil {
		return err
	}
	cmd, rest, err := newRootCommand(&factory{console: newConsole(nil, io.Discard, io.Discard)}).Find(words[1:])
	if err == nil {
		err = cmd.ParseFlags(rest)
	}
	if err == nil && (isWhole || cmd.HasSubCommands()) {
		err = cmd.ValidateArgs(cmd.Flags().Args())
	}
	return err
}

func TestGuidesUseRealCommandsAndFlags(t *testing.T) {
	t.Setenv("SORTIE_HOME", t.TempDir())
	for _, wrong := range []string{"sortie walk", "sortie target new", "sortie logs --folow", "sortie status a b"} {
		if acceptsLine(wrong, true) == nil {
			t.Errorf("`%s` passes", wrong)
		}
	}
	for _, name := range pagesAt(t, "docs/guides/*.md") {
		p := readPage(t, name)
		check := func(line string, isWhole bool) {
			line, _, _ = strings.Cut(strings.TrimPrefix(line, "$ "), " > ")
			if !strings.HasPrefix(line, "sortie ") {
				return
			}
			if err := acceptsLine(line, isWhole); err != nil {
				t.Errorf("%s: `%s`: %v", name, line, err)
			}
		}
		for _, line := range p.code {
			check(line, true)
		}
		for _, span := range codeSpan.FindAllStringSubmatch(strings.Join(p.prose, " "), -1) {
			check(span[1], false)
		}
	}
}
