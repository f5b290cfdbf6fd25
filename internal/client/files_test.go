//go:build unix

package client_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sortie/sortie/internal/client"
	"github.com/sortie/sortie/internal/client/clienttest"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/test/testenv"
)

func picking(include, exclude string) client.Wanted {
	return client.Wanted{Selection: client.Selection{Include: strings.Fields(include), Exclude: strings.Fields(exclude)}}
}

func listed(t *testing.T, u *clienttest.User, r *client.Run, wanted client.Wanted) string {
	t.Helper()
	files, err := r.Files(t.Context(), u.Status(r), wanted)
	testenv.Must(t, err)
	var paths []string
	for _, file := range files {
		paths = append(paths, string(file.Path))
	}
	return strings.Join(paths, " ")
}

func cat(t *testing.T, r *client.Run, name string) string {
	t.Helper()
	var content strings.Builder
	testenv.Must(t, r.Cat(t.Context(), name, &content))
	return content.String()
}

// runWithLinks plays a run that has checkpoints, and links to the last of them.
func runWithLinks(t *testing.T, u *clienttest.User) *client.Run {
	r := finishedRun(t, u, simpleJob, 0, map[string]string{
		"a.json": "top", "#1": "", "steps/1/a.json": "one", "steps/2/a.json": "two", "steps/2/model.pt": "weights",
	})
	outputs := filepath.Join(u.Root(local), run.Folder(r.ID()).Key("outputs"))
	for name, to := range map[string]string{"last": "steps/2", "best.pt": "last/model.pt", "loop": "loop"} {
		testenv.Must(t, os.Symlink(to, filepath.Join(outputs, name)))
	}
	return r
}

func TestPatternsPickAsInGitignore(t *testing.T) {
	u, _ := newFakeUser(t, nil)
	r := runWithLinks(t, u)
	for _, c := range []struct{ include, exclude, want string }{
		{"*.json", "", "a.json steps/1/a.json steps/2/a.json"},
		{"./a.json #1", "", "#1 a.json"},
		{"outputs/*.json", "", "a.json"},
		{"steps/**/*.pt", "", "steps/2/model.pt"},
		{"steps/", "*.pt", "steps/1/a.json steps/2/a.json"},
		{"a.json/", "", ""},
		{"", "steps *.pt l*", "#1 a.json"},
		{"best.pt", "", "best.pt last steps/2/a.json steps/2/model.pt"},
		{"last", "*.pt", "last steps/2/a.json"},
		{"loop", "", "loop"},
	} {
		got := strings.ReplaceAll(listed(t, u, r, picking(c.include, c.exclude)), "outputs/", "")
		testenv.Equal(t, c.include+" less "+c.exclude, got, c.want)
	}
}

func TestCatFindsAFileThroughLinks(t *testing.T) {
	u, _ := newFakeUser(t, nil)
	r := runWithLinks(t, u)
	for name, want := range map[string]string{"outputs/a.json": "top", "./a.json": "top", "last/a.json": "two", "best.pt": "weights"} {
		testenv.Equal(t, name, cat(t, r, name), want)
	}

	for name, want := range map[string]string{
		"model.pt":        "it has outputs/steps/2/model.pt",
		"steps":           "--include outputs/steps",
		"loop":            "through the link outputs/loop",
		"../../plan.json": "has no file",
	} {
		err := r.Cat(t.Context(), name, &strings.Builder{})
		if err == nil {
			t.Fatalf("%s is printed", name)
		}
		clienttest.Contains(t, err.Error()+problem.First(err).Fix, want)
	}
}

func TestPartialCollectDeletesNothingAndIsNoFullOne(t *testing.T) {
	u, fake := newFakeUser(t, nil)
	r := u.Submit(simpleJob)
	fake.Start(t, r.ID())
	fake.Print(t, r.ID(), "epoch 1\n")
	clienttest.WriteOutputs(t, fake, r.ID(), map[string]string{"model": "v1", "score": "v1", "early": "v1"})
	testenv.Equal(t, "the live log", cat(t, r, "logs/main.0.attempt1.log"), "epoch 1\n")
	dir := collect(t, u, r, client.Wanted{}).Dir

	clienttest.WriteOutputs(t, fake, r.ID(), map[string]string{"model": "version 2", "score": "version 2"})
	testenv.Must(t, fake.Store.Delete(t.Context(), run.Folder(r.ID()).Key("outputs/early")))
	fake.Finish(t, r.ID(), 0)
	for _, wanted := range []client.Wanted{picking("score", ""), picking("", "model"), {Code: true}} {
		collect(t, u, r, wanted)
		got := u.Read(dir, "outputs/score") + ", " + u.Read(dir, "outputs/model") + ", " + u.Read(dir, "outputs/early")
		testenv.Equal(t, "the files at home", got, "version 2, v1, v1")
		wantProblem(t, r.Remove(t.Context()), problem.NotCollected)
	}

	_, err := r.Collect(t.Context(), u.Status(r), picking("*.typo", ""))
	wantProblem(t, err, problem.FileNotFound)

	collect(t, u, r, client.Wanted{})
	testenv.Equal(t, "the model", u.Read(dir, "outputs/model"), "version 2")
	testenv.Must(t, r.Remove(t.Context()))
}

func TestFrozenCodeComesHomeAsItWasSubmitted(t *testing.T) {
	u, fake := newFakeUser(t, map[string]string{"train.sh": "#!/bin/sh\n", "lib/net.py": "first", "lib/empty": ""})
	testenv.Must(t, os.Symlink("lib/net.py", "net.py"))
	r := u.Submit(simpleJob)
	fake.Start(t, r.ID())
	u.Write(map[string]string{"lib/net.py": "edited since"})

	code := client.Wanted{Code: true}
	testenv.Equal(t, "the code", listed(t, u, r, code), "code/lib/empty code/lib/net.py code/net.py code/sortie.yaml code/train.sh")
	testenv.Equal(t, "one file of it", cat(t, r, "code/net.py"), "first")

	dir := collect(t, u, r, code).Dir
	testenv.Equal(t, "the folder", dir, filepath.Join("sortie-runs", r.ID(), "code"))
	testenv.Equal(t, "the files", u.Read(dir, "net.py")+u.Read(dir, "lib/empty"), "first")
	info, err := os.Stat(filepath.Join(dir, "train.sh"))
	testenv.Must(t, err)
	testenv.Equal(t, "whether the script is executable", info.Mode()&0o100 != 0, true)

	testenv.Write(t, dir, map[string]string{"lib/net.py": "the user's own"})
	collect(t, u, r, code)
	collect(t, u, r, client.Wanted{})
	testenv.Equal(t, "after more collects", u.Read(dir, "lib/net.py")+", "+u.Read(dir, "train.sh"), "the user's own, #!/bin/sh\n")
}
