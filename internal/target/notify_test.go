package target_test

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/store"
)

func TestNoticeOfAFailureHasItsCauseAndFix(t *testing.T) {
	onChains(t, hostOnly, func(c *chainWorld) {
		c.submit(notifying(c.after(train)))
		c.fake.Start(c.t, train)
		c.fake.Print(c.t, train, "ModuleNotFoundError: No module named 'einops'\n")
		c.fake.Finish(c.t, train, 1)
		c.settle()

		c.equal("the notices", c.told(), []string{"train failed"})
		c.equal("the cause", c.notices[0].Cause, "python-module-missing")
		c.contains("the fix", c.notices[0].Fix, "add its package")
		c.wantGone(folder.Webhook())
		stored, err := store.Read(c.ctx, c.fake.Store, folder.Plan())
		c.must(err)
		c.equal("the plan has the URL", strings.Contains(string(stored), "s3cret"), false)
	})
}

func TestNoticeOfALostNodeComesFromWhoeverFindsIt(t *testing.T) {
	onChains(t, allKinds, func(c *chainWorld) {
		c.submit(notifying(c.after(train)))
		c.fake.Start(c.t, train)
		c.loseNode()
		if !c.config.Traits.HasHost() {
			c.wantGone(folder.Webhook()) // A bucket never has it.
			c.look()
		}
		c.settle()
		c.look()
		c.settle()
		c.equal("the notices", c.told(), []string{"train failed"})
		c.equal("the cause", c.notices[0].Cause, "node-failure")
		c.wantGone(folder.Secrets(), folder.Webhook())
	})
}

func TestLeaderInTheCloudSendsTheNoticeAfterTheSecretsAreGone(t *testing.T) {
	onChains(t, []string{onCloud}, func(c *chainWorld) {
		c.submit(notifying(c.after(train)))
		send := c.site.PrepareNotice(c.ctx, c.planOf(train))
		c.play(train, 0)
		c.wantGone(folder.Secrets())
		send()
		c.equal("the notices", c.told(), []string{"train succeeded"})
	})
}

func TestChainSendsOneNotice(t *testing.T) {
	for want, exitCodes := range map[string][]int{
		"eval succeeded, prep, train": {0, 0, 0},
		"train failed, prep, eval":    {0, 1},
		"prep failed, train, eval":    {1},
	} {
		onChains(t, hostOnly, func(c *chainWorld) {
			c.submit(notifying(c.after(prep)))
			c.submit(notifying(c.after(train, prep)))
			c.submit(notifying(c.after(eval, train)))
			for i, code := range exitCodes {
				c.play([]string{prep, train, eval}[i], code)
			}
			c.equal("the notices", c.told(), []string{want})
		})
	}
}

func TestOnlyTheFirstFailureOfAChainIsToldAtOnce(t *testing.T) {
	onChains(t, hostOnly, func(c *chainWorld) {
		c.submit(notifying(c.after(prep)))
		for _, id := range []string{train, otherID, eval} {
			c.submit(notifying(c.after(id, prep)))
		}
		c.play(prep, 0)
		c.play(train, 1)
		c.play(otherID, 1)
		c.equal("the notices", c.told(), []string{"train failed, prep"})
		c.play(eval, 0)
		c.equal("the notices", c.told(), []string{"train failed, prep", "other failed, eval"})
	})
}

func TestEachWebhookOfAChainIsTold(t *testing.T) {
	onChains(t, hostOnly, func(c *chainWorld) {
		c.submit(notifying(c.after(prep)))
		other := notifying(c.after(train, prep))
		other.Webhook += "-of-a-colleague"
		c.submit(other)
		c.fake.Start(c.t, prep)
		c.fake.Print(c.t, prep, "ModuleNotFoundError: No module named 'einops'\n")
		c.fake.Finish(c.t, prep, 1)
		c.settle()

		c.equal("the number of notices", len(c.notices), 2)
		for _, n := range c.notices {
			c.equal("the cause for "+n.Name, n.Cause, "python-module-missing")
		}
	})
}

func TestNoticeThatFailsLeavesOnlyAWarning(t *testing.T) {
	onChains(t, hostOnly, func(c *chainWorld) {
		c.webhookCode = http.StatusBadGateway
		c.submit(notifying(c.after(train)))
		c.play(train, 0)
		time.Sleep(11 * time.Minute)

		view := c.look()
		c.equal("the state", view.State, run.Succeeded)
		c.equal("the warnings", view.Warnings, []string{"its notice was not sent: the webhook answered 502 Bad Gateway"})
		c.wantGone(folder.Webhook())
	})
}

func TestNoticeIsSentLateAfterARestart(t *testing.T) {
	onChains(t, hostOnly, func(c *chainWorld) {
		c.submit(notifying(c.after(train)))
		c.settle()
		c.shutDown()
		c.play(train, 0)
		c.equal("the notices", c.told(), []string(nil))
		c.look()
		c.settle()
		c.equal("the notices", c.told(), []string{"train succeeded"})
	})
}
