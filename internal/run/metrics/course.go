package metrics

import (
	"context"
	"math"
	"slices"

	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/store"
)

// A Course is what one attempt has logged with steps, by the metric's name, in the order of its logging.
type Course map[string]curve

type curve struct {
	steps  []int64
	values []float64
	// mayBeCopied is set for a table or the like, which a script that has resumed may write anew from its first row.
	mayBeCopied bool
}

// ReadCourse reads the folder of one attempt's journals.
func ReadCourse(ctx context.Context, s store.Store, folder string) (Course, error) {
	var r Reader
	if _, err := r.Update(ctx, s, []string{folder}); err != nil {
		return nil, err
	}
	return courseOf(tracksOf(r.journals[0])), nil
}

func courseOf(tracks []*track) Course {
	course := Course{}
	for name, s := range sourcesOf(tracks) {
		logged := s.recent()
		if len(logged.Steps) > 0 && !slices.Contains(logged.Steps, noStep) {
			isTFRuns := s.file() == "metrics.json"
			mayBeCopied := s.table != "" || isTFRuns || s.origin == fromTrainerState
			course[name] = curve{steps: logged.Steps, values: logged.Values, mayBeCopied: mayBeCopied}
		}
	}
	return course
}

// A Start is how an attempt has begun, beside an earlier one.
type Start int

// The starts.
const (
	// Unclear means that the metrics do not show.
	Unclear Start = iota
	// WentOn means that it began from the earlier one's work.
	WentOn
	// Recounted means that it logged the same steps again. It may only count them anew.
	Recounted
	// Relearned means that its loss, or the like, also went back to where it had been at those steps.
	Relearned
)

// StartAfter compares the course with that of an earlier attempt. Any sign that work was kept outweighs the others.
// With Recounted and Relearned it also returns the step at which both began.
func (c Course) StartAfter(earlier Course) (start Start, step int64) {
	step = math.MaxInt64
	otherHasGoneOn := false
	for name, now := range c {
		then, isKnown := earlier[name]
		if !isKnown || len(then.steps) < leastPoints {
			continue
		}
		switch ofMetric := now.startAfter(then); {
		case ofMetric == Unclear:
		case ofMetric == WentOn && (measuresQuality(name) || !now.repeats(then)):
			return WentOn, 0
		case ofMetric == WentOn: // Its values may be the time of day.
			otherHasGoneOn = true
		default:
			if !measuresQuality(name) { // A learning rate goes back whenever its schedule does.
				ofMetric = Recounted
			}
			start = max(start, ofMetric)
			step = min(step, slices.Min(now.steps))
		}
	}
	if otherHasGoneOn && start != Relearned {
		return WentOn, 0
	}
	return start, step
}

// leastPoints is how many values an attempt must have logged for another to be compared with it.
const leastPoints = 3

var qualityName = text.Pattern(
	`(?i)loss|reward|return|score|perplexity|accuracy|error|(^|[^a-z])(acc|err|nll|ppl|mse|mae|rmse|auc|f1)($|[^a-z])`)

// measuresQuality reports whether a metric's name is that of one which tells how much a model has learnt.
func measuresQuality(name string) bool { return qualityName().MatchString(name) }

func (c curve) startAfter(earlier curve) Start {
	isFurther := slices.Max(c.steps) > slices.Max(earlier.steps)
	if !c.repeats(earlier) {
		if isFurther || slices.Min(c.steps) > slices.Min(earlier.steps) {
			return WentOn
		}
		return Unclear
	}
	if c.mayBeCopied && isFurther {
		return Unclear
	}

	kept, isKnown := c.progressKept(earlier)
	switch {
	case isKnown && kept > 0.5:
		return WentOn
	case isKnown && kept < 0.25:
		return Relearned
	}
	return Recounted
}

// repeats reports whether a curve begins where an earlier one did, and goes through its first steps.
// One value at step 0, as from an evaluation before any training, is not enough.
func (c curve) repeats(earlier curve) bool {
	first := slices.Min(earlier.steps)
	middle := first + (slices.Max(earlier.steps)-first+1)/2
	isEarly := func(step int64) bool { return step > first && step <= middle }
	return slices.Min(c.steps) <= first && slices.ContainsFunc(c.steps, isEarly)
}

// progressKept says where a curve's first values lie between an earlier one's first, at 0, and its last, at 1.
// That is not known if the earlier one has moved by no more than its noise.
func (c curve) progressKept(earlier curve) (share float64, isKnown bool) {
	values := earlier.values
	window := max(1, min(len(values)/10, len(c.values)))
	first := mean(values[:window])
	last := mean(values[len(values)-window:])

	var changes []float64
	for i := len(values) / 2; i < len(values); i++ {
		changes = append(changes, math.Abs(values[i]-values[i-1]))
	}
	noise := mean(changes) / math.Sqrt(float64(window))
	if math.Abs(last-first) <= 4*noise {
		return 0, false
	}
	return (mean(c.values[:window]) - first) / (last - first), true
}

// MayHaveGained reports whether the attempt may have done work that none of the earlier ones did. It has
// reached a later step, logged a new metric, or begun a second training, as when it works through folds.
func (c Course) MayHaveGained(earlier []Course) bool {
	for name, now := range c {
		last := slices.Max(now.steps)
		hasReached := func(other Course) bool {
			then, isKnown := other[name]
			return isKnown && slices.Max(then.steps) >= last
		}
		if !slices.ContainsFunc(earlier, hasReached) || now.beginsTwice() {
			return true
		}
	}
	return false
}

// beginsTwice reports whether a curve returns to its first step from further on.
// Ranks that log side by side are never far apart.
func (c curve) beginsTwice() bool {
	first := slices.Min(c.steps)
	half := (slices.Max(c.steps) - first) / 2
	furthest := first
	for _, step := range c.steps {
		if step == first && furthest-first > half {
			return true
		}
		furthest = max(furthest, step)
	}
	return false
}
