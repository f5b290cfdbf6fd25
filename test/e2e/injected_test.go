//go:build e2e && prerelease && linux

package e2e

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/sortie/sortie/internal/client"
	"github.com/sortie/sortie/internal/client/config"
	"github.com/sortie/sortie/internal/client/index"
	"github.com/sortie/sortie/internal/lib/fault"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/store"
	"github.com/sortie/sortie/internal/store/dir"
	"github.com/sortie/sortie/test/testenv"
)

func faultyBinary() string { return binary() + "-faulty" }

var buildFaulty = sync.OnceValue(func() error { return buildClient(faultyBinary(), "-tags", "faults") })

// witness is a job that tells, outside the store, what it was given and how far it got. It fails until attempt $ATTEMPTS.
const witness = `me=$SORTIE_RUN_ID.$SORTIE_ATTEMPT
echo $me "$TOKEN" *.ckpt >>"$FAULT_DIR/began"
sleep 600 &
echo $me >$me.ckpt
echo $me >"$SORTIE_OUTPUT/$me.model"
echo $me
echo $me >>"$FAULT_DIR/finished"
[ $SORTIE_ATTEMPT -ge ${ATTEMPTS:-1} ]
`

// A pass is one go at a scenario on the local target, with at most one fault.
type pass struct {
	*user
	client *client.Client
	// own is the folder that holds its home, its nodes' folders and what the job tells.
	own  string
	call string
	kind fault.Kind
}

// newPass starts from a copy of what an earlier one has left, if there is one.
func newPass(t *testing.T, from *pass) *pass {
	own := testenv.Dir(t, map[string]string{"began": "", "finished": ""})
	p := &pass{own: own, user: &user{t: t, kind: "local", home: own + "/home", root: own + "/home/local"}}
	p.client = client.New(config.Home{Config: p.home, State: p.home, Cache: p.home + "/cache"}, quiet{})
	p.env = []string{"TOKEN=secret", "TMPDIR=" + own + "/tmp", fault.DirVariable + "=" + own}
	testenv.Must(t, os.Mkdir(own+"/tmp", 0o700))
	t.Cleanup(func() { _ = dir.RemoveAll(p.root) }) // its cache has read-only folders
	if from == nil {
		p.dir = testenv.Dir(t, map[string]string{"job.sh": witness, "sortie.yaml": "{run: exec sh job.sh, secrets: [TOKEN]}"})
	} else if p.dir = from.dir; from.exists("home") {
		testenv.Must(t, exec.Command("cp", "-a", from.home, p.home).Run())
	}
	return p
}

func (p *pass) exists(name string) bool {
	_, err := os.Stat(filepath.Join(p.own, name))
	return err == nil
}

func (p *pass) lines(name string) []string {
	data, err := os.ReadFile(filepath.Join(p.own, name))
	testenv.Must(p.t, err)
	return strings.FieldsFunc(string(data), func(r rune) bool { return r == '\n' })
}

// launch runs a command to its end. The function that it returns waits until every process that descends from it has ended too.
func (p *pass) launch(program string, args ...string) (s *session, awaitAll func()) {
	p.t.Helper()
	r, w, err := os.Pipe()
	testenv.Must(p.t, err)
	s = p.command(args...)
	s.cmd.Path, s.cmd.ExtraFiles = program, append(make([]*os.File, 16), w) // far from those that sortie hands on itself
	s.cmd.Env = append(s.cmd.Env, fault.CallVariable+"="+p.call, fault.KindVariable+"="+string(p.kind))
	s.start()
	testenv.Must(p.t, w.Close())
	return s.wait(), func() {
		p.t.Helper()
		defer r.Close()
		testenv.Must(p.t, r.SetReadDeadline(time.Now().Add(patience)))
		if _, err := io.ReadAll(r); err != nil {
			p.t.Fatalf("something is left running after %s", s)
		}
	}
}

func (p *pass) through(program string, args ...string) *session {
	p.t.Helper()
	s, awaitAll := p.launch(program, args...)
	awaitAll()
	return s
}

// faulty runs a command that may meet the fault, and sound one that cannot.
func (p *pass) faulty(args ...string) *session { return p.through(faultyBinary(), args...) }

func (p *pass) sound(args ...string) *session { return p.through(quickBinary(), args...).exits(0) }

// runs is `sortie ls`, at a fraction of the cost of a process.
func (p *pass) runs() []run.Summary {
	listed, err := p.client.List(p.t.Context(), client.Filter{})
	testenv.Must(p.t, err)
	return listed.Runs
}

// look is `sortie status`.
func (p *pass) look(id string) (index.Entry, run.View) {
	entry, err := p.client.Index.Get(id)
	testenv.Must(p.t, err)
	view, err := p.client.Run(entry).Status(p.t.Context())
	testenv.Must(p.t, err)
	return entry, view
}

// quiet is a client.Reporter that reports nothing.
type quiet struct{}

func (quiet) Say(string, ...any)                       {}
func (quiet) Warn(problem.Problem)                     {}
func (quiet) Log() io.Writer                           { return io.Discard }
func (q quiet) Progress(string, int64) client.Progress { return q }
func (quiet) Write(p []byte) (int, error)              { return len(p), nil }
func (quiet) Add(int64)                                {}
func (quiet) Close() error                             { return nil }

// age moves the times of a submit back, as if that long had passed.
func (p *pass) age(id string, by time.Duration) {
	entry, err := p.client.Index.Get(id)
	testenv.Must(p.t, err)
	entry.Run.Created = entry.Run.Created.Add(-by)
	testenv.Must(p.t, p.client.Index.Put(entry))

	s, key := dir.Store(p.root), run.Folder(id).Intent()
	if intent := (run.Intent{}); store.GetJSON(p.t.Context(), s, key, &intent) == nil {
		testenv.Must(p.t, store.PutJSON(p.t.Context(), s, key, run.Intent{Time: intent.Time.Add(-by)}))
		testenv.Must(p.t, os.Chtimes(s.Path(key), time.Time{}, intent.Time.Add(-by)))
	}
}

// injectEverywhere plays a scenario once to learn its calls, and then again for each fault at each of them that is wanted.
func injectEverywhere(t *testing.T, from *pass, wanted func(call string) bool, play func(*pass)) {
	clean := newPass(t, from)
	play(clean)
	calls := slices.DeleteFunc(slices.Compact(slices.Sorted(slices.Values(clean.lines(fault.Calls)))), func(call string) bool { return !wanted(call) })
	var passes errgroup.Group
	var played, struck atomic.Int64
	passes.SetLimit(6)
	for _, call := range calls {
		kinds := []fault.Kind{fault.ErrorBefore, fault.CrashBefore}
		if strings.HasPrefix(call, "write") {
			kinds = append(kinds, fault.ErrorAfter, fault.CrashAfter)
		}
		for _, kind := range kinds {
			passes.Go(func() error {
				t.Run(strings.ReplaceAll(string(kind)+" "+call, "/", ","), func(t *testing.T) {
					p := newPass(t, from)
					p.call, p.kind = call, kind
					play(p)
					if played.Add(1); p.exists(fault.Struck) {
						struck.Add(1)
					} else {
						t.Log("the call was not made this time")
					}
				})
				return nil
			})
		}
	}
	_ = passes.Wait()
	// A few calls are made only if one process is ahead of another.
	if t.Logf("%d calls; %d of %d faults struck", len(calls), struck.Load(), played.Load()); len(calls) == 0 || struck.Load() < played.Load()*3/4 {
		t.Error("that is too few to show anything")
	}
}

func anyCall(string) bool { return true }

// by picks the calls of some processes.
func by(processes ...string) func(string) bool {
	return func(call string) bool {
		return slices.ContainsFunc(processes, func(name string) bool { return strings.Contains(call, " by "+name+":") })
	}
}

// judge checks all that must hold once a submit, and whatever it started, is over. earlier counts the runs from before it.
func (p *pass) judge(submit *session, earlier int) {
	t := p.t
	began, listed := p.lines("began"), p.runs()
	if len(listed) == earlier {
		if submit.code == 0 || len(began) > 0 {
			t.Fatalf("ls does not show the run, which began as %q; %s", began, submit)
		}
		p.leavesNoSecret()
		return
	}
	id := listed[0].ID
	if !listed[0].State.Final() && len(began) == 0 {
		p.age(id, run.SubmitTimeout)
	}
	entry, v := p.look(id)
	said := fmt.Sprint(v.Message, v.Warnings)
	wrong := func(format string, args ...any) {
		t.Helper()
		t.Fatalf("%s\nthe run is %s: %s\n%s\n%s", fmt.Sprintf(format, args...), v.State, said, p.runnerLog(id), submit)
	}
	switch {
	case !v.State.Final():
		wrong("nothing will end it")
	case submit.code > 0 && len(began) > 0 && !strings.Contains(submit.stderr.String(), "may or may not"):
		wrong("the submit failed, and yet it ran")
	case strings.Contains(said, "never") && len(began) > 0:
		wrong("it did run")
	case p.call == "" && v.State != run.Succeeded:
		wrong("there was no fault")
	}
	p.leavesNoSecret()

	if left, _ := filepath.Glob(p.own + "/tmp/*"); left != nil {
		wrong("%s is left", left[0])
	}
	if len(began) == 0 {
		if v.State == run.Succeeded {
			wrong("it did not run")
		}
		return
	}
	_, err := p.client.Run(entry).Collect(t.Context(), v, client.Wanted{Dir: p.own + "/collected"})
	testenv.Must(t, err)
	has := func(name, content string) bool {
		data, _ := os.ReadFile(p.own + "/collected/" + name)
		return string(data) == content+"\n"
	}
	record, err := run.Read(t.Context(), dir.Store(p.root), id)
	testenv.Must(t, err)
	finished, checkpoints := p.lines("finished"), []string{}
	for _, r := range listed[1:] {
		checkpoints = append(checkpoints, r.ID+".1.ckpt")
	}
	for n := range record.Attempts {
		me := fmt.Sprint(id, ".", n+1)
		starts := slices.DeleteFunc(slices.Clone(began), func(line string) bool { return !strings.HasPrefix(line, me+" ") })
		if len(starts) > 1 {
			wrong("attempt %d ran %d times", n+1, len(starts))
		}
		for _, need := range append(checkpoints, "secret") {
			if len(starts) == 1 && !strings.Contains(starts[0], need) {
				wrong("attempt %d lacked %s: %q", n+1, need, starts[0])
			}
		}
		saved := has("work/"+me+".ckpt", me)
		if saved {
			checkpoints = append(checkpoints, me+".ckpt")
		}
		isWhole := saved && has("outputs/"+me+".model", me) && has(fmt.Sprintf("logs/main.0.attempt%d.log", n+1), me)
		switch {
		case v.State == run.Succeeded && n+1 == len(record.Attempts) && !isWhole:
			wrong("its files are not all there: %q", files(t, p.own+"/collected"))
		case !slices.Contains(finished, me):
		case !has("outputs/"+me+".model", me), !saved:
			wrong("attempt %d finished, and its files are lost", n+1)
		}
	}
}

func (p *pass) leavesNoSecret() {
	p.t.Helper()
	if found, _ := filepath.Glob(p.root + "/" + run.Folder("*").Secrets()); found != nil {
		p.t.Fatalf("%s is left", found[0])
	}
}

func TestInjectedFaults(t *testing.T) {
	t.Parallel()
	testenv.Must(t, buildFaulty())
	// finished is a home with one run that has ended, and that ls has yet to see end.
	finished := func(t *testing.T) *pass {
		p := newPass(t, nil)
		p.sound("run", "-d")
		return p
	}
	submits := func(earlier int, args ...string) func(*pass) {
		return func(p *pass) { p.judge(p.faulty(args...), earlier) }
	}
	for name, scenario := range map[string]func(*testing.T){
		"submit and run": func(t *testing.T) { injectEverywhere(t, newPass(t, nil), anyCall, submits(0, "run", "-d")) },
		"second attempt": func(t *testing.T) {
			from := newPass(t, nil)
			from.job("{run: exec sh job.sh, secrets: [TOKEN], envs: {ATTEMPTS: 2}, retries: 1, resume: true}")
			injectEverywhere(t, from, func(call string) bool {
				return by("node 2")(call) || strings.Contains(call, "/attempts/2/") || strings.Contains(call, "/given.json") || strings.Contains(call, "/events/")
			}, submits(0, "run", "-d"))
		},
		"rerun --resume": func(t *testing.T) {
			injectEverywhere(t, finished(t), by("rerun"), submits(1, "rerun", "-d", "--resume"))
		},
		"builder": func(t *testing.T) {
			from := newPass(t, nil)
			from.write(map[string]string{"data/table": "1"})
			from.job("{run: grep -q 1 data/table && exec sh job.sh, secrets: [TOKEN], inputs: {data: ./data}}")
			injectEverywhere(t, from, func(call string) bool {
				return by("agent")(call) || strings.Contains(call, "/builder") || strings.Contains(call, "/request")
			}, submits(0, "run", "-d"))
		},
		"collect": func(t *testing.T) { injectEverywhere(t, finished(t), anyCall, playCollect) },
		"cancel":  func(t *testing.T) { injectEverywhere(t, newPass(t, nil), anyCall, playCancel) },
		"gc":      injectIntoGC,
	} {
		t.Run(name, scenario)
	}
}

// playCollect shows that a collect which says that it worked has, and that a second mends one which did not.
func playCollect(p *pass) {
	to := p.own + "/collected"
	collect := p.faulty("collect", "--to", to)
	entry, r := p.look(p.runs()[0].ID)
	if collect.code != 0 {
		_, err := p.client.Run(entry).Collect(p.t.Context(), r, client.Wanted{Dir: to})
		testenv.Must(p.t, err)
	}
	equal(p.t, "the state", r.State, run.Succeeded)
	for _, name := range []string{"work/" + r.ID + ".1.ckpt", "outputs/" + r.ID + ".1.model", "logs/main.0.attempt1.log"} {
		equal(p.t, name, fmt.Sprint(p.lines("collected/"+name)), "["+r.ID+".1]")
	}
}

// playCancel shows that a cancel which fails leaves a run that is seen to be running, or else one that has saved and ended.
func playCancel(p *pass) {
	submit, awaitAll := p.launch(quickBinary(), "run", "-d", "--", "sh job.sh; exec sleep 600")
	submit.exits(0)
	p.eventually("the job has written its files", func() bool { return len(p.lines("finished")) > 0 })
	if cancel := p.faulty("cancel"); cancel.code != 0 {
		p.sound("cancel")
	}
	awaitAll()
	p.call = "cancel"
	p.judge(submit, 0)
	equal(p.t, "the state", p.runs()[0].State, run.Cancelled)
}

// injectIntoGC shows that a gc deletes nothing that it should keep, whatever it fails to read.
func injectIntoGC(t *testing.T) {
	from := newPass(t, nil)
	from.job("{run: exec sh job.sh, inputs: {data: ./data}}")
	submit := func(version string, command func(...string) *session) {
		from.write(map[string]string{"data/table": version, "version": version})
		command("run", "-d", "--name", version)
	}
	submit("removed", from.faulty)
	submit("ended", from.sound)
	from.sound("rm", "--force", "removed")
	// This one is stopped just short of its builder, so only its plan says what it needs.
	calls := from.lines(fault.Calls)
	from.call, from.kind = calls[slices.IndexFunc(calls, func(call string) bool { return strings.Contains(call, "Put") && strings.Contains(call, "/request") })], fault.CrashBefore
	submit("waiting", from.faulty)
	waiting := from.runs()[0]
	equal(t, "the last run", waiting.State, run.Preparing)

	var needed []string
	injectEverywhere(t, from, anyCall, func(p *pass) {
		p.age(waiting.ID, -time.Hour) // however long this test takes
		before := files(p.t, p.root)
		gc := p.faulty("gc", "--on", "local", "--older-than", "0s")
		left := files(p.t, p.root)
		if p.call == "" {
			needed = left
			for _, folder := range []string{"packs/", "blobs/"} {
				count := func(names []string) int { return strings.Count("\n"+strings.Join(names, "\n"), "\n"+folder) }
				if count(left) == 0 || count(left) == count(before) {
					t.Fatalf("want some of %s freed and some kept, but %q became %q", folder, before, left)
				}
			}
		}
		for _, name := range needed {
			if !slices.Contains(left, name) {
				p.t.Fatalf("%s is gone; %s", name, gc)
			}
		}
	})
}
