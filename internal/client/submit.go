package client

import (
	"context"
	"errors"

	"github.com/sortie/sortie/internal/backend"
	"github.com/sortie/sortie/internal/client/index"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/target"
)

// Submit sends a checked job's code, inputs and images to its target, and queues it.
func (c *Checked) Submit(ctx context.Context) (*Run, error) {
	if err := c.Problems.Err(); err != nil {
		return nil, err
	}
	if site, isSite := c.connection.(*target.Site); isSite {
		if err := site.EnsureStore(ctx); err != nil {
			return nil, err
		}
	}

	s := newStager(c)
	defer s.close()
	submitted, err := c.stageAndQueue(ctx, s)
	if !problem.Has(err, problem.SnapshotMissing) {
		return submitted, err
	}

	// A gc or a purge came between the check and the submit. What it took is sent again.
	if err := s.startOver(ctx); err != nil {
		return nil, err
	}
	return c.stageAndQueue(ctx, s)
}

func (c *Checked) stageAndQueue(ctx context.Context, s *stager) (*Run, error) {
	job, err := s.stage(ctx)
	if err != nil {
		return nil, err
	}

	// The run is listed before it is queued, so that whatever happens next `ls` shows it.
	entry := c.entryFor(job.plan)
	c.client.remember(entry)

	receipt, err := c.queue(ctx, job)
	if err != nil {
		if mayHaveLeftRun(err) {
			return nil, err
		}
		return nil, errors.Join(err, c.client.Index.Remove(entry.Run.ID))
	}

	for _, notice := range receipt.Notices {
		c.client.reporter.Warn(problem.Warnf(problem.SchedulerNotice, "%s", notice))
	}
	entry.Run.SetNative(receipt.Native)
	if receipt.Native != "" || job.plan.Waits() {
		entry.Run.State = run.Queued
	}
	c.client.remember(entry)
	c.markHintAsGiven()
	return c.client.Run(entry), nil
}

// entryFor returns the index's entry for a run that is about to be queued.
func (c *Checked) entryFor(p *plan.Plan) index.Entry {
	entry := index.Entry{Run: run.Summarize(p), Where: c.target.Config, From: text.Raw(Here().Dir)}
	if c.tree != nil {
		entry.Workdir = text.Raw(c.tree.Dir)
	} else {
		entry.Workdir = c.earlier.Entry.Workdir
	}
	return entry
}

// queue hands a staged job to the target. If nobody can tell whether it arrived, the error is SubmitUnconfirmed.
func (c *Checked) queue(ctx context.Context, job staged) (run.Receipt, error) {
	submission := target.Submission{
		Plan:      job.plan,
		Request:   c.Report.Request,
		Secrets:   c.secrets,
		Webhook:   c.webhook,
		Packs:     job.packs,
		SentTrees: job.trees,
		Inherit:   job.inherited,
	}
	lostAnAnswer := false
	receipt, err := retryFor(ctx, c.client.reporter, func() (run.Receipt, error) {
		receipt, err := c.connection.Submit(ctx, submission)
		if problem.Has(err, problem.ConnectionLost) {
			lostAnAnswer = true
		}
		return receipt, err
	})
	if err == nil || hasEndedRun(err) {
		return receipt, err
	}

	if lostAnAnswer || ctx.Err() != nil || errors.Is(err, backend.ErrUnknownOutcome) {
		id := job.plan.ID
		return run.Receipt{}, problem.Errorf(problem.SubmitUnconfirmed,
			"run %s may or may not have been queued: %s", id, problem.First(err).Message).
			WithFix("`sortie status %s` tells which; do not submit it again before you know", id)
	}
	return run.Receipt{}, err
}

// hasEndedRun reports whether a submit's error means that the target has recorded the run as ended.
func hasEndedRun(err error) bool {
	return problem.Has(err, problem.MachineLeft) || problem.Has(err, problem.SubmitInterrupted)
}

// mayHaveLeftRun reports whether a submit that failed may have left a run on the target.
func mayHaveLeftRun(err error) bool {
	return hasEndedRun(err) || problem.Has(err, problem.SubmitUnconfirmed)
}
