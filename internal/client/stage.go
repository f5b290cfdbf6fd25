package client

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/lib/units"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/project/files"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/store/input"
	"github.com/sortie/sortie/internal/store/mirror"
	"github.com/sortie/sortie/internal/store/snapshot"
	"github.com/sortie/sortie/internal/target"
)

// A staged job has its code, inputs, images and runner on the target, and a plan that says where they are.
type staged struct {
	plan *plan.Plan
	// packs are those of the snapshot that go with the submit itself, to spare a round trip.
	packs map[string][]byte
	// trees are those that were sent for it.
	trees []string
	// inherited lists the files that a rerun starts with, where they lie in the target's store.
	inherited mirror.Listing
}

// A stager sends the target what a checked job needs. It remembers what has arrived, so that it can go on
// after a broken connection.
type stager struct {
	checked    *Checked
	connection target.Target
	reporter   Reporter
	cacheDir   string

	// storedPacks has the sizes of the packs that the target is known to hold.
	storedPacks map[string]int64
	// draft, if set, is a snapshot that was made during the checks, and takes the place of an upload.
	draft      *snapshot.Draft
	sentInputs map[text.Raw]plan.Data
	sentImages map[plan.Image]plan.Image
	sentTrees  []string

	background sync.WaitGroup
}

func newStager(c *Checked) *stager {
	s := &stager{
		checked:     c,
		connection:  c.connection,
		reporter:    c.client.reporter,
		cacheDir:    c.client.Home.Cache,
		storedPacks: c.Report.Packs,
		sentInputs:  map[text.Raw]plan.Data{},
		sentImages:  map[plan.Image]plan.Image{},
	}

	if c.awaitPacks != nil && c.draft != nil && c.draft() != nil {
		s.trustDraft(c.draft())
		return s
	}
	// A draft takes on trust that the target still has what it was last sent. The check has shown whether it does.
	if c.draft != nil && c.draft().Holds(c.Report.Packs) {
		s.draft = c.draft()
		s.announceSnapshot(s.draft.Uploaded)
		s.background.Go(func() { c.draft().Remember(c.Report.Packs) })
	}
	return s
}

// close waits until what the draft has learnt is on this machine's disk.
func (s *stager) close() { s.background.Wait() }

// startOver forgets what has been sent, since the target may have deleted it.
func (s *stager) startOver(ctx context.Context) error {
	s.background.Wait()
	s.draft = nil
	s.sentTrees = nil
	clear(s.sentInputs)
	if s.checked.publisher() == nil { // A published image is in a registry, and not in the target's store.
		clear(s.sentImages)
	}
	return s.listPacks(ctx)
}

func (s *stager) listPacks(ctx context.Context) (err error) {
	s.storedPacks, err = snapshot.Packs(ctx, s.connection.Store())
	return err
}

// stage sends all that the job needs, and goes on if the connection breaks.
func (s *stager) stage(ctx context.Context) (staged, error) {
	isRepeat := false
	job, err := retryFor(ctx, s.reporter, func() (staged, error) {
		// What arrived before a break need not be sent twice. And a guest's check has brought no list.
		if isRepeat || s.checked.awaitPacks != nil && s.draft == nil {
			if err := s.listPacks(ctx); err != nil {
				return staged{}, err
			}
		}
		isRepeat = true
		return s.stageOnce(ctx)
	})
	return job, errors.Join(err, ctx.Err())
}

func (s *stager) stageOnce(ctx context.Context) (staged, error) {
	job, err := s.sendCode(ctx)
	if err != nil {
		return staged{}, err
	}
	for i := range job.plan.Roles {
		if err := s.sendInputs(ctx, &job.plan.Roles[i]); err != nil {
			return staged{}, err
		}
		if err := s.sendRoleImage(ctx, job.plan, i); err != nil {
			return staged{}, err
		}
	}
	if err := s.linkOtherTargets(ctx, job.plan); err != nil {
		return staged{}, err
	}
	if err := s.sendRunner(ctx, job.plan); err != nil {
		return staged{}, err
	}
	job.trees = s.sentTrees
	job.plan.Created = time.Now()
	return job, nil
}

// sendCode begins a staged job, with its own copy of the plan.
func (s *stager) sendCode(ctx context.Context) (job staged, err error) {
	job.plan = clonePlan(s.checked.Plan)
	switch {
	case s.checked.earlier != nil:
		job.inherited, err = s.copyFromEarlierRun(ctx)
	case s.draft != nil:
		job.plan.Snapshot = s.draft.Snapshot
		job.packs = s.draft.Packs
	default:
		job.plan.Snapshot, err = s.uploadProject(ctx)
	}
	return job, err
}

func (s *stager) uploadProject(ctx context.Context) (plan.Snapshot, error) {
	progress := s.reporter.Progress("sending", s.checked.tree.Bytes)
	upload := uploadOf(s.checked.tree, s.checked.target)
	upload.Store = s.connection.Store()
	upload.Stored = s.storedPacks
	upload.Progress = progress.Add

	uploaded, err := upload.Run(ctx)
	closeErr := progress.Close()
	if err := errors.Join(err, closeErr); err != nil {
		return plan.Snapshot{}, err
	}
	s.announceSnapshot(uploaded)
	return uploaded.Snapshot, nil
}

func (s *stager) announceSnapshot(uploaded snapshot.Uploaded) {
	if uploaded.PrivateKeys != nil {
		s.reporter.Warn(files.SecretsLeftOut(uploaded.PrivateKeys))
	}
	code := uploaded.Snapshot
	s.reporter.Say("snapshot of %s, %s; sent %s",
		text.Count(code.Files, "file"), units.Size(code.Bytes), units.Size(uploaded.Sent))
}

// copyFromEarlierRun brings an earlier run's code, and the files that are inherited, to the new run's store.
// It returns where those files then lie.
func (s *stager) copyFromEarlierRun(ctx context.Context) (mirror.Listing, error) {
	p := s.checked.Plan
	earlier := s.checked.earlier
	inherited := s.checked.inherited
	source, err := earlier.connect()
	if err != nil {
		return mirror.Listing{}, err
	}
	if source == s.connection {
		return inherited, nil
	}

	s.reporter.Say("copying the code of run %s from %s", earlier.ID(), earlier.Entry.Where.Name)
	if err := snapshot.Copy(ctx, s.connection.Store(), s.storedPacks, source.Store(), p.Snapshot); err != nil {
		return mirror.Listing{}, err
	}
	for _, tree := range p.Trees() {
		if err := input.Copy(ctx, s.connection.Cache(), source.Cache(), tree); err != nil {
			return mirror.Listing{}, err
		}
		s.sentTrees = append(s.sentTrees, tree)
	}

	if p.Inherits {
		count, size := inherited.Totals()
		s.reporter.Say("copying its %s, %s", text.Count(count, "file"), units.Size(size))
	}
	return mirror.Copy(ctx, s.connection.Store(), run.Folder(p.ID).Staged(), source.Store(), inherited)
}
