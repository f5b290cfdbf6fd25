//go:build e2e && prerelease && linux

package e2e

import (
	"archive/zip"
	"io/fs"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/sortie/sortie/internal/client/runnerbuild"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/test/testenv"
)

// Where Debian's wine64 puts things.
const (
	wine       = "/usr/lib/wine/wine64"
	wineServer = "/usr/lib/wine/wineserver64"
	wineSystem = "/usr/lib/x86_64-linux-gnu/wine/x86_64-windows"
)

// Go needs this library, which Wine 8 lacks. Its one function is another name for one that Wine has.
const randomLibrary = "LIBRARY bcryptprimitives.dll\nEXPORTS\nProcessPrng = advapi32.SystemFunction036\n"

// needsAnIdleMachine keeps a test from running beside others. Wine is not reliable on a busy machine,
// so these tests are asked for, none of them is parallel, and each compiles before Wine starts.
func needsAnIdleMachine(t *testing.T) {
	if os.Getenv("TEST_WINE") == "" {
		t.Skip("set TEST_WINE=1 to run it, and test only this package")
	}
}

// startWine returns the C: drive of a Windows that has no programs, and the variables that select it.
func startWine(t *testing.T) (drive string, env []string) {
	if _, err := os.Stat(wineSystem); err != nil {
		testenv.Lacks(t, "Debian's wine64, on x86-64")
	}
	// Links to Wine's libraries, and a mark that stops it from copying 700 MB of them.
	prefix := testenv.Dir(t, map[string]string{".update-timestamp": "disable\n", "random.def": randomLibrary})
	mustTool(t, prefix, nil, "sh", "-ec", `
		mkdir -p dosdevices drive_c/windows/system32
		ln -s ../drive_c dosdevices/c:
		ln -s `+wineSystem+`/* drive_c/windows/system32
		rm -f drive_c/windows/system32/bcryptprimitives.dll
		ld -m i386pep --shared --entry 0 -o drive_c/windows/system32/bcryptprimitives.dll random.def`)
	env = []string{"WINEPREFIX=" + prefix, "TMPDIR=" + prefix, "WINEDEBUG=-all", "WINEDLLOVERRIDES=mscoree,mshtml=", "LC_ALL=C.UTF-8", "DISPLAY="}

	// Started here, the server and Wine's services do not hold on to the output of a command.
	for _, start := range []*exec.Cmd{exec.Command(wineServer, "--persistent"), exec.Command(wine, "cmd", "/c", "exit")} {
		start.Dir, start.Env = prefix+"/drive_c", append(os.Environ(), env...)
		testenv.Must(t, start.Run())
		t.Cleanup(func() { _, _ = tool("", env, "sh", "-c", `"$0" --kill; "$0" --wait`, wineServer) })
	}
	return prefix + "/drive_c", env
}

// onWindows moves a user's project to a Windows laptop, and returns the released program there.
func (u *user) onWindows(t *testing.T) copyOfSortie {
	archive, err := zip.OpenReader(releaseFile(t, "windows_amd64.zip"))
	testenv.Must(t, err)
	defer archive.Close()
	drive, env := startWine(t)
	testenv.Must(t, os.CopyFS(drive+"/Program Files/sortie", archive))

	u.dir = drive + "/My Projects/première"
	testenv.Must(t, os.MkdirAll(u.dir, 0o755))
	there := *u
	there.env = slices.Concat(u.env, env, []string{"SORTIE_HOME="}) // so its files go where Windows expects them
	return there.installed(wine, `C:\Program Files\sortie\sortie.exe`)
}

func TestWindowsExample(t *testing.T) {
	needsAnIdleMachine(t)
	testenv.Program(t, "python3") // for the stand-in's machines
	u := newUser(t, "vertex")
	sortie := u.onWindows(t)
	sortie.isReleased(t, "windows/amd64")
	sortie(u.addArguments("vertex", "--default")...).exits(0)

	// One script is executable by git's index, and the other by its first line.
	u.copyExample("windows")
	u.write(map[string]string{"checkpoints/ignored": "", "data/données/é.txt": "", "tool": "true\n"})
	mustTool(t, u.dir, nil, "sh", "-ec", "chmod +x tool; git init -q; git add tool data")
	latest := func() (v run.View, work string) {
		v = decode[run.View](sortie("status", "--json").exits(0))
		return v, filepath.Join(u.dir, "sortie-runs", v.ID, "work")
	}

	t.Log("train, and evaluate")
	sortie("run").exits(0).says("fitted y = 2.0 x + 1.0")
	trained, work := latest()
	equal(t, "the checkpoints that came home", mustTool(t, work, nil, "ls", "checkpoints"), "line.json\n")
	sortie("rerun", "--resume", "--", "./evaluate.py").exits(0).prints("mean error 0.1\n")
	sortie("logs", trained.ID).exits(0).prints("fitted y = 2.0 x + 1.0\n")

	t.Log("the same project from Linux")
	u.submit("--", "true")
	equal(t, "the snapshot", u.list()[0].Snapshot, trained.Snapshot)
	u.ok("wait")

	t.Log("names that Windows cannot hold")
	names := []string{"a:b", "con.txt", "dot.", "dot", "space ", "q?", `back\slash`, "Model.pt", "model.pt", "aux/inside", "Eval/score", "eval/score"}
	u.write(map[string]string{"names.sh": "mkdir out; cd out; mkdir aux Eval eval; ln -s model.pt latest\nfor name in " + text.Quote(names...) + `; do printf %s "$name" >"$name"; done`})
	u.write(map[string]string{"names.yaml": "roles: {aux: {run: echo named; sh names.sh}}"})
	sortie("run", "names.yaml").exits(0).says("a:b as ", "latest -> model.pt")
	_, work = latest()
	equal(t, "the name of the log", filesByContent(t, filepath.Dir(work)+"/logs")["named\n"], "%61ux.0.attempt1.log")
	collected := filesByContent(t, work+"/out")
	equal(t, "the number of files", len(collected), len(names))
	for content, name := range map[string]string{
		"a:b": "a%3Ab", "con.txt": "%63on.txt", "dot.": "dot%2E", "dot": "dot", "space\x20": "space%20", "q?": "q%3F", `back\slash`: "back%5Cslash",
		"Model.pt": "Model.pt", "aux/inside": "%61ux/inside", "Eval/score": "Eval/score",
	} {
		equal(t, "the name of "+content, collected[content], name)
	}
	for content, start := range map[string]string{"model.pt": "model~", "eval/score": "eval~"} {
		equal(t, "whether "+collected[content]+" starts with "+start, strings.HasPrefix(collected[content], start), true)
	}
	sortie("collect").exits(0)
	equal(t, "the number of files after a second collect", len(filesByContent(t, work+"/out")), len(names))
	equal(t, "what a collect left behind", mustTool(t, u.dir, nil, "find", "sortie-runs", "-name", ".sortie-tmp-*"), "")
}

func TestWindowsSubmitsToSlurm(t *testing.T) {
	needsAnIdleMachine(t)
	u := newUserOf(t, ownRig(t), "slurm")
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	testenv.Must(t, err)
	defer listener.Close()
	go func() { // each connection of the relay gets a real login
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			ssh := exec.CommandContext(t.Context(), "ssh", "-F", u.rig.SSHConfig(), "login", "sh")
			ssh.Stdin, ssh.Stdout = conn, conn
			go func() { _, _ = ssh.Run(), conn.Close() }()
		}
	}()
	u.env = append(u.env, "RELAY_TO="+listener.Addr().String(), `WINEPATH=C:\OpenSSH`)
	openSSH := t.TempDir()
	mustTool(t, "", []string{"GOOS=windows", "GOARCH=amd64", "CGO_ENABLED=0"},
		"go", slices.Concat([]string{"build", "-o", openSSH + "/ssh.exe"}, runnerbuild.BuildFlags, []string{"./testdata/relay"})...)
	sortie := u.onWindows(t)
	testenv.Must(t, os.CopyFS(u.dir+"/../../OpenSSH", os.DirFS(openSSH)))

	sortie(u.addArguments("cluster", "--default")...).exits(0)
	u.write(map[string]string{"data/set/a.txt": "one\n", "jobs/copy.yaml": `{workdir: .., inputs: {data: '..\data'}, run: mkdir b; cp data/set/a.txt b}`})
	sortie("run", `jobs\copy.yaml`).exits(0)
	sortie("collect", "--to", `C:\My Results`).exits(0)
	equal(t, "the file that came home", mustTool(t, u.dir, nil, "cat", "../../My Results/work/b/a.txt"), "one\n")
}

// filesByContent names the files below dir, of which no two may be alike.
func filesByContent(t *testing.T, dir string) map[string]string {
	files := map[string]string{}
	testenv.Must(t, fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		content, err := os.ReadFile(filepath.Join(dir, name))
		equal(t, "another copy of "+name, files[string(content)], "")
		files[string(content)] = name
		return err
	}))
	return files
}
