package client

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/target"
)

// Measure returns the folders of the runs that their targets still have, with one call to each target.
// patience, unless it is 0, bounds the counting of each. With an error it still returns those that it could reach.
func (c *Client) Measure(ctx context.Context, runs []*Run, patience time.Duration) (map[string]target.Folder, error) {
	byPlace := map[string][]*Run{}
	for _, r := range runs {
		place := r.target().placeKey()
		byPlace[place] = append(byPlace[place], r)
	}

	var mu sync.Mutex
	var errs []error
	folders := map[string]target.Folder{}
	var all sync.WaitGroup
	for _, together := range byPlace {
		all.Go(func() {
			found, err := measureTogether(ctx, together, patience)
			mu.Lock()
			defer mu.Unlock()
			maps.Copy(folders, found)
			errs = append(errs, err)
		})
	}
	all.Wait()
	return folders, errors.Join(errs...)
}

// measureTogether is Measure for runs of one target.
func measureTogether(ctx context.Context, runs []*Run, patience time.Duration) (map[string]target.Folder, error) {
	connection, err := runs[0].connect()
	if err != nil {
		return nil, err
	}
	request := target.MeasureRequest{Patience: patience}
	for _, r := range runs {
		request.Runs = append(request.Runs, r.ID())
	}
	return retryFor(ctx, runs[0].client.reporter, func() (map[string]target.Folder, error) {
		return connection.Measure(ctx, request)
	})
}

// Usage says what takes the room on the target, and what GC would free.
func (t Target) Usage(ctx context.Context, olderThan time.Duration) (target.Usage, error) {
	connection, err := t.connect()
	if err != nil {
		return target.Usage{}, err
	}
	return retryFor(ctx, t.client.reporter, func() (target.Usage, error) { return connection.Usage(ctx, olderThan) })
}

// Extras say what a listing is to have that the index lacks.
type Extras struct {
	Command, Size bool
	// Metrics names those whose last values are wanted.
	Metrics []string
}

// Details are a run's extras, as far as they were asked for and could be had. Their JSON is a public format.
type Details struct {
	Command string `json:"command,omitempty"`
	Bytes   *int64 `json:"bytes,omitempty"`
	// Metrics has nil for one whose last value is not a number. Those of a sweep are its best trial's, or the means of its best setting.
	Metrics map[string]*float64 `json:"metrics,omitempty"`
}

// Detail asks the targets of some runs for their extras, in the same order. It warns of what cannot be reached.
func (c *Client) Detail(ctx context.Context, runs []*Run, extras Extras) ([]Details, error) {
	details := make([]Details, len(runs))
	if !extras.Command && !extras.Size && extras.Metrics == nil {
		return details, nil
	}
	const consequence = "; some of the columns that you asked for are left empty"
	views, err := c.Watch(ctx, runs, Watcher{})
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	warnAllWith(c.reporter, err, consequence)

	var folders map[string]target.Folder
	var calls errgroup.Group
	calls.SetLimit(parallelRuns)
	if extras.Size {
		reached := slices.DeleteFunc(slices.Clone(runs), func(r *Run) bool { return views[r.ID()].ID == "" })
		calls.Go(func() (err error) {
			folders, err = c.Measure(ctx, reached, 0)
			return err
		})
	}
	for i, r := range runs {
		view, isReached := views[r.ID()]
		if extras.Command {
			details[i].Command = view.Command
		}
		if isReached && extras.Metrics != nil {
			calls.Go(func() (err error) {
				details[i].Metrics, err = r.lastValues(ctx, view, extras.Metrics)
				return err
			})
		}
	}
	err = calls.Wait()
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	warnAllWith(c.reporter, err, consequence)

	for i, r := range runs {
		if folder, isMeasured := folders[r.ID()]; isMeasured {
			details[i].Bytes = &folder.Bytes
		}
	}
	return details, nil
}

// lastValues returns those of the named metrics that the run has.
func (r *Run) lastValues(ctx context.Context, view run.View, names []string) (map[string]*float64, error) {
	connection, err := r.connect()
	if err != nil {
		return nil, err
	}
	return retryFor(ctx, r.client.reporter, func() (map[string]*float64, error) {
		return run.LastValues(ctx, connection.Store(), view, names)
	})
}
