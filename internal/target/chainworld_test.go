package target_test

import (
	"context"
	"encoding/json"
	"net/http"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sortie/sortie/internal/backend"
	"github.com/sortie/sortie/internal/lib/process"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/store"
	"github.com/sortie/sortie/internal/store/mirror"
	"github.com/sortie/sortie/internal/store/save"
	"github.com/sortie/sortie/internal/store/storetest"
	"github.com/sortie/sortie/internal/target"
	"github.com/sortie/sortie/internal/target/notice"
)

// The runs of a chain, oldest first.
const (
	prep  = "1t6qtcwern5a"
	train = id
	eval  = "1t6qtcwern5z"
)

var runNames = map[string]string{prep: "prep", train: "train", eval: "eval", otherID: "other"}

const webhookURL = "https://hooks.example/s3cret-topic"

// A chainWorld is a world whose agents are goroutines, and whose webhook is a list.
type chainWorld struct {
	*world
	// startsAgents is unset if the test runs the agents itself.
	startsAgents bool

	agents      sync.WaitGroup
	agentsLife  context.Context
	stopAgents  context.CancelFunc
	mu          sync.Mutex
	agentHosts  []backend.Host
	notices     []notice.Notice
	webhookCode int
}

func newChainWorld(w *world) *chainWorld {
	c := &chainWorld{world: w, webhookCode: http.StatusOK}
	c.agentsLife, c.stopAgents = context.WithCancel(w.ctx)
	c.wire(w.site)
	return c
}

// onChains runs a test for each of some kinds, with agents that start by themselves on a host.
func onChains(t *testing.T, names []string, test func(c *chainWorld)) {
	onEach(t, names, func(w *world) {
		c := newChainWorld(w)
		c.startsAgents = true
		defer c.shutDown()
		test(c)
	})
}

func (c *chainWorld) wire(site *target.Site) *target.Site {
	site.PostThrough(c)
	site.OnDetach(func(id string, host backend.Host) {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.agentHosts = append(c.agentHosts, host)
		if c.startsAgents {
			c.startAgent(id)
		}
	})
	return site
}

func (c *chainWorld) startAgent(id string) {
	life := c.agentsLife
	c.agents.Go(func() {
		if err := c.wire(c.open(&storetest.Injector{})).RunAgent(life, c.planOf(id)); err != nil {
			c.t.Errorf("the agent of %s: %v", id, err)
		}
	})
}

// shutDown sends every agent TERM, as a host that restarts does.
func (c *chainWorld) shutDown() {
	c.stopAgents()
	c.agents.Wait()
	c.agentsLife, c.stopAgents = context.WithCancel(c.ctx)
}

// killLeaseHolder makes a run's first lease that of a process which is gone, as this one would be by now.
func (c *chainWorld) killLeaseHolder(id string) {
	key := run.Folder(id).Agents() + "/1"
	var holder map[string]any
	if store.GetJSON(c.ctx, c.fake.Store, key, &holder) != nil {
		return
	}
	delete(holder, "version")
	holder["process"] = process.Identity{PID: 1 << 30}
	c.must(store.PutJSON(c.ctx, c.fake.Store, key, holder))
}

// RoundTrip is the webhook.
func (c *chainWorld) RoundTrip(request *http.Request) (*http.Response, error) {
	var n notice.Notice
	if err := json.NewDecoder(request.Body).Decode(&n); err != nil {
		return nil, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.webhookCode == http.StatusOK {
		c.notices = append(c.notices, n)
	}
	return &http.Response{StatusCode: c.webhookCode, Body: http.NoBody}, nil
}

// told returns, for each notice, the name and state of its run, and the names of the others that it covers.
func (c *chainWorld) told() []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	var all []string
	for _, n := range c.notices {
		line := n.Name + " " + string(n.State)
		for _, other := range n.Chain {
			line += ", " + other.Name
		}
		all = append(all, line)
	}
	return all
}

func (c *chainWorld) planOf(id string) *plan.Plan {
	p, err := run.ReadPlan(c.ctx, c.fake.Store, id)
	c.must(err)
	return p
}

// after returns the submission of a run that waits for some others.
func (c *chainWorld) after(id string, earlier ...string) target.Submission {
	sub := c.submission(id)
	sub.Plan.Name = runNames[id]
	for _, other := range earlier {
		sub.Plan.After = append(sub.Plan.After, plan.Earlier{Run: other, Name: runNames[other]})
	}
	return sub
}

// from is after for a run that starts from another's files.
func (c *chainWorld) from(id, earlier string) target.Submission {
	sub := c.after(id, earlier)
	sub.Plan.From = earlier
	return sub
}

func notifying(sub target.Submission) target.Submission {
	sub.Plan.Notify.Webhook = true
	sub.Webhook = webhookURL
	return sub
}

// settle lets every agent see what has happened.
func (c *chainWorld) settle() {
	time.Sleep(25 * time.Second)
	synctest.Wait()
}

// play takes a queued run to its end.
func (c *chainWorld) play(id string, exitCode int) {
	c.fake.Start(c.t, id)
	c.fake.Finish(c.t, id, exitCode)
	c.settle()
}

// writeModel plays a job of prep that writes outputs/model.
func (c *chainWorld) writeModel() {
	if c.config.Traits.HasHost() {
		c.put(run.Folder(prep).Key("outputs/model"), "weights")
		return
	}
	c.put("scrap", "weights")
	model := mirror.Entry{Path: "outputs/model", Size: 7, Content: mirror.Content{Key: "scrap"}}
	saves := save.Series{Store: c.fake.Store, Root: run.Folder(prep).Saves()}
	c.must(saves.Inherit(c.ctx, mirror.Listing{Entries: []mirror.Entry{model}}))
}

func (c *chainWorld) hasModel(id string) bool {
	files, err := c.site.Files(c.ctx, id)
	return err == nil && slices.ContainsFunc(files.Entries, func(e mirror.Entry) bool { return e.Path == "outputs/model" })
}

func (c *chainWorld) viewOf(id string) run.View {
	c.t.Helper()
	for _, update := range c.watch(target.Query{Runs: []string{id}}) {
		if update.View != nil {
			return *update.View
		}
	}
	c.t.Fatalf("run %s has no view", id)
	return run.View{}
}

// wait is `sortie wait`, in the background.
func (c *chainWorld) wait(id string) {
	life := c.agentsLife
	c.agents.Go(func() { _, _ = collect(life, c.site, target.Query{Runs: []string{id}, Follow: true}) })
}
