//go:build unix

package target

import (
	"os"
	"strings"
	"testing"
	"time"

	"github.com/sortie/sortie/internal/backend"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/store"
	"github.com/sortie/sortie/internal/store/input"
	"github.com/sortie/sortie/test/testenv"
)

const id = "1t6qtcwern5m"

var pack = strings.Repeat("a", 40)

func siteWith(t *testing.T, files map[string]string) *Site {
	site, err := Open(backend.Config{Target: plan.Target{Kind: "ssh"}, Access: backend.Access{Root: testenv.Dir(t, files)}})
	testenv.Must(t, err)
	return site
}

func testPlan() *plan.Plan {
	return &plan.Plan{ID: id, Target: plan.Target{Kind: "ssh"}, Roles: []plan.Role{{Nodes: 1, ProcsPerNode: 1, Command: plan.Command{Script: "true"}}}, Snapshot: plan.Snapshot{Packs: []string{pack}}}
}

func TestFilesWaitForOutputsToBecomeVisible(t *testing.T) {
	for ago, wantWarning := range map[time.Duration]bool{0: false, time.Hour: true} {
		folder := run.Folder(id)
		site := siteWith(t, map[string]string{
			folder.Events(1):           `{"kind":"ended","time":"` + time.Now().Add(-ago).Format(time.RFC3339) + "\"}\n",
			folder.Key("outputs.json"): `{"version":1,"entries":[{"path":"model","size":5}]}`, folder.Key("outputs/model"): "wh",
		})
		testenv.Must(t, store.PutJSON(t.Context(), site.store, folder.Plan(), testPlan()))
		if !wantWarning {
			time.AfterFunc(200*time.Millisecond, func() { _ = os.WriteFile(site.root.Path(folder.Key("outputs/model")), []byte("whole"), 0o600) })
		}
		files, err := site.Files(t.Context(), id)
		if _, size := files.Totals(); err != nil || (files.Warnings != nil) != wantWarning || (size == 5) == wantWarning {
			t.Errorf("%v after the end: %+v, %v", ago, files, err)
		}
	}
}

func TestSweepSparesAPlanWrittenMeanwhile(t *testing.T) {
	site := siteWith(t, map[string]string{"packs/" + pack: "x", "packs/" + strings.Repeat("b", 40): "x", "bin/my-own-tool": "x"})
	staged := make(chan error)
	go func() {
		for marks, _ := store.Entries(t.Context(), site.store, markDir); marks == nil; marks, _ = store.Entries(t.Context(), site.store, markDir) {
			time.Sleep(time.Millisecond)
		}
		staged <- site.stage(t.Context(), Submission{Plan: testPlan()})
	}()
	swept, err := site.GC(t.Context(), 0)
	testenv.Must(t, err)
	// Should the machine stall for the sweep's whole pause, the submit must notice instead.
	if err := <-staged; swept.Files != 1 && (swept.Files != 2 || !problem.Has(err, problem.SnapshotMissing)) || swept.Files == 1 && err != nil {
		t.Errorf("swept %+v, and the submit got %v", swept, err)
	}
}

func TestUnreadablePlanStopsASweep(t *testing.T) {
	site := siteWith(t, map[string]string{"packs/" + pack: "x", run.Folder(id).Plan(): `{"version": 99}`})
	if swept, err := site.GC(t.Context(), 0); err == nil || swept.Files != 0 {
		t.Error(swept, err)
	}
}

func TestSubmitWithAMissingPackLeavesNothing(t *testing.T) {
	site := siteWith(t, nil)
	_, err := site.Submit(t.Context(), Submission{Plan: testPlan(), Request: backend.Request{Key: run.Key{Run: id}}})
	if runs, _ := store.Entries(t.Context(), site.store, run.Dir); !problem.Has(err, problem.SnapshotMissing) || runs != nil {
		t.Error(err, runs)
	}
}

func TestSweepSparesAnUploadUnderWay(t *testing.T) {
	blob, sending := input.BlobDir+"/"+pack, input.BlobDir+"/"+input.Sending
	for silence, wantFreed := range map[time.Duration]int{time.Minute: 0, time.Hour: 1} {
		site := siteWith(t, map[string]string{blob: "x", sending: ""})
		testenv.Must(t, os.Chtimes(site.root.Path(blob), time.Time{}, time.Now().Add(-2*time.Hour)))
		testenv.Must(t, os.Chtimes(site.root.Path(sending), time.Time{}, time.Now().Add(-silence)))
		if swept, err := site.GC(t.Context(), 10*time.Minute); err != nil || swept.Files != wantFreed {
			t.Errorf("after %v of silence: %+v, %v", silence, swept, err)
		}
	}
}

func TestSubmitUnderWayIsJudgedByTheStoresClock(t *testing.T) {
	for _, c := range []struct {
		skew, age time.Duration
		want      run.State
	}{{-50 * time.Hour, 0, run.Preparing}, {50 * time.Hour, time.Hour, run.Lost}} {
		site, intent := siteWith(t, nil), run.Folder(id).Intent()
		testenv.Must(t, store.PutJSON(t.Context(), site.store, run.Folder(id).Plan(), testPlan()))
		testenv.Must(t, store.PutJSON(t.Context(), site.store, intent, run.Intent{Time: time.Now().Add(c.skew)}))
		testenv.Must(t, os.Chtimes(site.root.Path(intent), time.Time{}, time.Now().Add(-c.age)))
		var got run.State
		for update, err := range site.Watch(t.Context(), Query{Runs: []string{id}}) {
			testenv.Must(t, err)
			got = update.View.State
		}
		if got != c.want {
			t.Errorf("%+v gives %s", c, got)
		}
	}
}
