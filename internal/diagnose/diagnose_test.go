package diagnose

import (
	"encoding/csv"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/sortie/sortie/test/testenv"
)

var book = sync.OnceValue(func() *Book { return NewBook(nil) })

func diagnose(t testing.TB, ending Ending, log string) Diagnosis {
	t.Helper()
	reading, err := book().Read("log", strings.NewReader(log))
	testenv.Must(t, err)
	return Judge(ending, reading)
}

// cases returns the rows of a folder's cases.tsv, with each log's content in place of its name.
func cases(t testing.TB, dir string) (rows []map[string]string) {
	f, err := os.Open(filepath.Join(dir, "cases.tsv"))
	testenv.Must(t, err)
	defer f.Close()
	reader := csv.NewReader(f)
	reader.Comma = '\t'
	reader.LazyQuotes = true
	table, err := reader.ReadAll()
	testenv.Must(t, err)
	for _, fields := range table[1:] {
		log, err := os.ReadFile(filepath.Join(dir, fields[0]))
		testenv.Must(t, err)
		row := map[string]string{"log": string(log)}
		for i, name := range table[0] {
			row[name] = fields[i]
		}
		rows = append(rows, row)
	}
	return rows
}

func TestEveryCaseGivesItsCauseAndItsEvidence(t *testing.T) {
	all := slices.Concat(cases(t, "testdata/cases"), cases(t, "testdata/by-project"), cases(t, "testdata/provoked"))
	for _, c := range all {
		endings := []Ending{Untold, Failed}
		switch c["cause"] {
		case None:
			endings = []Ending{Untold}
		case Unknown: // Such a log need not show that its job failed.
			endings = []Ending{Failed}
		}
		for _, ending := range endings {
			d := diagnose(t, ending, c["log"])
			shown := c["evidence"] == "" || slices.ContainsFunc(d.Evidence, func(e Evidence) bool {
				return strings.Contains(e.Text, c["evidence"]) && strings.Contains(strings.Split(c["log"], "\n")[e.Line-1], c["evidence"])
			})
			if d.Cause != c["cause"] || !shown {
				t.Errorf("%s gives %s by %s, with %v", c["file"], d.Cause, d.Rule, d.Evidence)
			}
		}
		if d := diagnose(t, Succeeded, c["log"]); d.Cause != None {
			t.Errorf("with exit code 0, %s gives %s", c["file"], d.Cause)
		}
	}
}

func TestLinesAreWeighedAgainstEachOther(t *testing.T) {
	data, err := os.ReadFile("testdata/weighing.txt")
	testenv.Must(t, err)
	for _, c := range strings.Split(string(data), "\n=== ")[1:] {
		title, log, _ := strings.Cut(c, "\n")
		if d := diagnose(t, Untold, log); d.Cause != strings.Fields(title)[0] {
			t.Errorf("%s gives %s by %s, with %v", title, d.Cause, d.Rule, d.Evidence)
		}
	}
}

func TestAnErrorIsFoundInBadInput(t *testing.T) {
	const line = "OSError: [Errno 28] No space left on device"
	bar := strings.Repeat("\r 31%|███  | 12/39 [09:41<21:35]", 50_000)
	episodes := strings.Repeat("episode 1 terminated, timed out\n", 20_000)
	for name, log := range map[string]string{
		"colours":             "\x1b[31mOSError\x1b[0m: [Errno 28] No space \x1b[1mleft on device\n",
		"CRLF":                "start\r\n" + line + "\r\n",
		"invalid UTF-8":       "\xc3\x28\x00 " + line + " \xff\n",
		"after a bar":         bar + line,
		"between two bars":    bar + line + "\n" + strings.ReplaceAll(bar, "%|", " "),
		"in a huge line":      strings.Repeat("x", 3*blockSize-20) + line + strings.Repeat("y", blockSize),
		"after false alarms":  episodes + line + strings.Repeat("\n  ...", 20_000),
		"in a line of JSON":   `{"severity": "ERROR", "message": "` + line + `"}`,
		"behind odd prefixes": "<<7|gpu>> " + line,
	} {
		if d := diagnose(t, Untold, log); d.Cause != "disk-full" {
			t.Errorf("%s gives %s by %s", name, d.Cause, d.Rule)
		}
	}
	if d := diagnose(t, Untold, ""); d.Cause != None {
		t.Errorf("an empty log gives %s", d.Cause)
	}
}

func TestRulesDecideTheirOwnExamples(t *testing.T) {
	// Enough to put an example out of sight of the log's start and end.
	filler := strings.Repeat("  ...\n", 2*lookAhead)
	ids := map[string]bool{}
	for _, r := range builtIn() {
		if ids[r.ID] || r.Examples == nil && (r.namesCause() || r.Kind == Harmless || r.Kind == Advice) {
			t.Errorf("%s needs an id of its own, and examples", r.ID)
		}
		if err := r.validate(); err != nil {
			t.Errorf("%s: %v", r.ID, err)
		}
		ids[r.ID] = true
		if r.Kind == Advice {
			continue
		}
		for _, log := range r.Examples {
			want := Finding{Rule: r}.cause()
			if slices.Contains([]Kind{Harmless, Aside, Frame, Finished, Progress, Warning}, r.Kind) {
				want = None
			}
			if r.Kind == Chain {
				want = UserException
			}
			d := diagnose(t, Untold, log)
			applies := d.Cause == want
			if r.Kind == Prefix {
				applies = book().body(log) != log
			}
			if !applies || r.namesCause() && d.Rule != r.ID {
				t.Errorf("an example of %s gives %s by %s:\n%s", r.ID, d.Cause, d.Rule, log)
			} else if r.namesCause() && diagnose(t, Untold, filler+log+"\n"+filler).Rule != r.ID {
				t.Errorf("%s misses this in a long log; its pattern needs %d fixed characters in a row:\n%s", r.ID, minWord, log)
			}
		}
		for _, log := range r.Counterexamples {
			if d := diagnose(t, Untold, log); d.Rule == r.ID || r.Kind == Harmless && d.Cause == None {
				t.Errorf("%s decides its counterexample:\n%s", r.ID, log)
			}
		}
	}
}

func TestAdviceIsGivenForItsOwnExamples(t *testing.T) {
	for _, r := range builtIn() {
		if r.Kind != Advice {
			continue
		}
		for _, log := range r.Examples {
			if d := diagnose(t, Failed, log); d.Advice != r.ID || strings.Contains(d.Fix, "${") {
				t.Errorf("an example of %s is found by %s, and gets the advice %q of %q:\n%s", r.ID, d.Rule, d.Fix, d.Advice, log)
			}
		}
		for _, log := range r.Counterexamples {
			if diagnose(t, Failed, log).Advice == r.ID {
				t.Errorf("%s advises on its counterexample:\n%s", r.ID, log)
			}
		}
	}
}

func TestASitesAdviceComesFirstAndNamesNoCause(t *testing.T) {
	rules, err := ParseRules("site.yaml", []byte(`[{id: x, kind: advice, match: ['(?P<set>\w+)_root'], fix: 'load data/${set}'}]`))
	testenv.Must(t, err)
	for log, want := range map[string]string{
		"KeyError: 'coco_root'": "user-exception: load data/coco",
		"coco_root is set":      "none: ",
	} {
		reading, err := NewBook(rules).Read("log", strings.NewReader(log))
		testenv.Must(t, err)
		if d := Judge(Untold, reading); d.Cause+": "+d.Fix != want {
			t.Errorf("%q gives %s: %s, want %s", log, d.Cause, d.Fix, want)
		}
	}
}

func TestTheScriptIsBlamedOnlyForItsOwnLine(t *testing.T) {
	const (
		own     = "  File \"/proj/train.py\", line 3, in main\n"
		library = "  File \"/env/site-packages/sim/core.py\", line 3, in step\n"
	)
	for frames, isBlamed := range map[string]bool{own: true, library + own: true, own + library: false, "": false} {
		d := diagnose(t, Failed, frames+"ValueError: the arm is stuck")
		if strings.Contains(d.Fix, "correct the code") != isBlamed {
			t.Errorf("after %q, the fix is %q", frames, d.Fix)
		}
	}
}
