package target

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"time"

	"github.com/sortie/sortie/internal/backend"
	"github.com/sortie/sortie/internal/lib/backoff"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/store"
	"github.com/sortie/sortie/internal/store/cache"
	"github.com/sortie/sortie/internal/store/secret"
	"github.com/sortie/sortie/internal/target/notice"
)

// On a host, a run's agent sends its notice. It has the internet that compute nodes lack, and it outlives them.
// Elsewhere the notice is sent by whoever ends the run: its leader, or else the keeper or client that finds it dead.
// A notice is claimed before it is posted, so no two send the same. Nothing here can fail a run.

// webhookName is the URL's name among secrets. No variable can have it.
const webhookName = "sortie:webhook"

const (
	// agentPatience is how long an agent on a host tries a webhook.
	agentPatience = 10 * time.Minute
	// shortPatience is that of anyone else, for whom a user or a billed machine is waiting.
	shortPatience = 15 * time.Second
)

// storeWebhook is a step of the submit. In a bucket the URL joins the secrets, which are stored next.
func (s *submit) storeWebhook(ctx context.Context) error {
	if !s.Plan.Notifies() {
		return nil
	}
	if err := s.store.Put(ctx, s.folder.WebhookHash(), store.Bytes([]byte(cache.Key(s.Webhook)))); err != nil {
		return err
	}

	values := secret.Values{webhookName: text.Raw(s.Webhook)}
	if !s.Plan.Target.Traits.DiskDiesWithRun {
		return values.Write(ctx, s.store, s.folder.Webhook())
	}
	maps.Copy(values, s.Secrets)
	s.Secrets = values
	return nil
}

// startNotifier gives a run that has just been queued an agent for its notice.
// It returns what to tell the user if that fails.
func (s *submit) startNotifier(ctx context.Context) (warnings []string) {
	if !s.Plan.Notifies() || !s.config.Traits.HasHost() {
		return nil
	}
	host := *s.host
	host.Stdin = nil // That is the job's.
	if err := s.detachAgent(ctx, host, s.folder, leaseKey(s.folder, 1)); err != nil {
		return []string{fmt.Sprintf("no agent waits to send the run's notice, and `sortie status` tries again: %v", err)}
	}
	return nil
}

// readWebhook returns "" if the URL has been deleted.
func (s *Site) readWebhook(ctx context.Context, p *plan.Plan) (string, error) {
	var values secret.Values
	var err error
	if p.Target.Traits.DiskDiesWithRun {
		values, err = s.readSecrets(ctx, p.ID)
	} else {
		values, err = secret.Read(ctx, s.store, run.Folder(p.ID).Webhook())
	}
	return string(values[webhookName]), err
}

// readSecrets asks the platform for those that neither the store nor this machine has.
func (s *Site) readSecrets(ctx context.Context, id string) (secret.Values, error) {
	values, err := secret.Read(ctx, s.store, run.Folder(id).Secrets())
	reader, canAsk := s.backend.(backend.SecretReader)
	if err != nil || values != nil || !canAsk {
		return values, err
	}

	data, err := reader.ReadSecrets(ctx, id)
	if err != nil || data == nil {
		return nil, err
	}
	return secret.Decode(data)
}

// notifyAtEnd is the last step of an agent on a host. The URL stays until it is done, which shows that a notice is owed.
func (a *agent) notifyAtEnd(ctx context.Context) error {
	if !a.plan.Notifies() {
		return nil
	}
	pause := backoff.Backoff{Min: time.Second, Max: time.Minute}
	for {
		hasEnded, _ := store.Exists(ctx, a.store, a.folder.Result())
		if hasEnded && a.notifyNow(ctx) == nil {
			return nil
		}
		if !hasEnded && a.watchToEnd(a.stopped) {
			if hasPlan, err := store.Exists(ctx, a.store, a.folder.Plan()); err == nil && !hasPlan {
				return nil
			}
			if hasEnded, _ = store.Exists(ctx, a.store, a.folder.Result()); hasEnded {
				continue
			}
		}
		if pause.Wait(a.stopped) != nil {
			return errAgentDone
		}
	}
}

func (a *agent) notifyNow(ctx context.Context) error {
	webhook, err := a.readWebhook(ctx, a.plan)
	if err != nil || webhook == "" {
		return err
	}
	if err := a.notifyOfEnd(ctx, a.plan, webhook, agentPatience); err != nil {
		return err
	}
	return a.store.Delete(ctx, a.folder.Webhook())
}

// PrepareNotice comes before anything that may end a run on a target with no host, since the URL goes with the
// run's secrets. The function that it returns sends the notice, if the run has ended by then.
func (s *Site) PrepareNotice(ctx context.Context, p *plan.Plan) (send func()) {
	if !p.Notifies() || p.Target.Traits.HasHost() {
		return func() {}
	}
	ctx = context.WithoutCancel(ctx)

	// A new machine's right to a secret can take minutes to arrive, and its job must not wait for that.
	reading, stopReading := context.WithCancel(ctx)
	var webhook string
	isRead := make(chan struct{})
	go func() {
		defer close(isRead)
		pause := backoff.Backoff{Min: time.Second, Max: time.Minute}
		for {
			var err error
			if webhook, err = s.readWebhook(reading, p); err == nil || pause.Wait(reading) != nil {
				return
			}
		}
	}()
	select {
	case <-isRead:
	case <-time.After(shortPatience):
	}

	return func() {
		stopReading()
		<-isRead
		folder := run.Folder(p.ID)
		if hasEnded, err := store.Exists(ctx, s.store, folder.Result()); webhook == "" || err == nil && !hasEnded {
			return
		}
		backoff.Until(ctx, shortPatience, func() bool { return s.notifyOfEnd(ctx, p, webhook, shortPatience) == nil })
		if !p.Target.Traits.DiskDiesWithRun {
			_ = s.store.Delete(ctx, folder.Webhook()) // It goes with the run's folder at the latest.
		}
	}
}

// concludeAndNotify is conclude for a run that may owe a notice.
func (s *Site) concludeAndNotify(ctx context.Context, p *plan.Plan, outcome run.Outcome) error {
	send := s.PrepareNotice(ctx, p)
	defer send()
	return s.conclude(ctx, run.Folder(p.ID), outcome)
}

// notifyOfEnd sends whatever is due now that a run has ended. That is nothing if a later run of its
// chain will speak for it. An error is the store's, and nothing has been sent then.
func (s *Site) notifyOfEnd(ctx context.Context, p *plan.Plan, webhook string, patience time.Duration) error {
	for {
		c, err := s.readChain(ctx, p.ID)
		if err != nil {
			return err
		}
		due := c.due()
		if len(due) == 0 {
			return nil
		}

		n := s.composeNotice(ctx, due)
		err = s.claimNotice(ctx, c.nextClaim, due)
		if errors.Is(err, fs.ErrExist) { // Another run of the chain was first, and may have told less.
			continue
		}
		if err != nil {
			return err
		}
		s.post(ctx, run.Folder(n.ID), webhook, n, patience)
		return nil
	}
}

// post sends a notice that has been claimed. A failure is kept for `status` to show.
func (s *Site) post(ctx context.Context, about run.Folder, webhook string, n notice.Notice, patience time.Duration) {
	env := s.host.Env
	if s.host.LoginEnv != nil {
		// A site's proxy is often set only by a login. Without one, the webhook may still be in reach.
		if ofLogin, err := s.host.LoginEnv(); err == nil {
			env = ofLogin
		}
	}

	poster := notice.Poster{Transport: s.transportFor(env), Patience: patience}
	err := poster.Post(ctx, webhook, n)
	if err == nil {
		return
	}
	if s.putInRun(ctx, about, about.NoticeError(), []byte(err.Error())) != nil {
		fmt.Fprintf(os.Stderr, "sortie: the notice of run %s was not sent: %v\n", about, err)
	}
}
