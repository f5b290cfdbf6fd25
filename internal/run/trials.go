package run

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run/metrics"
	"github.com/sortie/sortie/internal/store"
)

// StoppedEarly is the state of a trial that the median rule has ended. No run has it.
const StoppedEarly State = "stopped"

// A Trial is where one of a sweep's trials stands. The worker that claims it is its only writer.
type Trial struct {
	Number int `json:"trial"`
	Worker int `json:"worker"`
	// Values has one for each of the sweep's parameters.
	Values  []string  `json:"values"`
	State   State     `json:"state"`
	Started time.Time `json:"started"`
	Message string    `json:"message,omitempty"`
	// Value is the metric's last, and Curve an even sample of it.
	Value *float64       `json:"value"`
	Curve metrics.Series `json:"curve,omitzero"`
	// Logged names the metrics of a trial that lacks the sweep's.
	Logged []string `json:"logged,omitempty"`
}

// HasResult reports whether the trial's value is one to rank it by.
func (t Trial) HasResult() bool {
	return t.Value != nil && (t.State == Succeeded || t.State == StoppedEarly)
}

// Loss turns a value of a sweep's metric into one for which lower is better.
func Loss(s *plan.Sweep, value float64) float64 {
	if s.Maximize {
		return -value
	}
	return value
}

// readTrials reads those that are new or were running. Numbers are claimed in order, so there are no gaps.
func (r *Record) readTrials(ctx context.Context, s store.Store) error {
	entries, err := store.Entries(ctx, s, r.Folder().Trials())
	if err != nil {
		return err
	}
	trials := slices.Clone(r.Trials)
	for _, e := range entries {
		name, isRecord := strings.CutSuffix(e.Name, ".json")
		for n, _ := strconv.Atoi(name); isRecord && len(trials) < min(n, r.Plan.Sweep.Trials); {
			trials = append(trials, Trial{Number: len(trials) + 1, State: Running, Worker: -1})
		}
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(32)
	for i := range trials {
		if trials[i].State == Running {
			group.Go(func() error {
				var read *Trial
				err := readOnce(ctx, s, r.Folder().Trial(i+1), &read)
				if read != nil && len(read.Values) == len(r.Plan.Sweep.Params) && len(read.Curve.Steps) == len(read.Curve.Values) {
					trials[i] = *read
				}
				return err
			})
		}
	}
	if err := group.Wait(); err != nil {
		return err
	}
	r.Trials = trials
	return nil
}

// Ranked returns the trials, best first. Those that were running when the sweep ended were lost with their workers.
func (r *Record) Ranked(sweepState State) []Trial {
	trials := slices.DeleteFunc(slices.Clone(r.Trials), func(t Trial) bool { return t.Values == nil })
	for i, t := range trials {
		if t.State == Running && sweepState.Final() {
			trials[i].State = map[bool]State{true: Cancelled, false: Lost}[sweepState == Cancelled]
		}
	}
	rank := func(t Trial) (class int, loss float64) {
		switch {
		case t.Value == nil:
			return 2, math.Inf(1)
		case t.HasResult():
			return 0, Loss(r.Plan.Sweep, *t.Value)
		}
		return 1, Loss(r.Plan.Sweep, *t.Value)
	}
	slices.SortStableFunc(trials, func(a, b Trial) int {
		classA, lossA := rank(a)
		classB, lossB := rank(b)
		return cmp.Or(classA-classB, cmp.Compare(lossA, lossB))
	})
	return trials
}

// metricIsMissing says so if a trial has succeeded, and none has logged the sweep's metric.
func (r *Record) metricIsMissing() string {
	at := slices.IndexFunc(r.Trials, func(t Trial) bool { return t.State == Succeeded })
	if at < 0 || r.Plan.Sweep.Metric == "" || slices.ContainsFunc(r.Trials, func(t Trial) bool { return t.Curve.Name != "" && t.State != Failed }) {
		return ""
	}
	if t := r.Trials[at]; t.Logged != nil {
		return fmt.Sprintf("trial %d logged no %s, only %s; set sweep.metric to one of those", t.Number, r.Plan.Sweep.Metric, text.Some(t.Logged, 20))
	}
	return fmt.Sprintf("trial %d logged no %s, nor any other metric; write TensorBoard files, or JSON lines to $SORTIE_METRICS", r.Trials[at].Number, r.Plan.Sweep.Metric)
}

// WantsTrials reports whether a sweep has more to start. A search with nothing to go by has not.
func (r *Record) WantsTrials() bool {
	s := r.Plan.Sweep
	return r.Result == nil && !r.Cancelled && len(r.Trials) < s.Trials && (s.Method != plan.Bayes || r.metricIsMissing() == "")
}

// IsBusy reports whether a trial is running: one of a worker's, or with -1 of any.
func (r *Record) IsBusy(worker int) bool {
	return slices.ContainsFunc(r.Trials, func(t Trial) bool { return t.State == Running && (worker < 0 || t.Worker == worker) })
}

// SweepOutcome says how a sweep has ended, if no more is to happen. A search succeeds if any trial gives a result.
// In a grid every point was asked for, so there no trial may fail either.
func (r *Record) SweepOutcome() Outcome {
	if r.Cancelled {
		return Imposed(ReasonCancelled, "cancelled; %s", r.tally(Cancelled))
	}
	o := Outcome{Reason: ReasonExited, Message: r.tally(Failed)}
	if missing := r.metricIsMissing(); missing != "" {
		o.Message = missing
	}
	if !slices.ContainsFunc(r.Trials, func(t Trial) bool { return t.HasResult() || r.Plan.Sweep.Metric == "" && t.State == Succeeded }) {
		o.ExitCode = 1
	}
	hasFailed := func(t Trial) bool { return t.State != Succeeded && t.State != StoppedEarly && t.State != Cancelled }
	if r.Plan.Sweep.Method == plan.Grid && slices.ContainsFunc(r.Trials, hasFailed) {
		o.ExitCode = 1
	}
	return o
}

// tally gives, for example, "40 of 40 trials: 38 succeeded, 2 failed; best is trial 7, with loss 0.12".
func (r *Record) tally(sweepState State) string {
	ranked, counts := r.Ranked(sweepState), map[State]int{}
	for _, t := range ranked {
		counts[t.State]++
	}
	var parts []string
	for _, state := range []State{Running, Succeeded, StoppedEarly, Failed, Cancelled, Lost} {
		if counts[state] > 0 {
			parts = append(parts, fmt.Sprint(counts[state], " ", state))
		}
	}
	tally := strings.TrimSuffix(fmt.Sprintf("%d of %s: %s", len(ranked), text.Count(r.Plan.Sweep.Trials, "trial"), strings.Join(parts, ", ")), ": ")
	if len(ranked) > 0 && ranked[0].HasResult() {
		tally += fmt.Sprintf("; best is trial %d, with %s %.6g", ranked[0].Number, r.Plan.Sweep.Metric, *ranked[0].Value)
	}
	return tally
}

// foldSweep is the rest of Fold for a sweep that has started a trial. One trial's verdict is not the sweep's.
func foldSweep(r *Record, v View, status Status, now time.Time) (View, *Result) {
	v.Started = &r.Trials[0].Started
	result, unrecorded := r.Result, (*Result)(nil)
	if result == nil && (status.Phase >= PhaseEnded || !r.WantsTrials() && !r.IsBusy(-1)) {
		ended := *r
		ended.Cancelled = r.Cancelled || status.Reason == ReasonCancelled && (r.WantsTrials() || r.IsBusy(-1))
		result = &Result{ended.SweepOutcome(), now}
		if unrecorded = result; ended.WantsTrials() {
			result.Outcome = Imposed(status.Reason, "%s; the rest never started: %s", result.Message, cmp.Or(status.Detail, "its job is gone"))
		}
	}
	if v.State, v.Message = Running, r.tally(Running); result != nil {
		v.Conclude(*result)
	} else if missing := r.metricIsMissing(); missing != "" {
		v.Warnings = append(v.Warnings, missing)
	}
	v.Timeline, v.Roles, v.Trials = timeline(r, v.Summary), roles(r, v.State), r.trialViews(v.State)
	v.Timeline[len(v.Timeline)-1].Ended = v.Started
	v.Timeline = append(v.Timeline, Step{Attempt: 1, Name: "trials", Started: *v.Started, Ended: v.Ended})
	return v, unrecorded
}
