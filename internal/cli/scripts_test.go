//go:build unix

package cli

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/sortie/sortie/internal/client/clienttest"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/store"
	"github.com/sortie/sortie/internal/target"
	"github.com/sortie/sortie/test/testenv"
)

// refuses checks that stdout is one document, with an error of this id and its fix.
func (r result) refuses(id string) result {
	r.t.Helper()
	for _, p := range decode[refusal](r).Problems {
		if p.ID == id && p.Severity == problem.Error && p.Message != "" && p.Fix != "" {
			return r
		}
	}
	r.t.Fatalf("want the problem %s, but %s", id, r)
	return r
}

func TestARefusalIsJSONToo(t *testing.T) {
	u, _ := newFakeUser(t, nil)
	id := u.submit("--", "true")
	for _, c := range []struct {
		args string
		code int
		id   string
	}{
		{"stauts --json", 2, problem.Usage},
		{"ls --nope --json", 2, problem.Usage},
		{"metrics --csv --json", 2, problem.Usage},
		{"shell --json", 125, problem.Usage},
		{"cat latest a --json", 2, problem.Usage},
		{"run --lr 1 --json", 125, problem.Usage},
		{"run --json --time 60 -- true", 125, problem.BadValue},
		{"run -d --json --on tere -- true", 125, problem.UnknownTarget},
		{"hold --json --on tere", 125, problem.UnknownTarget},
		{"check --json --on tere -- true", 1, problem.UnknownTarget},
		{"--json logs nope", 1, problem.UnknownRun},
		{"logs --json --role nope", 1, problem.NoSuchLog},
		{"wait --json nope", 125, problem.UnknownRun},
		{"rm --json " + id, 1, problem.RunActive},
	} {
		u.try(strings.Fields(c.args)...).exits(c.code).refuses(c.id)
	}
	u.try("run", "--lr", "1", "--", "train", "--json").exits(125).prints("")
}

func TestAJobFromStdin(t *testing.T) {
	u := newUser(t, map[string]string{"sortie.yaml": "run: echo from the file\nname: filed", "data.txt": "beside\n"})
	for job, want := range map[string]string{
		"\ufeffrun: cat data.txt\r\n":                               "beside\n",
		"{\n\t\"run\": [\"echo\", \"\\ud83d\\ude00 a\\/b\u0085\"]}": "😀 a/b\u0085\n",
	} {
		u.stdin = job
		u.ok("run", "-").prints(want)
	}
	if name := u.list()[0].Name; name == "filed" {
		t.Error("the job has taken its name from sortie.yaml")
	}

	u.stdin = `{"run": "true", "resources": {"memroy": "1GB"}}`
	u.try("check", "-", "--json").exits(1).refuses(problem.UnknownKey).says("stdin:1")
	u.stdin = ""
	u.try("run", "-", "--json", "--", "true").exits(125).refuses(problem.BadJobFile)
}

func TestWaitForAny(t *testing.T) {
	u, _ := newFakeUser(t, nil)
	slow, quick := u.submit("--", "true"), u.submit("--", "true")
	u.try("wait", "--any", slow, quick, "--timeout", "1s", "--json").exits(124).refuses(problem.Timeout)

	u.finish(quick, "oops\n", 3)
	u.try("wait", "--any", slow, quick).exits(3).prints(quick + "\n").says("oops")
	clienttest.Equal(t, "the run", decode[run.Summary](u.try("wait", "--any", "--json", slow, quick).exits(3)).ID, quick)
	clienttest.Equal(t, "the runs that go on", len(u.list("--state", "queued")), 1)

	interrupted, interrupt := context.WithCancel(t.Context())
	interrupt()
	u.tryUntil(interrupted, "wait", "--any", slow).exits(130)
}

// A stuckStore answers no read.
type stuckStore struct{ store.Store }

func (s stuckStore) Unwrap() store.Store { return s.Store }

func (stuckStore) Get(ctx context.Context, _ string, _ int64) (io.ReadCloser, error) {
	<-ctx.Done()
	return nil, ctx.Err()
}

func TestWaitKeepsItsTimeoutIfTheTargetDoesNotAnswer(t *testing.T) {
	u, fake := newFakeUser(t, map[string]string{"sortie.yaml": "{run: 'true', sweep: {metric: loss, params: {x: [1, 2]}}}"})
	sweep := u.submit()
	fake.Store = stuckStore{fake.Store}

	for _, ref := range []string{sweep, sweep + ".best"} {
		u.try("wait", ref, "--timeout", "1s").exits(124).says("gave up waiting after 1s")
	}
}

func TestCappedLogs(t *testing.T) {
	u := newUser(t, nil)
	u.ok("run", "--", "seq", "1000")
	u.ok("logs", "--max-bytes", "10").prints("999\n1000\n").says("left out 3.8 KB")
	u.ok("logs", "--max-bytes", "10", "--json").says(`"text":"999\n1000\n"`)

	u.ok("run", "--procs-per-node", "3", "--", "seq", "1000")
	capped := u.ok("logs", "--max-bytes", "1KB")
	capped.says("main/0 1000\n", "main/1 1000\n", "main/2 1000\n")
	if size := len(capped.stdout); size > 1024 || size < 1000 {
		t.Errorf("a cap of 1KB gives %d bytes", size)
	}
}

func TestJSONLogsKeepACharacterThatSpansTwoPieces(t *testing.T) {
	var out bytes.Buffer
	printer := jsonLogPrinter{out: &out, partial: map[string][]byte{}}
	for _, b := range []byte("a😀é") {
		testenv.Must(t, printer.print(target.Chunk{Data: []byte{b}}))
	}
	got := ""
	for line := range bytes.Lines(out.Bytes()) {
		var piece struct{ Text string }
		testenv.Must(t, json.Unmarshal(line, &piece))
		got += piece.Text
	}
	clienttest.Equal(t, "the text", got, "a😀é")
}

func TestATargetsLimits(t *testing.T) {
	u, _ := newFakeUser(t, map[string]string{
		"sweep.yaml": "run: 'true'\nresources: {accelerators: 2}\nsweep: {parallel: 3, params: {a: [1, 2, 3]}}",
	})
	add := []string{"target", "add", "there", "--force", "--no-check", "--kind", "local", "--root", u.Root("there"), "--limits"}
	u.try(append(add, "gpu=4")...).exits(1).says(`did you mean "gpus"`)
	u.ok(append(add, "gpus=4,time=2h")...)

	u.try("run", "-d", "--json", "--time", "3h", "--", "true").exits(125).refuses(problem.LargerThanLimit).says("--time 2h")
	u.try("run", "-d", "--json", "--gpus", "3", "--num-nodes", "2", "--", "true").exits(125).refuses(problem.LargerThanLimit)
	u.try("check", "--json", "sweep.yaml").exits(1).refuses(problem.LargerThanLimit).says("parallel")
	u.ok("check", "--", "true").says("so it gets the target's, 2h")

	first := u.submit("--gpus", "3", "--", "true")
	u.try("check", "--json", "--gpus", "2", "--", "true").exits(1).refuses(problem.OverLimit).says("wait --any " + first)
	u.try("rerun", "-d", "--json", first).exits(125).refuses(problem.OverLimit)
	clienttest.Equal(t, "the runs", len(u.list()), 1)
	u.finish(first, "", 0)
	u.ok("rerun", "-d", first)
}

// TestGuidesUseRealCommandsAndFlags checks the skill's commands.
func TestSkillHasTheFormatOfAgentSkills(t *testing.T) {
	root, err := filepath.Abs("../..") // A user works in another folder.
	testenv.Must(t, err)
	repository := os.DirFS(root)
	printed := newUser(t, nil).ok("skill").stdout
	parts := strings.SplitN(printed, "---\n", 3)
	var head map[string]string
	testenv.Must(t, yaml.Unmarshal([]byte(parts[1]), &head))
	if length := len(head["description"]); parts[0] != "" || length == 0 || length > 1024 {
		t.Errorf("the front matter is %q", parts[1])
	}
	for name := range head {
		if !slices.Contains([]string{"name", "description", "license"}, name) {
			t.Errorf("the format has no field %s", name)
		}
	}

	// The name is that of its folder.
	saved, err := fs.ReadFile(repository, "skills/"+head["name"]+"/SKILL.md")
	testenv.Must(t, err)
	clienttest.Equal(t, "the skill", printed, string(saved))

	ids, err := fs.ReadFile(repository, "internal/lib/problem/ids.go")
	testenv.Must(t, err)
	for _, row := range regexp.MustCompile("(?m)^\\| `[^|]*-[^|]*").FindAllString(printed, -1) {
		for _, id := range codeSpan.FindAllStringSubmatch(row, -1) {
			clienttest.Contains(t, string(ids), `"`+id[1]+`"`)
		}
	}
}

func TestHelpGroupsTheCommandsByTask(t *testing.T) {
	help := newUser(t, nil).ok("--help").stdout
	clienttest.Contains(t, help, "Start a job:\n  run ", "Look at results:\n  metrics ")
	_, rest, _ := strings.Cut(help, "Additional Commands:")
	var names []string
	for _, match := range regexp.MustCompile(`(?m)^  ([a-z][\w-]*) +[A-Z]`).FindAllStringSubmatch(rest, -1) {
		names = append(names, match[1])
	}
	clienttest.Equal(t, "the commands in no group", strings.Join(names, " "), "schema skill version help completion")
}
