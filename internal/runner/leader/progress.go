package leader

import (
	"context"
	"fmt"
	"time"

	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/run/metrics"
)

const (
	// progressTimeout bounds the reading of metrics, which delays a requeue.
	progressTimeout = 5 * time.Second
	// mostRepeats is how many whole attempts may repeat the first before the run is ended.
	// One may be bad luck: the first may have been too slow to reach a checkpoint.
	mostRepeats = 2
)

// A repetition is the finding that a run's later attempts have all begun again from its start.
type repetition struct {
	// text is for the user. It is empty if there is no such finding.
	text string
	// isCertain is set if the attempts have also thrown away what they learnt, and got no further.
	isCertain bool
}

// findRepetition compares the metrics of the last of all attempts with those of the first that had its whole time.
// A script that has once gone on from a checkpoint is known to load it, so a healthy run reads only two attempts.
func (a *attempt) findRepetition(all []run.Attempt) repetition {
	if a.Plan.Resume == nil || len(all) < 2 || !hadItsTime(all[len(all)-1]) {
		return repetition{}
	}
	ctx, cancel := context.WithTimeout(a.ctx, progressTimeout)
	defer cancel()

	var earlier []metrics.Course
	repeats := 0
	for i, attempt := range all {
		if !hadItsTime(attempt) && earlier == nil {
			continue
		}
		course, err := metrics.ReadCourse(ctx, a.Store, a.folder.Metrics(i+1))
		if err != nil {
			return repetition{} // What cannot be read proves nothing.
		}
		if earlier == nil {
			if len(course) > 0 {
				earlier = append(earlier, course)
			}
			continue
		}

		start, step := course.StartAfter(earlier[0])
		if start == metrics.WentOn {
			return repetition{}
		}
		if start == metrics.Relearned && hadItsTime(attempt) {
			repeats++
		}
		if i == len(all)-1 && start != metrics.Unclear {
			isCertain := start == metrics.Relearned && repeats >= mostRepeats && !course.MayHaveGained(earlier)
			return repetition{text: describeRepetition(a.number, start, step), isCertain: isCertain}
		}
		earlier = append(earlier, course)
	}
	return repetition{}
}

func describeRepetition(attempt int, start metrics.Start, step int64) string {
	began := fmt.Sprintf("attempt %d started again at step %d; ", attempt, step)
	if start == metrics.Relearned {
		return began + run.NotLoaded
	}
	return began + "unless it only counts its steps anew, " + run.NotLoaded
}

// hadItsTime reports whether an attempt ran until its time limit.
func hadItsTime(attempt run.Attempt) bool {
	outcome := attempt.Outcome()
	return outcome != nil && outcome.Reason == run.ReasonTimeLimit && outcome.Message != requeuedItself
}
