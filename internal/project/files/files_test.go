//go:build unix

package files

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/go-git/go-git/v5/plumbing/filemode"

	"github.com/sortie/sortie/internal/store/snapshot"
	"github.com/sortie/sortie/test/testenv"
)

func lists(t *testing.T, tree *Tree, want string) {
	t.Helper()
	if got := strings.Join(paths(tree), " "); got != want {
		t.Errorf("the snapshot has\n%s\nwant\n%s", got, want)
	}
}

func warns(t *testing.T, tree *Tree, want string) {
	t.Helper()
	if !strings.Contains(tree.Problems.Error(), want) {
		t.Errorf("want %q among: %v", want, tree.Problems)
	}
}

func TestPatternWithASlashIsAnchored(t *testing.T) {
	tree := scanDir(t, testenv.Dir(t, map[string]string{".gitignore": "data/*\n", "data/big.npy": "", "src/pkg/data/__init__.py": ""}))
	lists(t, tree, ".gitignore src/pkg/data/__init__.py")
	if why := tree.LeftOut("data/big.npy"); why != ".gitignore:1 (data/*) matches it" {
		t.Error(why)
	}
}

func TestSortieignoreExcludesAndTakesBack(t *testing.T) {
	lists(t, scanDir(t, testenv.Dir(t, map[string]string{
		".gitignore": "data/\n*.csv\n.*ignore\n", ".sortieignore": "docs/\n!data/small/keep.txt\n!tables/\ntables/huge.csv\n!.env.cluster\n",
		"docs/a.md": "", "data/big": "", "data/small/keep.txt": "", "data/small/other": "", "tables/a.csv": "", "tables/huge.csv": "", "b.csv": "", ".env.cluster": "",
	})), ".env.cluster data/small/keep.txt tables/a.csv")
}

func TestSortieignoreInAnotherEncodingIsRefused(t *testing.T) {
	tree := scanDir(t, testenv.Dir(t, map[string]string{".sortieignore": "docs/\nk\x00e\x00y\x00", "key": ""}))
	warns(t, tree, ".sortieignore:2: this line is not UTF-8")
	if tree.Problems.Err() == nil {
		t.Error("it is only a warning")
	}
}

func TestWhatAlwaysStaysBehind(t *testing.T) {
	root := testenv.Dir(t, map[string]string{
		"a.py": "", ".env.example": "", ".env": "", "keys/id_ed25519": "", "keys/id_ed25519.pub": "", "tools/pyvenv.cfg": "", "tools/bin/x": "",
		"conda/conda-meta/history": "", "sortie-runs/x/model.pt": "", "state/index/x": "",
	})
	tree := Scan(t.Context(), Options{Dir: root, Exclude: []string{filepath.Join(root, "state")}, MaxBytes: 1, MaxFiles: 9})
	lists(t, tree, ".env.example a.py keys/id_ed25519.pub")
	warns(t, tree, "left out as secrets: .env, keys/id_ed25519")
}

func TestLinksThatLeave(t *testing.T) {
	root := testenv.Dir(t, map[string]string{"sub/a": ""})
	for name, link := range map[string]string{"absolute": "/data/artifacts", "sub/inside": "../sub/a", "sub/top": "..", "sub/up": "../../x", "loop": "loop"} {
		testenv.Must(t, os.Symlink(link, filepath.Join(root, name)))
	}
	tree := scanDir(t, root)
	lists(t, tree, "absolute loop sub/a sub/inside sub/top sub/up")
	warns(t, tree, "is not sent: absolute -> /data/artifacts, sub/up -> ../../x")
}

func TestLimitsNameTheLargestFolders(t *testing.T) {
	root := testenv.Dir(t, map[string]string{"big/a": strings.Repeat("x", 4096), "many/a": "", "many/b": "", "many/c": ""})
	warns(t, Scan(t.Context(), Options{Dir: root, MaxBytes: 1024, MaxFiles: 9}), "over the limit of 1 KB; the largest parts are big/ (4 KB)")
	warns(t, Scan(t.Context(), Options{Dir: root, MaxBytes: 1 << 20, MaxFiles: 3}), "over 3 files; the most are in many/ (3 files)")
}

func TestKindsOnWindows(t *testing.T) {
	root := testenv.Dir(t, map[string]string{"script": "#!/bin/sh", "plain": "target"})
	for _, c := range []struct {
		name    string
		tracked filemode.FileMode
		want    snapshot.Kind
	}{
		{"script", filemode.Empty, snapshot.Executable},
		{"script", filemode.Regular, snapshot.Regular},
		{"plain", filemode.Executable, snapshot.Executable},
		{"plain", filemode.Empty, snapshot.Regular},
		{"plain", filemode.Symlink, snapshot.Link},
	} {
		if got, _ := kindWithoutModes(filepath.Join(root, c.name), c.tracked); got != c.want {
			t.Errorf("%+v is %s", c, got)
		}
	}
}

func TestFilesOfCredentialsStayBehind(t *testing.T) {
	files := map[string]string{}
	const sent = "credentials.py env.py environment.yml example.env prod.env.sample token"
	for _, name := range strings.Fields(sent + " prod.env conf/secrets.env .env-prod .envrc .netrc .pypirc .git-credentials .kaggle/kaggle.json .aws/credentials vars.txt") {
		files[name] = ""
	}
	root := testenv.Dir(t, files)
	tree := Scan(t.Context(), Options{Dir: root, Private: []string{filepath.Join(root, "vars.txt")}, MaxBytes: 1, MaxFiles: 99})
	lists(t, tree, sent)
	warns(t, tree, "left out as secrets: .aws/credentials")
}
