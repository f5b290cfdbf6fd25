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

	"github.com/sortie/sortie/internal/store/mem"
	"github.com/sortie/sortie/internal/store/snapshot"
	"github.com/sortie/sortie/test/testenv"
)

func TestMain(m *testing.M) {
	// Another seed, or more checks, can be given on the command line.
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": "200", "rapid.nofailfile": "true"} {
		if err := flag.Set(name, value); err != nil {
			panic(err)
		}
	}
	os.Exit(m.Run())
}

type fataler interface{ Fatalf(string, ...any) }

func git(t fataler, dir string, args ...string) string {
	settings := []string{"-c", "user.name=t", "-c", "user.email=t@example.com", "-c", "protocol.file.allow=always"}
	cmd := exec.Command("git", append(settings, args...)...)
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
		start := one("", "", "!") + one("", "", "/", "**/")
		middle := strings.Join(rapid.SliceOfN(globs, 1, 3).Draw(t, "globs"), "/")
		return start + middle + one("", "", "", "/", "/**", "  ")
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
		mode := rapid.SampledFrom([]fs.FileMode{0o644, 0o600, 0o755, fs.ModeSymlink}).Draw(t, "mode")
		if mode == fs.ModeSymlink {
			err = os.Symlink("nowhere/"+name, file)
		} else {
			err = os.WriteFile(file, rapid.SliceOfN(rapid.Byte(), 0, 3).Draw(t, "content"), mode)
		}
		if err != nil {
			t.Fatal(err)
		}
		files = append(files, name)
		folders = append(folders, path.Dir(name))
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
	s := &mem.Store{}
	cache := outer.TempDir()
	// Starting git is much of a case's cost, so the cases share one repository, and each gets a work tree that points to it.
	scratch := testenv.Dir(outer, nil)
	git(outer, scratch, "init", "--quiet", "--template=")
	gitDir := filepath.Join(scratch, "repository")
	testenv.Must(outer, os.Rename(filepath.Join(scratch, ".git"), gitDir))

	rapid.Check(outer, func(t *rapid.T) {
		root := caseDir(t, scratch)
		testenv.Write(outer, root, map[string]string{".git": "gitdir: " + gitDir})
		testenv.Must(outer, os.RemoveAll(filepath.Join(gitDir, "index")))
		files, folders := generate(t, root)
		if tracked := rapid.SliceOfN(rapid.SampledFrom(files), 0, 4).Draw(t, "tracked"); len(tracked) > 0 {
			version := rapid.SampledFrom([]string{"2", "4"}).Draw(t, "index")
			git(t, root, append([]string{"update-index", "--index-version", version, "--add", "--info-only", "--"}, tracked...)...)
		}
		ignores := map[string]string{".gitignore": ignoreFiles.Draw(t, "top")}
		exclude := patterns.Draw(t, "exclude")
		for _, folder := range rapid.SliceOfN(rapid.SampledFrom(folders), 0, 3).Draw(t, "nested") {
			ignores[path.Join(folder, ".gitignore")] = ignoreFiles.Draw(t, "rules")
		}
		testenv.Write(outer, root, ignores)
		testenv.Write(outer, gitDir, map[string]string{"info/exclude": exclude})
		testenv.Write(outer, home, map[string]string{".config/git/ignore": patterns.Draw(t, "global")})

		listed := git(t, root, "ls-files", "-z", "--cached", "--others", "--exclude-standard")
		want := slices.Sorted(strings.FieldsFuncSeq(listed, func(r rune) bool { return r == 0 }))
		tree := scanDir(outer, root)
		if got := paths(tree); !slices.Equal(got, want) {
			t.Fatalf("sortie lists\n%q\nand git\n%q\nwith %q and the exclude %q", got, want, ignores, exclude)
		}

		copied := caseDir(t, scratch)
		unpacked := uploadAndUnpack(outer, s, cache, tree, copied)
		if got, want := describe(copied, unpacked), describe(root, want); !maps.Equal(got, want) {
			t.Fatalf("unpacked\n%q\nfrom\n%q", got, want)
		}
	})
}

// caseDir returns a folder that is removed when the case ends. Files are far cheaper to remove before they reach the disk.
func caseDir(t *rapid.T, parent string) string {
	dir, err := os.MkdirTemp(parent, "case")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := os.RemoveAll(dir); err != nil {
			t.Error(err)
		}
	})
	return dir
}

// uploadAndUnpack sends a tree through a store into a folder, and lists the files and links that arrive.
func uploadAndUnpack(t *testing.T, s *mem.Store, cache string, tree *Tree, into string) (unpacked []string) {
	ctx := t.Context()
	stored, err := snapshot.Packs(ctx, s)
	testenv.Must(t, err)
	uploaded, err := snapshot.Upload{Dir: tree.Dir, Files: tree.Files, Store: s, Stored: stored, CacheDir: cache}.Run(ctx)
	testenv.Must(t, err)
	entries, err := snapshot.Manifest(ctx, s, uploaded.Snapshot)
	testenv.Must(t, err)

	root, err := os.OpenRoot(into)
	testenv.Must(t, err)
	defer root.Close()
	testenv.Must(t, snapshot.Unpack(ctx, s, entries, root, time.Now()))
	testenv.Must(t, fs.WalkDir(root.FS(), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			unpacked = append(unpacked, name)
		}
		return err
	}))
	return unpacked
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
		lists(t, tree, "a.py")
		if tree.Commit != commit {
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
		lists(t, tree, ".gitignore kept.log")
		if tree.Problems != nil {
			t.Errorf("%s: %v", setting, tree.Problems)
		}
	}
}
