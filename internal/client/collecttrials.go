package client

import (
	"context"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/store/mirror"
)

// collectTrials is Collect for a sweep. Each trial goes into trials/<n>.
func (r *Run) collectTrials(ctx context.Context, sweep run.View, wanted Wanted) (Collected, error) {
	numbers, err := pickTrials(sweep, wanted.Trials)
	if err != nil {
		return Collected{}, err
	}
	var trials []*Run
	for _, number := range numbers {
		trials = append(trials, r.Trial(number))
	}
	views, err := r.client.Watch(ctx, trials, Watcher{})
	if err != nil {
		return Collected{}, err
	}

	folder, err := openCollectDir(wanted.Dir, sweep)
	if err != nil {
		return Collected{}, err
	}
	defer folder.Close()
	if err := folder.claim(sweep, mirror.Listing{}); err != nil {
		return Collected{}, err
	}

	total := Collected{ID: sweep.ID, Dir: folder.Name(), Trials: numbers}
	total.isComplete = sweep.State.Final() && len(numbers) == len(sweep.Trials)
	for i, trial := range trials {
		share := Wanted{Selection: wanted.inTrial(numbers[i])}
		subfolder := share.trial
		share.Dir = filepath.Join(folder.Name(), filepath.FromSlash(subfolder))
		if wanted.Limit > 0 {
			share.Limit = max(1, wanted.Limit-total.Bytes) // A limit of 0 would be none.
		}
		done, err := trial.collectFiles(ctx, views[trial.ID()], share)
		total.add(done, subfolder)
		if err != nil {
			return total, err
		}
	}
	return total, nil
}

// add counts what has been collected of a trial, into a subfolder, towards its sweep.
func (c *Collected) add(trial Collected, subfolder string) {
	c.Files += trial.Files
	c.Bytes += trial.Bytes
	c.LeftFiles += trial.LeftFiles
	c.LeftBytes += trial.LeftBytes
	c.matched += trial.matched
	c.isComplete = c.isComplete && trial.isComplete
	for _, folder := range trial.Outside {
		c.Outside = append(c.Outside, path.Join(subfolder, folder))
	}
}

// PickTrials returns those of a sweep's trials that which means: best, all, or numbers with commas between them.
func (r *Run) PickTrials(ctx context.Context, which string) (run.View, []int, error) {
	view, err := r.Status(ctx)
	if err != nil {
		return view, nil, err
	}
	if err := (Wanted{Trials: which}).check(view); err != nil {
		return view, nil, err
	}
	numbers, err := pickTrials(view, which)
	return view, numbers, err
}

// pickTrials returns the numbers of the trials that Wanted.Trials means. By default it is the best, with all its seeds, or else all.
func pickTrials(sweep run.View, which string) ([]int, error) {
	var bestFirst []int
	for _, trial := range sweep.Trials {
		bestFirst = append(bestFirst, trial.Trial)
	}
	if bestFirst == nil {
		return nil, problem.Errorf(problem.NoSuchTrial, "the sweep %s has started no trial", sweep.ID).
			WithFix("`sortie status %s` says why", sweep.ID)
	}

	hasBest := sweep.Best() != 0
	switch {
	case which == "best" && !hasBest:
		return nil, problem.Errorf(problem.NoSuchTrial,
			"no trial of %s has ended well with a value, so none is the best", sweep.ID).
			WithFix("pass --trials all, or some numbers")
	case which == "all" || which == "" && !hasBest:
		return slices.Sorted(slices.Values(bestFirst)), nil
	case which == "best" || which == "":
		return sweep.BestTrials(), nil
	}

	var picked []int
	for word := range strings.SplitSeq(which, ",") {
		number, _ := strconv.Atoi(strings.TrimSpace(word)) // No trial has the number 0.
		if !slices.Contains(bestFirst, number) {
			return nil, problem.Errorf(problem.NoSuchTrial, "the sweep %s has no trial %q", sweep.ID, word).
				WithFix("write best, all, or numbers up to %s", text.Count(len(bestFirst), "trial"))
		}
		picked = append(picked, number)
	}
	slices.Sort(picked)
	return slices.Compact(picked), nil
}
