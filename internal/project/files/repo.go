package files

import (
	"bufio"
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/go-git/go-git/v5/plumbing/filemode"
	"github.com/go-git/go-git/v5/plumbing/format/config"
	"github.com/go-git/go-git/v5/plumbing/format/index"

	"github.com/sortie/sortie/internal/lib/text"
)

// A repo is what sortie reads of a git repository, with no git installed.
type repo struct {
	// depth is the number of segments in the absolute path of its work tree.
	depth int
	// gitDir is the work tree's own; commonDir is shared with other work trees.
	gitDir, commonDir string
	// tracked holds the index's paths, and as filemode.Dir the folders above them.
	tracked map[string]filemode.FileMode
}

// openRepo returns the repository whose work tree is dir, or nil if there is none.
func openRepo(dir string) *repo {
	r := &repo{depth: len(segmentsOf(dir)), gitDir: filepath.Join(dir, ".git")}
	if pointer, ok := strings.CutPrefix(readTrimmed(r.gitDir), "gitdir: "); ok { // a submodule or a linked work tree
		r.gitDir = resolve(dir, pointer)
	}
	if readTrimmed(filepath.Join(r.gitDir, "HEAD")) == "" {
		return nil
	}
	r.commonDir = resolve(r.gitDir, readTrimmed(filepath.Join(r.gitDir, "commondir")))
	return r
}

// readTrimmed returns a small file's content without the space around it, or "" if it cannot be read.
func readTrimmed(name string) string {
	data, _ := os.ReadFile(name)
	return strings.TrimSpace(string(data))
}

func resolve(base, name string) string {
	if filepath.IsAbs(name) {
		return name
	}
	return filepath.Join(base, name)
}

// readIndex fills r.tracked. After an error it holds the entries that came before the fault.
func (r *repo) readIndex() error {
	r.tracked = map[string]filemode.FileMode{}
	f, err := os.Open(filepath.Join(r.gitDir, "index"))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	defer f.Close()
	var idx index.Index
	err = index.NewDecoder(bufio.NewReader(f)).Decode(&idx)
	for _, e := range idx.Entries {
		r.tracked[e.Name] = e.Mode
		r.trackFolder(path.Dir(e.Name))
	}
	return err
}

// trackFolder marks a folder, and those above it, as holding tracked files.
func (r *repo) trackFolder(dir string) {
	for dir != "." && dir != "/" && r.tracked[dir] == filemode.Empty {
		r.tracked[dir] = filemode.Dir
		dir = path.Dir(dir)
	}
}

// mode returns what the index has at the absolute path with these segments. A nil repo has nothing.
func (r *repo) mode(segments []string) filemode.FileMode {
	if r == nil {
		return filemode.Empty
	}
	return r.tracked[strings.Join(segments[r.depth:], "/")]
}

var commitForm = text.Pattern(`^[0-9a-f]{40,64}$`)

// commit returns the commit that is checked out, or "".
func (r *repo) commit() string {
	head := readTrimmed(filepath.Join(r.gitDir, "HEAD"))
	if ref, ok := strings.CutPrefix(head, "ref: "); ok {
		head = r.readRef(ref)
	}
	return commitForm().FindString(head)
}

// branch returns the branch that is checked out, or "".
func (r *repo) branch() text.Raw {
	name, isOnBranch := strings.CutPrefix(readTrimmed(filepath.Join(r.gitDir, "HEAD")), "ref: refs/heads/")
	if !isOnBranch {
		return ""
	}
	return text.Raw(name)
}

// remotes returns the addresses of the repository's remotes by name, as far as they may leave this machine.
func (r *repo) remotes() map[string]string {
	addresses := map[string]string{}
	for _, remote := range readConfig(filepath.Join(r.commonDir, "config")).Section("remote").Subsections {
		urls := remote.OptionAll("url")                               // Git fetches from the first.
		if len(urls) == 0 || strings.ContainsAny(remote.Name, ":@") { // A name may be an address too.
			continue
		}
		if address := publicAddress(urls[0]); address != "" {
			addresses[remote.Name] = address
		}
	}
	return addresses
}

// readConfig returns one of git's files of settings. What came before a fault still counts.
func readConfig(file string) *config.Config {
	parsed := config.New()
	_ = config.NewDecoder(strings.NewReader(readTrimmed(file))).Decode(parsed)
	return parsed
}

// readRef returns what a ref such as refs/heads/main points to, or "".
func (r *repo) readRef(ref string) string {
	if loose := readTrimmed(filepath.Join(r.commonDir, ref)); loose != "" {
		return loose
	}
	for line := range strings.Lines(readTrimmed(filepath.Join(r.commonDir, "packed-refs"))) {
		hash, name, _ := strings.Cut(strings.TrimSpace(line), " ")
		if name == ref {
			return hash
		}
	}
	return ""
}

// gitSettings are the settings that bear on which files git ignores.
type gitSettings struct {
	excludesFile string
	ignoreCase   bool
}

// settings reads the user's configuration and then that of r, which may be nil.
func (r *repo) settings() gitSettings {
	home, _ := os.UserHomeDir()
	xdg := filepath.Join(cmp.Or(os.Getenv("XDG_CONFIG_HOME"), filepath.Join(home, ".config")), "git")
	files := []string{filepath.Join(xdg, "config"), filepath.Join(home, ".gitconfig")}
	if only := os.Getenv("GIT_CONFIG_GLOBAL"); only != "" {
		files = []string{only}
	}
	if r != nil {
		files = append(files, filepath.Join(r.commonDir, "config"))
	}
	s := gitSettings{excludesFile: filepath.Join(xdg, "ignore")}
	for _, file := range files {
		core := readConfig(file).Section("core")
		s.excludesFile = cmp.Or(core.Option("excludesfile"), s.excludesFile)
		if core.HasOption("ignorecase") {
			s.ignoreCase = strings.EqualFold(core.Option("ignorecase"), "true")
		}
	}
	if rest, ok := strings.CutPrefix(s.excludesFile, "~/"); ok {
		s.excludesFile = filepath.Join(home, rest)
	}
	return s
}

// segmentsOf splits an absolute path into the names in it.
func segmentsOf(absolute string) []string {
	return strings.FieldsFunc(filepath.ToSlash(absolute), func(r rune) bool { return r == '/' })
}
