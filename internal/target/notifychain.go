package target

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"time"

	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/store"
	"github.com/sortie/sortie/internal/target/notice"
)

// A chain is the runs of one target that are linked by having waited for each other. It sends one notice, when
// its last run has ended. Only its first failure is told at once, since the rest may take days. A lone run is a chain too.
type chain struct {
	// links holds its runs, oldest first.
	links []*link
	// told holds the runs that some notice has covered.
	told map[string]bool
	// nextClaim is the key that whoever sends its next notice must claim.
	nextClaim string
}

// A link is a run of a chain.
type link struct {
	record *run.Record
	view   run.View
	// isOurs is set if it has the webhook of the run from which the chain was read. No other is told of.
	isOurs bool
	// isDoomed is set if it waits for a run that has not succeeded, and is about to end for that.
	isDoomed bool
	// isEcho is set if it never started because of a run that has the same webhook, and so has said all.
	isEcho bool
}

func (l *link) isOver() bool { return l.view.State.Final() || l.isDoomed }

func (l *link) hasFailed() bool { return l.view.State == run.Failed || l.view.State == run.Lost }

// due returns the runs that a notice should now tell of. It is pure, so all who ask get the same answer.
func (c chain) due() []*link {
	var over []*link
	goesOn := false
	for _, l := range c.links {
		switch {
		case !l.isOurs || c.told[l.view.ID]:
		case l.isOver():
			over = append(over, l)
		default:
			goesOn = true
		}
	}

	hasNews := slices.ContainsFunc(over, func(l *link) bool { return l.view.State.Final() && !l.isEcho })
	isFirstFailure := len(c.told) == 0 && slices.ContainsFunc(over, (*link).hasFailed)
	if !hasNews || goesOn && !isFirstFailure {
		return nil
	}
	return over
}

// A noticeClaim is what the sender of a notice leaves.
type noticeClaim struct {
	claimant
	Runs []string `json:"runs"`
}

func (s *Site) claimNotice(ctx context.Context, key string, due []*link) error {
	claim := noticeClaim{claimant: newClaimant()}
	for _, l := range due {
		claim.Runs = append(claim.Runs, l.view.ID)
	}
	return s.claimAs(ctx, claim.claimant, key, claim)
}

// readChain reads the chain of a run.
func (s *Site) readChain(ctx context.Context, id string) (chain, error) {
	records, err := s.readLinked(ctx, id)
	if err != nil {
		return chain{}, err
	}
	ours, err := s.webhookHash(ctx, id)
	if err != nil {
		return chain{}, err
	}

	c := chain{told: map[string]bool{}}
	for _, record := range records {
		l := &link{record: record}
		l.view, _ = run.Fold(record, run.Status{}, time.Now())
		if record.Result == nil {
			l.view.State = run.Queued // A sweep may look finished, and is not until someone has recorded that.
			l.isDoomed = c.dooms(record)
		}
		c.links = append(c.links, l)
		if err := s.compareWebhooks(ctx, l, ours); err != nil {
			return chain{}, err
		}
		if !l.isOurs {
			continue
		}
		if err := s.readClaims(ctx, &c, record.Folder()); err != nil {
			return chain{}, err
		}
	}
	return c, nil
}

// waitedFor returns the runs of the same target for whose ends a run has waited. A trial counts as its sweep.
func waitedFor(p *plan.Plan) []string {
	var ids []string
	for _, e := range p.After {
		if !e.HadEnded && !e.IsElsewhere() {
			ids = append(ids, string(run.Folder(e.ID()).Top()))
		}
	}
	return ids
}

// readLinked returns the records of a run and of all that are linked to it by waits, oldest first.
func (s *Site) readLinked(ctx context.Context, id string) ([]*run.Record, error) {
	// A visit is to a run that may be linked. If it was found as a follower, it must have waited for that leader.
	type visit struct{ id, leader string }
	var records []*run.Record
	isLinked := map[string]bool{}
	for queue := []visit{{id: id}}; len(queue) > 0; queue = queue[1:] {
		next := queue[0]
		if isLinked[next.id] {
			continue
		}
		record, err := s.runs.Record(ctx, next.id)
		if problem.Has(err, problem.RunNotFound) {
			continue
		}
		if err != nil {
			return nil, err
		}
		if next.leader != "" && !slices.Contains(waitedFor(record.Plan), next.leader) {
			continue
		}
		isLinked[next.id] = true
		records = append(records, record)

		followers, err := run.Followers(ctx, s.store, record.Folder())
		if err != nil {
			return nil, err
		}
		for _, follower := range followers {
			queue = append(queue, visit{id: follower, leader: next.id})
		}
		for _, earlier := range waitedFor(record.Plan) {
			queue = append(queue, visit{id: earlier})
		}
	}
	slices.SortFunc(records, func(a, b *run.Record) int { return cmp.Compare(a.Plan.ID, b.Plan.ID) })
	return records, nil
}

// dooms reports whether one of the chain's runs so far will keep a later one from starting.
func (c chain) dooms(later *run.Record) bool {
	for _, e := range later.Plan.After {
		for _, l := range c.links {
			if l.view.ID != e.ID() {
				continue
			}
			if l.isDoomed || l.view.State.Final() && run.Settle(e, l.view).Blocked != nil {
				return true
			}
		}
	}
	return false
}

// webhookHash returns "" for a run that has no webhook, or is not here.
func (s *Site) webhookHash(ctx context.Context, id string) (string, error) {
	hash, err := store.Read(ctx, s.store, run.Folder(id).WebhookHash())
	if errors.Is(err, fs.ErrNotExist) {
		return "", nil
	}
	return string(hash), err
}

// compareWebhooks fills in a link's isOurs and isEcho.
func (s *Site) compareWebhooks(ctx context.Context, l *link, ours string) error {
	hash, err := s.webhookHash(ctx, l.view.ID)
	l.isOurs = hash != "" && hash == ours
	if err != nil || l.view.BlockedBy == nil {
		return err
	}

	// A blocker that has succeeded, or a trial of a sweep that goes on, has not told of this fault.
	blocker, err := s.runs.Record(ctx, l.view.BlockedBy.ID)
	if problem.Has(err, problem.RunNotFound) {
		return nil
	}
	if err != nil {
		return err
	}
	hash, err = s.webhookHash(ctx, blocker.Plan.ID)
	hasFailed := blocker.Result != nil && blocker.Result.ExitCode != 0
	l.isEcho = hash == ours && hasFailed && blocker.Plan.Notifies()
	return err
}

// readClaims adds the notices that have been claimed in a run's folder. The next is claimed in the oldest run's.
func (s *Site) readClaims(ctx context.Context, c *chain, folder run.Folder) error {
	entries, err := store.Entries(ctx, s.store, folder.Notices())
	if err != nil {
		return err
	}
	count := 0
	for _, entry := range entries {
		if !strings.HasPrefix(entry.Name, notice.Ended+".") {
			continue
		}
		var claim noticeClaim
		if err := store.GetJSON(ctx, s.store, folder.Notices()+"/"+entry.Name, &claim); err != nil {
			return err
		}
		for _, id := range claim.Runs {
			c.told[id] = true
		}
		count++
	}
	if c.nextClaim == "" {
		c.nextClaim = fmt.Sprintf("%s/%s.%d", folder.Notices(), notice.Ended, count+1)
	}
	return nil
}
