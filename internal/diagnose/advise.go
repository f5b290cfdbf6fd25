package diagnose

import (
	"fmt"
	"maps"
	"strings"
)

// advise gives a finding the fix of the first rule of advice that fits it, or else that of its own rule.
// That is done once a log has been read, so advice costs nothing for each line.
func (b *Book) advise(f *Finding) {
	f.Fix = fill(f.Rule.Fix, f.Values)
	words := b.body(f.Text)
	if f.Message != nil {
		words += " " + f.Message.Text
	}
	lower := strings.ToLower(words)
	for _, p := range b.advice {
		if !p.rule.isAdviceFor(f) || !p.matches(words, lower) || !p.rule.fits(f.context) {
			continue
		}
		values := maps.Clone(f.Values)
		maps.Copy(values, p.values(words))
		f.Advice = p.rule.ID
		f.Fix = fill(p.rule.Fix, values)
		if p.rule.Weak && len(f.Calls.Packages) > 1 {
			f.Fix = betweenPackages(f.Calls) + "; otherwise, " + f.Fix
		}
		return
	}
}

// isAdviceFor reports whether a rule of advice is meant for findings such as f, whatever their words.
func (r *compiled) isAdviceFor(f *Finding) bool {
	if r.Weak && f.Rule.Fix != "" || len(f.Calls.Packages) < r.Packages {
		return false
	}
	if r.Cause != "" {
		return r.Cause == f.cause()
	}
	return f.Rule.Kind == Exception || f.Rule.Kind == Failure
}

// generalFix advises on a finding of which nothing is known but where it arose.
func generalFix(f *Finding) string {
	if f.Rule.Kind != Exception {
		return "read the log around that line"
	}
	switch packages := f.Calls.Packages; {
	case len(packages) > 1:
		return betweenPackages(f.Calls) + ", and the settings and data that they are given"
	case len(packages) == 1:
		return "check the arguments, settings and data that " + packages[0] + " is given; " +
			"if the code works elsewhere, install the version of it that is used there"
	}
	const ifNotYours = "if the code is someone else's, update it and install the versions that it pins"
	if f.Place == nil {
		return "check the setting or the data that the message names; " + ifNotYours
	}
	return "correct the code at that line, or the setting or data that it is given; " + ifNotYours +
		"; `sortie run --on local` tries it without a queue"
}

// betweenPackages starts the advice on an error that one installed package has met in another.
func betweenPackages(calls Calls) string {
	n := len(calls.Packages)
	return fmt.Sprintf("it was raised in %s, called by %s, and not in the script, so check that their versions belong together",
		calls.Packages[n-1], calls.Packages[n-2])
}
