package diagnose

import (
	"cmp"
	"slices"
	"strings"
)

// A Diagnosis says why a job failed. Its JSON is a public format.
type Diagnosis struct {
	Cause    string     `json:"cause"`
	Summary  string     `json:"summary"`
	Evidence []Evidence `json:"evidence"`
	Fix      string     `json:"fix"`
	// Harmless lists what looks like an error in the logs, and is none.
	Harmless []Noise `json:"harmless,omitempty"`

	Grounds `json:"-"`
}

// Grounds are the rule that decided, and what it took from the line.
type Grounds struct {
	Rule   string
	Kind   Kind
	Values map[string]string
	Calls  Calls
	// Advice names the rule that gave the fix, if that is not the one that decided.
	Advice string
}

// IsFirsthand reports whether the evidence is a failure in itself, and not what another process's could bring about.
func (g Grounds) IsFirsthand() bool {
	return g.Kind == Root || g.Kind == Specific || g.Kind == Exception || g.Kind == Hint
}

// Noise is a harmless message, and the logs that have it.
type Noise struct {
	Summary string   `json:"summary"`
	Sources []string `json:"sources"`
}

// An Ending is what is known of a job's end besides its logs.
type Ending int

// The endings. With Untold, the logs alone must show whether the job failed.
const (
	Untold Ending = iota
	Succeeded
	Failed
)

// Judge weighs the logs of one job. If a process is known to have failed first, its log must come first.
func Judge(ending Ending, readings ...Reading) Diagnosis {
	d := Diagnosis{
		Cause:    None,
		Summary:  "nothing in the log says that the job failed",
		Evidence: []Evidence{},
		Harmless: noise(readings),
	}
	if ending == Succeeded {
		d.Summary = "the job succeeded"
		return d
	}
	var all findings
	for _, r := range readings {
		all = append(all, r.Findings...)
	}
	failed := ending == Failed || slices.ContainsFunc(all, func(f Finding) bool { return f.stands() && f.showsFailure() })
	if !failed && !slices.ContainsFunc(readings, Reading.endsBadly) {
		return d
	}
	// A hint that is the last thing in a failed job's log is all that there is to go by.
	isLast := func(f Finding) bool {
		return failed && f.stands() && slices.Contains(f.Rule.Explains, Unknown) &&
			slices.ContainsFunc(readings, func(r Reading) bool { return r.Source == f.Source && r.Clock == f.Clock })
	}
	found := all.decide(failed)
	if found == nil {
		found = all.first(isLast, Hint)
	}
	if found != nil {
		d.blame(found, all)
	} else if failed {
		d.Cause = Unknown
		d.Summary = "the job failed, and its log does not say why"
		d.Fix = "read the end of the log; `set -x` or more logging shows how far it gets"
		if len(readings) > 0 && readings[0].Last.Text != "" {
			d.Evidence = append(d.Evidence, readings[0].Last)
		}
	}
	return d
}

// blame names a finding as the cause, or the one that explains it, with the lines that show it.
func (d *Diagnosis) blame(found *Finding, all findings) {
	var effect []Evidence
	if reason := all.reasonFor(found); reason != nil {
		effect = []Evidence{found.Evidence}
		found = reason
	}
	d.Cause = found.cause()
	d.Grounds = found.grounds()
	d.Summary = cmp.Or(fill(found.Rule.Summary, found.Values), found.Text)
	d.Fix = cmp.Or(found.Fix, generalFix(found))
	d.Evidence = append([]Evidence{found.Evidence}, effect...)

	message := found.Message
	if before := all.errorBefore(found); before != nil {
		message = cmp.Or(before.Message, &before.Evidence)
		d.Fix = cmp.Or(before.Fix, d.Fix)
		d.Advice = before.Advice
	}
	if message != nil {
		d.Evidence = slices.Insert(d.Evidence, 0, *message)
		d.Summary = strings.TrimRight(d.Summary, ": ") + ": " + message.Text
	}
	if found.Place != nil {
		d.Evidence = append(d.Evidence, *found.Place)
	}
}

// grounds counts a weak symptom as specific: it ranks low for its loose wording, but the failure is the process's own.
func (f Finding) grounds() Grounds {
	g := Grounds{Rule: f.Rule.ID, Kind: f.Rule.Kind, Values: f.Values, Calls: f.Calls, Advice: f.Advice}
	if g.Kind == Symptom && f.Rule.Weak {
		g.Kind = Specific
	}
	return g
}

// endsBadly reports whether a log has a crash, or an error with little after it, as that of a failed job does.
func (r Reading) endsBadly() bool {
	return slices.ContainsFunc(r.Findings, func(f Finding) bool {
		room := 5 * farApart // for a site's epilogue
		if f.Rule.Kind == Failure || f.Rule.Kind == Exception && !f.Traced {
			room = 2 * nearby
		}
		isAtEnd := r.Clock-f.Clock < room && f.Progress < oneStep
		return f.stands() && f.Rule.Kind != Harmless && (isAtEnd || f.Rule.Kind == Root || f.Place != nil)
	})
}

// noise groups the harmless messages of some logs by their summaries.
func noise(readings []Reading) (all []Noise) {
	for _, r := range readings {
		for _, f := range r.Findings {
			if f.Rule.Kind != Harmless || f.Rule.Summary == "" {
				continue
			}
			summary := fill(f.Rule.Summary, f.Values)
			at := slices.IndexFunc(all, func(n Noise) bool { return n.Summary == summary })
			if at < 0 {
				at = len(all)
				all = append(all, Noise{Summary: summary})
			}
			all[at].Sources = append(all[at].Sources, r.Source)
		}
	}
	return all
}
