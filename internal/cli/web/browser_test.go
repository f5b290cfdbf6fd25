//go:build e2e && linux

package web

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sortie/sortie/internal/backend/backendtest"
	"github.com/sortie/sortie/internal/client"
	"github.com/sortie/sortie/internal/client/clienttest"
	"github.com/sortie/sortie/internal/client/report"
	"github.com/sortie/sortie/internal/lib/process"
	"github.com/sortie/sortie/test/browser"
	"github.com/sortie/sortie/test/testenv"
)

func TestMain(m *testing.M) {
	if len(os.Args) > 1 && os.Args[1] == process.RunnerVerb {
		backendtest.Main(m)
	}
	defer browser.Close()
	m.Run()
}

// A lab is a user with two targets. The test plays the runs on "fake", and those on "local" are real.
type lab struct {
	*clienttest.User
	t    *testing.T
	fake *backendtest.Fake
}

func newLab(t *testing.T, project map[string]string) *lab {
	browser.Start(t) // It must not start in a home that goes with the test.
	u := clienttest.NewUser(t, project)
	u.SetTargets(fmt.Sprintf("targets: {fake: {kind: local, root: %q}, other: {kind: local, root: %q}}", u.Root("fake"), u.Root("other")))
	return &lab{User: u, t: t, fake: u.Fake("fake")}
}

func (l *lab) submitTo(target, job string) *client.Run {
	l.t.Helper()
	r, err := l.Check(target, job).Submit(l.t.Context())
	testenv.Must(l.t, err)
	return r
}

// started returns the id of a run on the fake that is running.
func (l *lab) started(job string) string {
	l.t.Helper()
	id := l.submitTo("fake", job).ID()
	l.fake.Start(l.t, id)
	return id
}

// ran returns a real run that has ended.
func (l *lab) ran(job string) *client.Run {
	l.t.Helper()
	r := l.Submit(job)
	l.Await(r)
	return r
}

// open starts a dashboard, and opens it at what follows the # of its address.
func (l *lab) open(fragment string) browser.Tab {
	l.t.Helper()
	dashboard := NewDashboard(l.Client)
	return browser.Open(l.t, "http://"+serve(l.t, dashboard)+"/?token="+dashboard.token+"#"+fragment)
}

// openReport writes a report in one file, and opens it.
func (l *lab) openReport(runs ...*client.Run) browser.Tab {
	l.t.Helper()
	saved, err := report.Save(l.t.Context(), runs)
	testenv.Must(l.t, err)
	var page strings.Builder
	testenv.Must(l.t, WriteReport(&page, saved))
	dir := testenv.Dir(l.t, map[string]string{"report.html": page.String()})
	return browser.Open(l.t, "file://"+filepath.Join(dir, "report.html"))
}

// fitsTheWindow fails a test if the page can be scrolled sideways.
func fitsTheWindow(t *testing.T, tab browser.Tab) {
	t.Helper()
	excess := browser.Eval[int](tab, "document.documentElement.scrollWidth - document.documentElement.clientWidth")
	testenv.Equal(t, "the pixels by which the page is too wide", excess, 0)
}

// answerYes makes the page's questions be answered with yes. The last of them is then in window.asked.
const answerYes = `window.confirm = (question) => Boolean(window.asked = question)`
