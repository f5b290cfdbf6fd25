package slurm

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/sortie/sortie/internal/backend"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/lib/units"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run"
)

// A search finds the settings that a target needs, by asking sbatch --test-only about small jobs.
// Slurm's own settings do not tell, since a site's rules are in its plugin or in its wrapper of sbatch.
type search struct {
	backend      *Backend
	cluster      cluster
	target       plan.Target
	associations []association

	// tests counts the calls of sbatch.
	tests int
	// isCutOff is set once sbatch has failed to give an answer, or has been asked often enough.
	isCutOff bool
}

const (
	// maxTests bounds the load that a search puts on a shared controller.
	maxTests = 60
	// testTime is the time limit of the jobs, since some sites refuse a shorter one.
	testTime = 15 * time.Minute
)

// proposals are settings to try on top of the target's own.
type proposals []backend.Proposal

func (p proposals) with(more ...backend.Proposal) proposals { return append(slices.Clone(p), more...) }

// An answer is what sbatch has said to a job with some settings.
type answer struct {
	proposals proposals
	// complaint is empty if it would take the job.
	complaint string
}

// noAnswer is the complaint of a test that has not been made, or that sbatch has not answered.
const noAnswer = "there was no answer"

func (a answer) isYes() bool { return a.complaint == "" }

func (a answer) isNo() bool { return !a.isYes() && a.complaint != noAnswer }

var namesAccount = text.Pattern(`(?i)\baccounts?\b`)

// complete adds to an overview what jobs without and with GPUs need.
func (s *search) complete(ctx context.Context, overview *backend.Overview) {
	job := plan.Resources{}
	best := s.find(ctx, job, nil, s.remediesForCPUs())
	if best.isNo() {
		overview.Warnings.Add(refusedTest("a small job", best.complaint))
	}

	gpus := s.findForGPUs(ctx, best)
	if gpus.isYes() && !best.isYes() { // Some clusters take only jobs with GPUs.
		job.GPUs = 1
	}
	if gpus.isYes() {
		best = gpus
	} else if gpus.isNo() && gpus.complaint != best.complaint {
		overview.Warnings.Add(refusedTest("a job with one GPU", gpus.complaint))
	}

	if best.isYes() {
		job.Memory = units.GB
		best = s.findForMemory(ctx, job, best)
	}

	// Which account pays is for the user to say, so that is no proposal.
	isAccount := func(p backend.Proposal) bool { return p.Key == "account" }
	wantsAccount := s.settingsWith(nil).Account == "" && namesAccount().MatchString(best.complaint)
	overview.NeedsAccount = wantsAccount || slices.ContainsFunc(best.proposals, isAccount)
	overview.Proposals = slices.DeleteFunc(best.proposals, isAccount)
}

// findForGPUs goes on from the answer for a job without GPUs, and returns that again if the cluster seems to have none.
func (s *search) findForGPUs(ctx context.Context, withoutGPUs answer) answer {
	job := plan.Resources{GPUs: 1}
	found := withoutGPUs
	if s.cluster.hasGPUs("") {
		found = s.find(ctx, job, withoutGPUs.proposals, s.remediesForGPUs())
		if found.isYes() {
			return s.avoidSlices(ctx, found)
		}
	}

	for _, unasked := range s.waysToUnaskedGPUs() {
		if a := s.test(ctx, job, withoutGPUs.proposals.with(unasked...)); a.isYes() {
			return a
		}
	}
	return found
}

// avoidSlices adds a type of GPU, if a job that names none might get only a slice of one.
func (s *search) avoidSlices(ctx context.Context, accepted answer) answer {
	whole, hasSlices := s.cluster.wholeGPUTypes()
	if !hasSlices || len(whole) == 0 || s.settingsWith(accepted.proposals).GPUType != "" {
		return accepted
	}
	typed := backend.Proposal{Key: "gpu_type", Value: whole[0], Why: "a job that names none might get a slice of a GPU"}
	if a := s.test(ctx, plan.Resources{GPUs: 1}, accepted.proposals.with(typed)); a.isYes() {
		return a
	}
	return accepted
}

// findForMemory tries a job that differs from an accepted one in that it asks for memory.
func (s *search) findForMemory(ctx context.Context, job plan.Resources, accepted answer) answer {
	if s.settingsWith(nil).MemoryRequest != "" || !s.testTwice(ctx, job, accepted.proposals).isNo() {
		return accepted
	}
	none := backend.Proposal{Key: "memory_request", Value: notAtAll, Why: "the site refuses a job that asks for memory"}
	return answer{proposals: accepted.proposals.with(none)}
}

// find returns the fewest remedies that make sbatch take a job, on top of some settings.
// sbatch makes one complaint at a time, so a remedy that changes the complaint is worth building on.
// If nothing helps, the answer is that to the settings alone.
func (s *search) find(ctx context.Context, job plan.Resources, settings proposals, remedies []remedy) answer {
	first := s.testTwice(ctx, job, settings)
	if first.isYes() {
		return first
	}

	heard := map[string]bool{first.complaint: true}
	for open := []answer{first}; len(open) > 0; open = open[1:] {
		for _, change := range s.changesFor(open[0], remedies) {
			next := s.test(ctx, job, open[0].proposals.with(change))
			if next.isYes() {
				return next
			}
			if !heard[next.complaint] {
				heard[next.complaint] = true
				open = append(open, next)
			}
		}
	}
	return first
}

// changesFor lists the settings that might answer a complaint. Those that it hints at come first.
func (s *search) changesFor(refused answer, remedies []remedy) proposals {
	var hinted, others proposals
	given := plan.Options{}.With(s.settingsWith(refused.proposals))
	for _, r := range remedies {
		switch {
		case given.Text(r.key) != "":
		case r.hint().MatchString(refused.complaint):
			hinted = append(hinted, r.proposals()...)
		case r.isWorthAGuess:
			others = append(others, r.proposals()...)
		}
	}
	return hinted.with(others...)
}

// targetWith returns the target with some more settings.
func (s *search) targetWith(settings proposals) plan.Target {
	t := s.target
	for _, p := range settings {
		t.Options = t.Options.With(map[string]string{p.Key: p.Value})
	}
	return t
}

// settingsWith returns the settings of that target, whether they are in its keys or in its sbatch_options.
func (s *search) settingsWith(settings proposals) targetOptions {
	t := s.targetWith(settings)
	given, _ := parseOptions(fromTarget, optionsOf(t).SbatchOptions)
	return optionsOf(plan.Target{Options: t.Options.With(targetOptions{
		Partition:    given.value("partition"),
		GPUPartition: given.value("partition"),
		Account:      given.value("account"),
		QOS:          given.value("qos"),
		Constraint:   given.value("constraint"),
	})})
}

// testTwice repeats a test that fails, so that one passing fault does not become a setting.
func (s *search) testTwice(ctx context.Context, job plan.Resources, settings proposals) answer {
	if a := s.test(ctx, job, settings); a.isYes() {
		return a
	}
	return s.test(ctx, job, settings)
}

// test asks sbatch about the very options that such a job would have.
func (s *search) test(ctx context.Context, job plan.Resources, settings proposals) answer {
	unknown := answer{proposals: settings, complaint: noAnswer}
	s.tests++
	if s.isCutOff || s.tests > maxTests {
		s.isCutOff = true
		return unknown
	}

	p := &plan.Plan{
		ID:     "sortie-test",
		Target: s.targetWith(settings),
		Roles:  []plan.Role{{Nodes: 1, Resources: job}},
		Time:   testTime,
	}
	shape, _ := s.cluster.shaperFor(p).shapeOf(job)
	if part, _ := s.cluster.partition(shape.Partition); part.maxTime() > 0 {
		p.Time = min(p.Time, part.maxTime())
	}
	batch, _ := s.cluster.buildJob("", p, run.Key{}) // A check reports what is wrong with the target's options.

	request := backend.Request{Text: batchScript(batch.options, []string{"true"})}
	result := s.backend.sbatch(ctx, request, s.backend.testFolder(), "--test-only")
	switch {
	case result.err == nil, strings.Contains(result.stderr, nodesAreOut):
		return answer{proposals: settings}
	case result.isRefusal():
		return answer{proposals: settings, complaint: result.complaint()}
	}
	s.isCutOff = true
	return unknown
}
