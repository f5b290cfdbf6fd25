//go:build e2e && linux

package web

import (
	"context"
	"fmt"
	"iter"
	"strings"
	"testing"
	"time"

	"github.com/sortie/sortie/internal/backend"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/target"
	"github.com/sortie/sortie/test/browser"
	"github.com/sortie/sortie/test/testenv"
)

const (
	runNames  = ".experiments td:first-child a"
	nameBox   = ".controls input[type=search]"
	headings  = ".experiments th"
	pageColor = "getComputedStyle(document.body).backgroundColor"
)

func TestTableOfExperiments(t *testing.T) {
	l := newLab(t, map[string]string{"train.sh": `echo "{\"loss\": $LOSS}" >>"$SORTIE_METRICS"`})
	l.ran("{name: small, run: sh train.sh --lr 1e-3 --epochs=5 model.depth=9, envs: {LOSS: '0.5'}}")
	l.ran("{name: large, run: sh train.sh --lr 0.01 --epochs=5 model.depth=12, envs: {LOSS: '0.25'}}")
	broken := l.started("{name: broken, run: sh train.sh --lr 2e-4 --epochs=5 model.depth=9}")
	l.fake.Print(t, broken, "Traceback (most recent call last):\nKeyError: 'lr'\n")
	l.fake.Finish(t, broken, 1)
	stuck := l.started("{name: stuck, run: sh train.sh --lr 0.1 --epochs=5 model.depth=9}")
	l.fake.Emit(t, stuck, run.Event{Kind: run.Stalled, Quiet: 40 * time.Minute, Text: "main/0 is in all_reduce"})

	tab := l.open("")
	tab.Lists(headings, "Run", "State", "--lr", "model.depth", "$LOSS", "loss", "Created", "Took", "Target", "Id")
	tab.Lists(".experiments .remark", "no progress for 40m", "user-exception")

	tab.Click(headings+" button", "--lr")
	tab.Lists(runNames, "broken", "small", "large", "stuck")
	tab.Click("th.metric button", "loss")
	tab.Lists(runNames, "large", "small", "stuck", "broken")
	tab.Click("th.metric button", "loss")
	tab.Lists("td.metric", "0.5", "0.25", "", "")

	tab.Click("button", "Columns")
	tab.Click(".picker label", "--epochs")
	tab.Click(".picker label", "Took")
	tab.Click("dialog .close", "")
	tab.Set("[aria-label=target]", "local")
	light := browser.Eval[string](tab, pageColor)
	tab.Click("nav button", "")
	tab.Reload()
	tab.Lists(runNames, "small", "large")
	tab.Lists(headings, "Run", "State", "--epochs", "--lr", "$LOSS", "model.depth", "loss", "Created", "Id")
	tab.Awaits(fmt.Sprintf("%s != %q", pageColor, light))

	tab.Set("[aria-label=state]", "failed")
	tab.Shows("No run matches these filters")
	tab.Click("button", "Clear the filters")
	tab.Type(nameBox, "depth=9 s")
	tab.Lists(runNames, "small", "stuck", "broken")
	tab.Set("[name=to]", time.Now().AddDate(0, 0, -2).Format(time.DateOnly))
	tab.Shows("No run matches these filters")
	tab.Click("button", "Clear the filters")
	tab.Set("[name=from]", time.Now().AddDate(0, 0, -1).Format(time.DateOnly))
	tab.Set("[aria-label=project]", browser.Eval[[]string](tab, `texts("[aria-label=project] option")`)[1])
	tab.Lists(runNames, "small", "large", "stuck", "broken")
	tab.Resize(390, 800)
	fitsTheWindow(t, tab)

	tab.Click(runNames, "stuck")
	tab.Shows("no progress for 40m", "main/0 is in all_reduce", "sortie stacks "+stuck)
	fitsTheWindow(t, tab)
}

func TestComparisonShowsTheOneFlagThatDiffers(t *testing.T) {
	l := newLab(t, map[string]string{"train.sh": `echo '{"loss": 1}' >>"$SORTIE_METRICS"`})
	var ids []string
	for _, rate := range []string{"0.1", "0.2", "0.3"} {
		others := strings.Repeat(" --data=/datasets/a/long/path/to/the/corpus", 5)
		ids = append(ids, l.ran("{name: job, run: sh train.sh"+others+" --lr "+rate+"}").ID())
	}

	tab := l.open(strings.Join(ids, ","))

	tab.Lists(".wraps td", "--lr", "0.1", "0.2", "0.3")
	tab.Lists(".legend button", "--lr=0.1 1", "--lr=0.2 1", "--lr=0.3 1")
	tab.Awaits(`all(".scroll").every((e) => e.scrollWidth <= e.clientWidth)`)
	fitsTheWindow(t, tab)
}

func TestEachComparisonStartsAfresh(t *testing.T) {
	l := newLab(t, nil)
	ids := map[string]string{}
	for _, name := range strings.Fields("old1 old2 old3 new1 new2 new3 new4") {
		ids[name] = l.started("{name: " + name + ", run: 'true'}")
		l.fake.Finish(t, ids[name], 0)
	}
	tab := l.open("")
	tick := func(names ...string) {
		for _, name := range names {
			tab.Click(fmt.Sprintf("[aria-label='Compare %s']", name), "")
		}
	}
	const compared = ".below td a"

	tick("old1", "old2", "old3")
	tab.Click("button", "Compare 3")
	tab.Lists(compared, "old1", "old2", "old3")

	tab.Run("history.back()")
	tab.Type(nameBox, "new")
	tab.Lists(runNames, "new4", "new3", "new2", "new1")
	tick("new1", "new2", "new3", "new4")
	testenv.Must(t, l.Client.Index.Remove(ids["new4"]))
	tab.Click("button", "Compare 3")
	tab.Lists(compared, "new1", "new2", "new3")

	// An address may name a run that has gone since.
	tab.Run(fmt.Sprintf("location.hash = %q", ids["new4"]+","+ids["old1"]+","+ids["old2"]))
	tab.Lists(compared, "old1", "old2")
	tab.Shows("there is no run")
}

// A silentTarget never answers, as a host behind a firewall that drops its packets.
type silentTarget struct{ target.Target }

func (silentTarget) Watch(ctx context.Context, _ target.Query) iter.Seq2[target.Update, error] {
	return func(yield func(target.Update, error) bool) {
		<-ctx.Done()
		yield(target.Update{}, ctx.Err())
	}
}

func TestTargetsThatAreDownHoldUpNoOthers(t *testing.T) {
	l := newLab(t, nil)
	l.Fake("other")
	l.Fake("local")
	refused := l.submitTo("other", "{name: refused, run: 'true'}").ID()
	l.submitTo("local", "{name: silent, run: 'true'}")
	sound := l.started("{name: sound, run: 'true --lr=1'}")
	l.Client = l.NewClient(l.Reporter)
	open := l.Client.Open
	l.Client.Open = func(settings backend.Config) (target.Target, error) {
		if settings.Name == "other" {
			return nil, problem.Errorf(problem.HostUnreachable, "cannot reach the host").WithFix("is the VPN up?")
		}
		opened, err := open(settings)
		if settings.Name == "local" {
			return silentTarget{opened}, err
		}
		return opened, err
	}

	tab := l.open("")
	tab.Lists(".experiments .badge", "running", "queued", "queued")
	tab.Shows("the runs on other are shown as they were last seen: cannot reach the host; is the VPN up?")
	l.fake.Finish(t, sound, 0)
	tab.Lists(".experiments .badge", "succeeded", "queued", "queued")

	tab.Run(fmt.Sprintf("location.hash = %q", refused+","+sound))
	tab.Shows("cannot reach the host")
	tab.Lists("h1", "sound")
}
