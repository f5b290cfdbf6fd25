package run

import (
	"cmp"
	"context"
	"fmt"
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
	// Value is the metric's last value, and Curve an even sample of all of them.
	Value *float64       `json:"value"`
	Curve metrics.Series `json:"curve,omitzero"`
	// Logged names the metrics of a trial that lacks the sweep's.
	Logged []string `json:"logged,omitempty"`
	// BadArguments is set if it is one of the first ProbeTrials, and its program refused its command line.
	BadArguments bool `json:"bad_arguments,omitempty"`
}

// ProbeTrials is how many of a sweep's first trials must die of their arguments for it to start no more.
const ProbeTrials = 3

// UnreadTrial stands for a trial that some worker has claimed, and whose record cannot be read yet.
func UnreadTrial(number int) Trial { return Trial{Number: number, State: Running, Worker: -1} }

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
		if !isRecord {
			continue
		}
		number, _ := strconv.Atoi(name)
		for len(trials) < min(number, r.Plan.Sweep.Trials) {
			trials = append(trials, UnreadTrial(len(trials)+1))
		}
	}

	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(32)
	for i := range trials {
		if trials[i].State == Running {
			group.Go(func() error { return r.readTrial(ctx, s, i+1, &trials[i]) })
		}
	}
	if err := group.Wait(); err != nil {
		return err
	}
	r.Trials = trials
	return nil
}

// readTrial leaves into as it is if the trial's record is not there yet, or does not fit the sweep.
func (r *Record) readTrial(ctx context.Context, s store.Store, number int, into *Trial) error {
	var t *Trial
	if err := readOnce(ctx, s, r.Folder().Trial(number), &t); err != nil {
		return err
	}
	if t != nil && len(t.Values) == len(r.Plan.Sweep.Params) && len(t.Curve.Steps) == len(t.Curve.Values) {
		*into = *t
	}
	return nil
}

// Ranked returns the trials, best first. In a sweep over seeds they come setting by setting, since a lucky seed is no better setting.
// Those that were running when the sweep ended have ended with their workers.
func (r *Record) Ranked(sweepState State) []Trial {
	trials := slices.DeleteFunc(slices.Clone(r.Trials), func(t Trial) bool { return t.Values == nil })
	for i, t := range trials {
		switch {
		case t.State == Running && sweepState == Cancelled:
			trials[i].State = Cancelled
		case t.State == Running && sweepState.Final():
			trials[i].State = Lost
		}
	}
	slices.SortStableFunc(trials, func(a, b Trial) int {
		classA, lossA := r.rank(a)
		classB, lossB := r.rank(b)
		return cmp.Or(cmp.Compare(classA, classB), cmp.Compare(lossA, lossB))
	})

	placeOf := map[int]int{}
	for place, setting := range settingsOf(r.Plan.Sweep, r.viewsOf(trials)) {
		for _, number := range setting.Trials {
			placeOf[number] = place
		}
	}
	slices.SortStableFunc(trials, func(a, b Trial) int { return placeOf[a.Number] - placeOf[b.Number] })
	return trials
}

// rank puts results first, then the values of trials that have none, and then trials with no value.
func (r *Record) rank(t Trial) (class int, loss float64) {
	switch {
	case t.HasResult():
		return 0, Loss(r.Plan.Sweep, *t.Value)
	case t.Value != nil:
		return 1, Loss(r.Plan.Sweep, *t.Value)
	}
	return 2, 0
}

// missingMetric returns a warning if a trial has succeeded and none has logged the sweep's metric, and otherwise "".
func (r *Record) missingMetric() string {
	metric := r.Plan.Sweep.Metric
	hasLogged := func(t Trial) bool { return t.Curve.Name != "" && t.State != Failed }
	at := slices.IndexFunc(r.Trials, func(t Trial) bool { return t.State == Succeeded })
	if at < 0 || metric == "" || slices.ContainsFunc(r.Trials, hasLogged) {
		return ""
	}

	t := r.Trials[at]
	missing := fmt.Sprintf("trial %d logged no %s", t.Number, metric)
	if t.Logged != nil {
		return missing + ", only " + text.Some(t.Logged, 20) + "; set sweep.metric to one of those"
	}
	return missing + ", nor any other metric; write TensorBoard files, or JSON lines to $SORTIE_METRICS, or set metrics.patterns"
}

// hasBadArguments reports whether all of the sweep's first trials have died of their arguments.
func (r *Record) hasBadArguments() bool {
	tookThem := func(t Trial) bool { return !t.BadArguments }
	return len(r.Trials) >= ProbeTrials && !slices.ContainsFunc(r.Trials[:ProbeTrials], tookThem)
}

// WantsTrials reports whether a sweep has more to start.
// It has not if its program refuses the values, or if it is a search with nothing to go by.
func (r *Record) WantsTrials() bool {
	if r.Result != nil || r.Cancelled || len(r.Trials) >= r.Plan.Sweep.Trials || r.hasBadArguments() {
		return false
	}
	return r.Plan.Sweep.Method != plan.Bayes || r.missingMetric() == ""
}

// HasRunningTrial reports whether any worker is running a trial.
func (r *Record) HasRunningTrial() bool {
	return slices.ContainsFunc(r.Trials, func(t Trial) bool { return t.State == Running })
}

// IsBusy reports whether a worker is running a trial.
func (r *Record) IsBusy(worker int) bool {
	return slices.ContainsFunc(r.Trials, func(t Trial) bool { return t.State == Running && t.Worker == worker })
}

// HasWorkLeft reports whether a sweep has trials to start or to finish.
func (r *Record) HasWorkLeft() bool { return r.WantsTrials() || r.HasRunningTrial() }

// SweepOutcome says how a sweep has ended, if no more is to happen. A search succeeds if any trial gives a result.
// In a grid every point was asked for, so there no trial may fail either.
func (r *Record) SweepOutcome() Outcome {
	if r.Cancelled {
		return Imposed(ReasonCancelled, "cancelled; %s", r.tally(Cancelled))
	}
	sweep := r.Plan.Sweep
	hasResult := slices.ContainsFunc(r.Trials, func(t Trial) bool {
		return t.HasResult() || sweep.Metric == "" && t.State == Succeeded
	})
	hasFailure := slices.ContainsFunc(r.Trials, func(t Trial) bool {
		return t.State != Succeeded && t.State != StoppedEarly && t.State != Cancelled
	})

	o := Outcome{Reason: ReasonExited, Message: cmp.Or(r.missingMetric(), r.tally(Failed))}
	if !hasResult || sweep.Method == plan.Grid && hasFailure {
		o.ExitCode = 1
	}
	if r.hasBadArguments() && len(r.Trials) < sweep.Trials {
		o = o.With(fmt.Sprintf("the first %d died of their arguments, so no more were started", ProbeTrials))
		o.ExitCode = 1
	}
	return o
}

// tally gives, for example, "40 of 40 trials: 38 succeeded, 2 failed; best is trial 7, with loss 0.12".
func (r *Record) tally(sweepState State) string {
	ranked := r.Ranked(sweepState)
	counts := map[State]int{}
	for _, t := range ranked {
		counts[t.State]++
	}
	var parts []string
	for _, state := range []State{Running, Succeeded, StoppedEarly, Failed, Cancelled, Lost} {
		if counts[state] > 0 {
			parts = append(parts, fmt.Sprintf("%d %s", counts[state], state))
		}
	}

	tally := fmt.Sprintf("%d of %s", len(ranked), text.Count(r.Plan.Sweep.Trials, "trial"))
	if parts != nil {
		tally += ": " + strings.Join(parts, ", ")
	}
	if len(ranked) > 0 && ranked[0].HasResult() {
		tally += "; " + r.describeBest(ranked)
	}
	return tally
}

// describeBest names the best trial, or gives for example "best is lr=0.1, with loss 0.12 ± 0.01 over 5 seeds".
func (r *Record) describeBest(ranked []Trial) string {
	sweep := r.Plan.Sweep
	settings := settingsOf(sweep, r.viewsOf(ranked))
	if settings == nil || len(settings[0].Trials) == 1 {
		return fmt.Sprintf("best is trial %d, with %s %.6g", ranked[0].Number, sweep.Metric, *ranked[0].Value)
	}

	best := settings[0]
	result := fmt.Sprintf("%s %.6g", sweep.Metric, *best.Mean)
	if best.Std != nil {
		result += fmt.Sprintf(" ± %.2g", *best.Std)
	}
	result += " over "
	if best.Count < len(best.Trials) {
		result += fmt.Sprintf("%d of ", best.Count)
	}
	result += text.Count(len(best.Trials), "seed")
	if len(settings) == 1 {
		return result
	}
	return fmt.Sprintf("best is %s, with %s", DescribeParams(sweep, best.Params), result)
}
