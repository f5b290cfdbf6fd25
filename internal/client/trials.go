package client

import (
	"context"
	"errors"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/sortie/sortie/internal/client/index"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/store/mirror"
)

// Wanted says what to collect, and where to.
type Wanted struct {
	// Dir, if set, takes the place of sortie-runs/<id>.
	Dir string
	// Limit, unless it is 0, is the most to collect. If there is more, the logs and the smallest files come first.
	Limit int64
	// Trials picks from a sweep: best, all, or numbers with commas between them.
	Trials string
}

// Collect copies a run's files home. It skips what is already there, and keeps what the user has edited.
func (c *Client) Collect(ctx context.Context, e index.Entry, view run.View, w Wanted) (done Collected, err error) {
	switch {
	case view.Sweep != nil:
		done, err = c.collectTrials(ctx, e, view, w)
	case w.Trials != "":
		err = problem.Errorf(problem.BadValue, "run %s is not a sweep", view.ID).WithFix("leave --trials out")
	default:
		done, err = c.collectRun(ctx, e, view, w.Dir, w.Limit)
	}
	if err == nil && done.complete && done.Files > 0 {
		c.markCollected(ctx, e)
	}
	return done, err
}

func (c *Client) collectTrials(ctx context.Context, e index.Entry, view run.View, w Wanted) (Collected, error) {
	numbers, err := pickTrials(view, w.Trials)
	if err != nil {
		return Collected{}, err
	}
	var entries []index.Entry
	for _, n := range numbers {
		entries = append(entries, e.Trial(n))
	}
	views, err := c.Watch(ctx, entries, Watcher{})
	root, openErr := openCollectDir(w.Dir, view)
	if err := errors.Join(err, openErr); err != nil {
		return Collected{}, err
	}
	defer root.Close()
	if err := root.claim(view, mirror.Listing{}); err != nil {
		return Collected{}, err
	}
	all := Collected{ID: view.ID, Dir: root.Name(), Trials: numbers}
	all.complete = view.State.Final() && len(numbers) == len(view.Trials)
	for i, trial := range entries {
		done, err := c.collectRun(ctx, trial, views[trial.Run.ID], filepath.Join(root.Name(), "trials", strconv.Itoa(numbers[i])), min(w.Limit, max(1, w.Limit-all.Bytes)))
		all.Files, all.Bytes = all.Files+done.Files, all.Bytes+done.Bytes
		all.LeftFiles, all.LeftBytes = all.LeftFiles+done.LeftFiles, all.LeftBytes+done.LeftBytes
		all.complete = all.complete && done.complete
		for _, folder := range done.Outside {
			all.Outside = append(all.Outside, path.Join("trials", strconv.Itoa(numbers[i]), folder))
		}
		if err != nil {
			return all, err
		}
	}
	return all, nil
}

func pickTrials(v run.View, which string) (numbers []int, err error) {
	for _, t := range v.Trials {
		numbers = append(numbers, t.Trial)
	}
	switch {
	case numbers == nil:
		return nil, problem.Errorf(problem.NoSuchTrial, "the sweep %s has started no trial", v.ID).WithFix("`sortie status %s` says why", v.ID)
	case which == "best" && v.Best() == 0:
		return nil, problem.Errorf(problem.NoSuchTrial, "no trial of %s has ended well with a value, so none is the best", v.ID).WithFix("pass --trials all, or some numbers")
	case which == "all" || which == "" && v.Best() == 0:
		return slices.Sorted(slices.Values(numbers)), nil
	case which == "best" || which == "":
		return numbers[:1], nil
	}
	var picked []int
	for word := range strings.SplitSeq(which, ",") {
		n, _ := strconv.Atoi(strings.TrimSpace(word))
		if !slices.Contains(numbers, n) {
			return nil, problem.Errorf(problem.NoSuchTrial, "the sweep %s has no trial %q", v.ID, word).WithFix("write best, all, or numbers up to %s", text.Count(len(numbers), "trial"))
		}
		picked = append(picked, n)
	}
	return slices.Compact(slices.Sorted(slices.Values(picked))), nil
}
