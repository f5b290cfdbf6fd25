//go:build unix

package files

import (
	"flag"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/sortie/sortie/internal/store/dir"
	"github.com/sortie/sortie/internal/store/snapshot"
	"github.com/sortie/sortie/test/testenv"
)

func TestMain(m *testing.M) {
	// Another seed, or more checks, can be given on the command line.
	if flag.Set("rapid.seed", "1") != nil || flag.Set("rapid.checks", "200") != nil || flag.Set("rapid.nofailfile", "true") != nil {
		panic("rapid's flags have changed")
	}
	os.Exit(m.Run())
}

type fataler interface{ Fatalf(string, ...any) }

func git(t fataler, dir string, args ...string) string {
	cmd := exec.Command("git", append([]string{"-c", "user.name=t", "-c", "user.email=t@example.com", "-c", "protocol.file.allow=always"}, args...)...)
	cmd.Dir = dir
	output, err := cmd.Output()
	if err != nil {
		t.Fatalf("git %q: %v", args, err)
	}
	return string(output)
}

// withGit keeps the user's own git settings out of a test.
func withGit(t *testing.T) (home string) {
	testenv.Program(t, "git")
	home = t.TempDir()
	t.Setenv("HOME", home)
	for _, name := range []string{"XDG_CONFIG_HOME", "GIT_CONFIG_GLOBAL"} {
		t.Setenv(name, "")
		testenv.Must(t, os.Unsetenv(name))
	}
	t.Setenv("GIT_CONFIG_NOSYSTEM", "1")
	return home
}

func scanDir(t *testing.T, dir string) *Tree {
	return Scan(t.Context(), Options{Dir: dir, MaxBytes: 1 << 30, MaxFiles: 1000})
}

func paths(tree *Tree) (names []string) {
	for _, f := range tree.Files {
		if f.Kind != snapshot.Folder {
			names = append(names, f.Path)
		}
	}
	slices.Sort(names)
	return names
}

var (
	names = rapid.SampledFrom([]string{"a", "b", "ab", "data", "a.py", "b.log", "c1", "x y", "a ", "#a", "!a", "[a]", "*", "漢", ".h"})
	globs = rapid.OneOf(names, rapid.SampledFrom([]string{
		"*", "**", "***", "?", "???", "a*", "*b", "*.py", "*.l?g", "*a*a", "[ab]", "[!a]", "[^a]*", "[a-c]*", "[]a]", "[a-]", "?[[:digit:]]",
		"[[:nope:]]", "[a", `\#a`, `\!a`, `\*`, `\[a\]`, `a\ `, `a\`, "a**b", "[a/]", `a\/b`, "",
	}))
	patterns = rapid.Custom(func(t *rapid.T) string {
		one := func(choices ...string) string { return rapid.SampledFrom(choices).Draw(t, "piece") }
		return one("", "", "!") + one("", "", "/", "**/") + strings.Join(rapid.SliceOfN(globs, 1, 3).Draw(t, "globs"), "/") + one("", "", "", "/", "/**", "  ")
	})
	ignoreFiles = rapid.Custom(func(t *rapid.T) string {
		return rapid.SampledFrom([]string{"", "\ufeff"}).Draw(t, "mark") +
			strings.Join(rapid.SliceOfN(patterns, 1, 6).Draw(t, "lines"), rapid.SampledFrom([]string{"\n", "\r\n"}).Draw(t, "ending"))
	})
)

// generate makes a tree of files, links and ignore files. Paths that clash are skipped.
func generate(t *rapid.T, root string) (files, folders []string) {
	folders = []string{"."}
	for _, parts := range rapid.SliceOfN(rapid.SliceOfN(names, 1, 4), 5, 40).Draw(t, "paths") {
		name := path.Join(parts...)
		file := filepath.Join(root, name)
		if _, err := os.Lstat(file); err == nil || os.MkdirAll(filepath.Dir(file), 0o755) != nil {
			continue
		}
		var err error
		if mode := rapid.SampledFrom([]fs.FileMode{0o644, 0o600, 0o755, fs.ModeSymlink}).Draw(t, "mode"); mode == fs.ModeSymlink {
			err = os.Symlink("nowhere/"+name, file)
		} else {
			err = os.WriteFile(file, rapid.SliceOfN(rapid.Byte(), 0, 3).Draw(t, "content"), mode)
		}
		if err != nil {
			t.Fatal(err)
		}
		files, folders = append(files, name), append(folders, path.Dir(name))
	}
	return files, folders
}

// describe returns each listed path's kind and content.
func describe(root string, names []string) map[string]string {
	all := map[string]string{}
	for _, name := range names {
		if link, err := os.Readlink(filepath.Join(root, name)); err == nil {
			all[name] = "link " + link
		} else if info, err := os.Stat(filepath.Join(root, name)); err == nil {
			data, _ := os.ReadFile(filepath.Join(root, name))
			all[name] = (info.Mode() & 0o100).String() + string(data)
		}
	}
	return all
}

func TestSnapshotEqualsGitAndUnpacksExactly(outer *testing.T) {
	home := withGit(outer)
	// One store and one cache serve every case, as they do a user's projects.
	s, cache := dir.Store(outer.TempDir()), outer.TempDir()
	rapid.Check(outer, func(t *rapid.T) {
		root := testenv.Dir(outer, nil)
		git(t, root, "init", "--quiet", "--template=")
		files, folders := generate(t, root)
		if tracked := rapid.SliceOfN(rapid.SampledFrom(files), 0, 4).Draw(t, "tracked"); len(tracked) > 0 {
			git(t, root, append([]string{"--literal-pathspecs", "add", "--force", "--"}, tracked...)...)
			git(t, root, "update-index", "--index-version", rapid.SampledFrom([]string{"2", "4"}).Draw(t, "index"))
		}
		ignores := map[string]string{".gitignore": ignoreFiles.Draw(t, "top"), ".git/info/exclude": patterns.Draw(t, "exclude")}
		for _, folder := range rapid.SliceOfN(rapid.SampledFrom(folders), 0, 3).Draw(t, "nested") {
			ignores[path.Join(folder, ".gitignore")] = ignoreFiles.Draw(t, "rules")
		}
		testenv.Write(outer, root, ignores)
		testenv.Write(outer, home, map[string]string{".config/git/ignore": patterns.Draw(t, "global")})

		want := slices.Sorted(strings.FieldsFuncSeq(git(t, root, "ls-files", "-z", "--cached", "--others", "--exclude-standard"), func(r rune) bool { return r == 0 }))
		tree := scanDir(outer, root)
		if got := paths(tree); !slices.Equal(got, want) {
			t.Fatalf("sortie lists\n%q\nand git\n%q\nwith %q", got, want, ignores)
		}

		stored, err := snapshot.Packs(outer.Context(), s)
		testenv.Must(outer, err)
		uploaded, err := snapshot.Upload{Dir: root, Files: tree.Files, Store: s, Stored: stored, CacheDir: cache}.Run(outer.Context())
		testenv.Must(outer, err)
		entries, err := snapshot.Manifest(outer.Context(), s, uploaded.Snapshot)
		testenv.Must(outer, err)
		copied, err := os.OpenRoot(outer.TempDir())
		testenv.Must(outer, err)
		defer copied.Close()
		testenv.Must(outer, snapshot.Unpack(outer.Context(), s, entries, copied, time.Now()))
		var unpacked []string
		testenv.Must(outer, fs.WalkDir(copied.FS(), ".", func(name string, entry fs.DirEntry, err error) error {
			if err == nil && !entry.IsDir() {
				unpacked = append(unpacked, name)
			}
			return err
		}))
		if got, want := describe(copied.Name(), unpacked), describe(root, want); !maps.Equal(got, want) {
			t.Fatalf("unpacked\n%q\nfrom\n%q", got, want)
		}
	})
}

func TestSubmodulesComeFromTheWorkingTree(t *testing.T) {
	withGit(t)
	library := testenv.Dir(t, map[string]string{"lib.py": "", "tracked.log": "", ".gitignore": "*.o\n"})
	root := testenv.Dir(t, map[string]string{".gitignore": "*.log\n"})
	for _, repo := range []string{library, root} {
		git(t, repo, "init", "--quiet")
		git(t, repo, "add", ".")
		git(t, repo, "commit", "--quiet", "-m", "first")
	}
	for _, name := range []string{"used", "empty"} {
		git(t, root, "submodule", "--quiet", "add", library, name)
	}
	git(t, root, "submodule", "--quiet", "deinit", "--force", "empty")
	testenv.Write(t, root, map[string]string{"used/edited.py": "", "used/built.o": ""})

	tree := scanDir(t, root)
	lists(t, tree, ".gitignore .gitmodules used/.gitignore used/edited.py used/lib.py used/tracked.log")
	warns(t, tree, "the submodule empty is empty")
}

func TestProjectInsideARepository(t *testing.T) {
	withGit(t)
	root := testenv.Dir(t, map[string]string{
		".gitignore": "*.ckpt\n/exp/out/\nscratch/\n", "exp/a.py": "", "exp/a.ckpt": "", "exp/out/x": "", "scratch/idea/b.py": "",
	})
	git(t, root, "init", "--quiet")
	git(t, root, "add", ".")
	git(t, root, "commit", "--quiet", "-m", "first")
	commit := strings.TrimSpace(git(t, root, "rev-parse", "HEAD"))
	git(t, root, "worktree", "add", "--quiet", "scratch/linked")
	git(t, root, "pack-refs", "--all")

	for _, project := range []string{"exp", "scratch/linked/exp"} {
		tree := scanDir(t, filepath.Join(root, project))
		if lists(t, tree, "a.py"); tree.Commit != commit {
			t.Errorf("the commit of %s is %q", project, tree.Commit)
		}
	}
	lists(t, scanDir(t, filepath.Join(root, "scratch/idea")), "b.py")
}

func TestIndexOfALargeRepository(t *testing.T) {
	withGit(t)
	for _, setting := range []string{"feature.manyFiles=true", "index.skipHash=true", "core.untrackedCache=true"} {
		root := testenv.Dir(t, map[string]string{".gitignore": "*.log\n", "kept.log": "", "other.log": ""})
		git(t, root, "init", "--quiet")
		git(t, root, "-c", setting, "add", "--force", "kept.log")
		tree := scanDir(t, root)
		if lists(t, tree, ".gitignore kept.log"); tree.Problems != nil {
			t.Errorf("%s: %v", setting, tree.Problems)
		}
	}
}
