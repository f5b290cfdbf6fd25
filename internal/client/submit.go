package client

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/sortie/sortie/internal/backend"
	"github.com/sortie/sortie/internal/client/index"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/lib/units"
	"github.com/sortie/sortie/internal/project/files"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/store/snapshot"
	"github.com/sortie/sortie/internal/target"
)

// Submit sends a checked job's code and queues it.
func (c *Client) Submit(ctx context.Context, checked *Checked) (index.Entry, error) {
	if cloud, ok := checked.target.(*target.Site); ok {
		if err := cloud.EnsureStore(ctx); err != nil {
			return index.Entry{}, err
		}
	}
	entry, err := c.stageAndSubmit(ctx, checked)
	if problem.Has(err, problem.SnapshotMissing) && checked.tree != nil { // a gc or a purge came between the check and the submit
		if checked.Report.Packs, err = snapshot.Packs(ctx, checked.target.Store()); err == nil {
			return c.stageAndSubmit(ctx, checked)
		}
	}
	return entry, err
}

func (c *Client) stageAndSubmit(ctx context.Context, checked *Checked) (index.Entry, error) {
	p := checked.Plan
	submission := target.Submission{Plan: p, Request: checked.Report.Request, Secrets: checked.secrets}
	stage := func() error { return c.upload(ctx, checked) }
	if draft := checked.holdingDraft(); draft != nil {
		var remembering sync.WaitGroup
		stored := checked.Report.Packs
		remembering.Go(func() { draft.Remember(stored) })
		defer remembering.Wait()
		c.adopt(checked, draft.Uploaded)
		submission.Packs, stage = draft.Packs, func() error { return nil }
	} else if checked.earlier != nil {
		stage = func() (err error) {
			submission.Inherit, err = c.carryOver(ctx, checked)
			return err
		}
	}
	again := false
	err := c.persist(ctx, func() (err error) {
		if again { // what arrived before the break need not be sent twice
			if checked.Report.Packs, err = snapshot.Packs(ctx, checked.target.Store()); err != nil {
				return err
			}
		}
		again = true
		if err := stage(); err != nil {
			return err
		}
		return c.sendNeeds(ctx, checked)
	})
	if err = errors.Join(err, ctx.Err()); err != nil {
		return index.Entry{}, err
	}

	// The run is listed before it is queued, so that whatever happens next `ls` shows it.
	p.Created = time.Now()
	entry := index.Entry{Run: run.Summarize(p), Where: checked.config}
	if checked.tree != nil {
		entry.Workdir = text.Raw(checked.tree.Dir)
	} else {
		entry.Workdir = checked.earlier.Workdir
	}
	entry.From = text.Raw(Here().Dir)
	c.remember(entry)

	inDoubt := false
	receipt, err := fetch(ctx, c, func() (run.Receipt, error) {
		receipt, err := checked.target.Submit(ctx, submission)
		inDoubt = inDoubt || problem.Has(err, problem.ConnectionLost)
		return receipt, err
	})
	switch {
	case err == nil:
	case problem.Has(err, problem.MachineLeft), problem.Has(err, problem.SubmitInterrupted):
		return entry, err
	case inDoubt || ctx.Err() != nil || errors.Is(err, backend.ErrUnknownOutcome):
		return entry, problem.Errorf(problem.SubmitUnconfirmed, "run %s may or may not have been queued: %s", p.ID, problem.First(err).Message).
			WithFix("`sortie status %s` tells which; do not submit it again before you know", p.ID)
	default:
		return index.Entry{}, errors.Join(err, c.Index.Remove(p.ID))
	}
	for _, notice := range receipt.Notices {
		c.report.Warn(problem.Warnf(problem.SchedulerNotice, "sbatch: %s", notice))
	}
	if entry.Run.SetNative(receipt.Native); receipt.Native != "" {
		entry.Run.State = run.Queued
	}
	c.markHinted(checked)
	c.remember(entry)
	return entry, nil
}

// holdingDraft returns the draft, the first time, if the target's report bears it out.
func (checked *Checked) holdingDraft() *snapshot.Draft {
	wait := checked.draft
	if checked.draft = nil; wait == nil || !wait().Holds(checked.Report.Packs) {
		return nil
	}
	return wait()
}

func (c *Client) uploadOf(checked *Checked) snapshot.Upload {
	return snapshot.Upload{Dir: checked.tree.Dir, Files: checked.tree.Files, StoreID: place(checked.config), CacheDir: c.Home.Cache}
}

func (c *Client) upload(ctx context.Context, checked *Checked) error {
	progress := c.report.Progress("sending", checked.tree.Bytes)
	upload := c.uploadOf(checked)
	upload.Store, upload.Stored, upload.Progress = checked.target.Store(), checked.Report.Packs, progress.Add
	uploaded, err := upload.Run(ctx)
	if err = errors.Join(err, progress.Close()); err == nil {
		c.adopt(checked, uploaded)
	}
	return err
}

// adopt makes a snapshot the plan's.
func (c *Client) adopt(checked *Checked, uploaded snapshot.Uploaded) {
	if uploaded.PrivateKeys != nil {
		c.report.Warn(files.SecretsLeftOut(uploaded.PrivateKeys))
	}
	s := uploaded.Snapshot
	checked.Plan.Snapshot = s
	c.report.Say("snapshot of %s, %s; sent %s", text.Count(s.Files, "file"), units.Size(s.Bytes), units.Size(uploaded.Sent))
}
