package diagnose

import (
	"slices"

	"github.com/sortie/sortie/internal/lib/text"
)

// stands reports whether f is an error that the job has not got past.
func (f Finding) stands() bool { return !f.Passed && !f.IsWarning }

// showsFailure reports whether f is enough to tell that the job failed.
func (f Finding) showsFailure() bool { return f.Rule.Kind == FollowOn || f.Rule.Cause == NativeCrash }

func (f Finding) hasTraceback() bool { return f.Traced || f.Place != nil }

// precedes reports whether f comes before later in the same log.
func (f Finding) precedes(later Finding) bool { return f.Source == later.Source && f.Line < later.Line }

// isFinalCrash reports whether f is an uncaught exception in the user's code, with no progress after it.
func (f Finding) isFinalCrash() bool {
	return f.stands() && f.Place != nil && !f.Wrapped && f.Progress == 0
}

func (f Finding) cause() string {
	switch {
	case f.Rule.namesCause():
		return f.Rule.Cause
	case f.Rule.Kind == Exception:
		return UserException
	}
	return Unknown
}

// outlived reports whether the program went on after f, and then died of later.
func (f Finding) outlived(later Finding) bool {
	if !later.stands() || !f.precedes(later) {
		return false
	}
	gap := later.Clock - f.Clock
	isCause := later.Rule.Kind != Exception
	switch {
	case f.Rule.Kind == Root:
		return f.Progress >= passedAfter && later.Place != nil
	case f.Rule.Weak && isCause && !later.Rule.Weak:
		return true
	case f.Rule.Weak && f.Wrapped && !later.Rule.Weak: // it was caught, and the handler has a bug
		return true
	case f.Place == nil && later.Place != nil && (f.Progress > 0 || f.Rule.Weak && gap >= nearby):
		return true
	case !f.Rule.Weak && f.hasTraceback() && f.Progress == 0 && later.Rule.Weak: // a worker crashed, and its parent says so
		return false
	}
	return gap >= farApart && (later.Place != nil || isCause && f.Progress >= oneStep)
}

// resultsFrom reports whether f is only what a bug just before it left undone, such as a file for the next step.
func (f Finding) resultsFrom(bug Finding) bool {
	return bug.isFinalCrash() && !bug.Rule.Weak && f.Rule.Weak && bug.precedes(f) && f.Clock-bug.Clock < nearby
}

// findings holds those of all of a job's logs, one log after another.
type findings []Finding

// first returns the first finding of one of these kinds for which ok holds.
func (all findings) first(ok func(Finding) bool, kinds ...Kind) *Finding {
	for i, f := range all {
		if slices.Contains(kinds, f.Rule.Kind) && ok(f) {
			return &all[i]
		}
	}
	return nil
}

// decide returns the finding that says best why the job failed, or nil.
func (all findings) decide(failed bool) *Finding {
	found := all.strongest()
	if found == nil || found.Rule.Kind == Symptom {
		if crash := all.deadRank(); crash != nil {
			return crash
		}
	} else if found.cause() == timeLimit {
		if crash := all.crashBefore(found); crash != nil {
			return crash
		}
	}
	if found != nil {
		return found
	}

	end := all.first(func(f Finding) bool { return f.stands() && f.Rule.namesCause() }, FollowOn)
	if end == nil {
		end = all.lastError()
	}
	if end == nil {
		end = all.first(Finding.stands, FollowOn)
	}
	if end == nil && !failed {
		return nil
	}
	if warning := all.lastWarning(end); warning != nil {
		return warning
	}
	return end
}

// strongest returns the cause or exception that nothing else overrules.
func (all findings) strongest() *Finding {
	decisive := func(f Finding) bool {
		return f.stands() && all.first(f.outlived, Root, Specific, Exception) == nil && all.first(f.resultsFrom, Exception) == nil
	}
	outermost := func(f Finding) bool { return decisive(f) && (!f.Wrapped || f.Rule.Kind == Symptom) }
	if found := all.first(decisive, Root); found != nil {
		return found
	}
	if found := all.first(decisive, Specific); found != nil {
		return found
	}
	if found := all.first(outermost, Exception, Symptom); found != nil {
		return found
	}
	return all.first(decisive, Exception)
}

// crashBefore returns the crash of a process for which the others waited until the time limit.
func (all findings) crashBefore(limit *Finding) *Finding {
	return all.first(func(f Finding) bool { return f.isFinalCrash() && f.precedes(*limit) }, Specific, Exception)
}

// ranked matches the start of a line from one of several processes.
var ranked = text.Pattern(`^(\d+: |\[[\w.-]*[:,]?\d+\])`)

// deadRank returns the crash that brought down a log's other ranks, though they went on for a while after it.
func (all findings) deadRank() *Finding {
	if all.first(Finding.stands, Symptom, FollowOn) == nil {
		return nil
	}
	crashed := func(f Finding) bool {
		return f.Passed && !f.IsWarning && f.Place != nil && f.Progress < 50*oneStep && ranked().MatchString(f.Text)
	}
	if found := all.first(crashed, Root, Specific); found != nil {
		return found
	}
	return all.first(crashed, Exception)
}

// lastError returns the last plain error of the first log that has one.
func (all findings) lastError() (last *Finding) {
	for i, f := range all {
		if f.Rule.Kind == Failure && f.stands() && (last == nil || last.Source == f.Source) {
			last = &all[i]
		}
	}
	return last
}

// lastWarning returns a cause that the job only warned of, and after which it did nothing but end. The end may be nil.
func (all findings) lastWarning(end *Finding) *Finding {
	return all.first(func(f Finding) bool {
		return f.Progress == 0 && (end == nil || f.Source == end.Source && end.Clock-f.Clock < nearby)
	}, Specific, Symptom)
}

// errorBefore returns the error that has the words for an exception with none of its own, such as R's "Execution halted".
func (all findings) errorBefore(found *Finding) *Finding {
	if found.Rule.Kind != Exception || found.Message != nil || found.Values["error"] != "" {
		return nil
	}
	return all.first(func(f Finding) bool { return f.precedes(*found) && found.Clock-f.Clock < nearby }, Failure)
}

// reasonFor returns the finding that explains another, if there is one.
func (all findings) reasonFor(found *Finding) *Finding {
	return all.first(func(f Finding) bool {
		// A hint may lie far back, unless it is to explain what could have any reason.
		isCurrent := !f.Passed || f.Rule.Kind == Hint && found.Rule.namesCause()
		switch found.cause() {
		case Unknown:
			isCurrent = isCurrent && found.Clock-f.Clock < nearby
		case UserException:
			isCurrent = isCurrent && found.Rule.Weak
		}
		return isCurrent && f.Source == found.Source && f.Line != found.Line && slices.Contains(f.Rule.Explains, found.cause())
	}, Root, Specific, Symptom, Hint)
}
