package run

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/plan"
)

// StacksWanted is created by a client that wants the stacks of attempt n. The leader deletes it once it has stored them.
func (f Folder) StacksWanted(n int) string { return f.inAttempt(n, "stacks-wanted") }

// Stacks holds the Stacks that were last taken of attempt n, at a client's wish or at a stall.
func (f Folder) Stacks(n int) string { return f.inAttempt(n, "stacks.json") }

// Stacks says where all of an attempt's processes were at one time.
type Stacks struct {
	Groups []StackGroup `json:"groups"`
}

// A StackGroup is the processes that have one stack.
type StackGroup struct {
	Members []StackMember `json:"members"`
	// Text has every thread.
	Text string `json:"text"`
	Part Part   `json:"part,omitempty"`
	// Wait names what the main thread waits in or for, as in "in all_reduce". It is empty if that is not known.
	Wait string `json:"wait,omitempty"`
	// Place is the innermost line of the user's own code, or else a program's name.
	Place string `json:"place,omitempty"`
}

// A StackMember is one of the job's processes, or something that it has started.
type StackMember struct {
	Process plan.Process `json:"process"`
	// Rank is its $RANK, if it has one.
	Rank *int `json:"rank,omitempty"`
}

// A Part is what a process does in a job.
type Part string

// The parts. Those that have none do the job's work.
const (
	// PartLoader is a data loader's worker that has a batch to make.
	PartLoader Part = "loader"
	// PartHelper starts or serves the others, so its stack seldom explains anything.
	PartHelper Part = "helper"
)

// GroupStacks merges the groups that have one stack. The odd ones come first, and the helpers last.
func GroupStacks(groups []StackGroup) Stacks {
	var merged []StackGroup
	byText := map[string]int{}
	for _, g := range groups {
		if at, ok := byText[g.Text]; ok {
			merged[at].Members = append(merged[at].Members, g.Members...)
			continue
		}
		byText[g.Text] = len(merged)
		g.Members = slices.Clone(g.Members)
		merged = append(merged, g)
	}

	for _, g := range merged {
		slices.SortStableFunc(g.Members, compareMembers)
	}
	slices.SortStableFunc(merged, func(a, b StackGroup) int {
		return cmp.Or(
			cmp.Compare(a.interest(), b.interest()),
			cmp.Compare(len(a.Members), len(b.Members)),
			compareMembers(a.Members[0], b.Members[0]),
		)
	})
	return Stacks{Groups: merged}
}

// interest is lowest for the groups that are most likely to hold up the others.
func (g StackGroup) interest() int {
	switch {
	case g.Part == PartHelper:
		return 2
	case strings.HasPrefix(g.Wait, "in "):
		return 1
	}
	return 0
}

func compareMembers(a, b StackMember) int {
	return cmp.Or(cmp.Compare(a.Process.Role, b.Process.Role), cmp.Compare(a.Process.Index, b.Process.Index))
}

// Summary says in one sentence who is where, as in "7 ranks wait in all_reduce at train.py:88; rank 3 is at data.py:41".
func (s Stacks) Summary() string {
	// Stacks that differ only in their other threads are one to the reader.
	var places []StackGroup
	for _, g := range s.Groups {
		if g.Part != PartHelper {
			g.Text = fmt.Sprint(g.Part, "|", g.Wait, "|", g.Place)
			places = append(places, g)
		}
	}
	places = GroupStacks(places).Groups

	// The sentence starts with the many, and must not leave out the few.
	const most = 5
	left := 0
	if len(places) > most {
		left = len(places) - most
		places = append(places[:most-1], places[len(places)-1])
	}
	slices.SortStableFunc(places, func(a, b StackGroup) int {
		return cmp.Or(cmp.Compare(a.Part, b.Part), cmp.Compare(b.interest(), a.interest()), len(b.Members)-len(a.Members))
	})

	var clauses []string
	for _, g := range places {
		clauses = append(clauses, g.clause())
	}
	if left > 0 {
		clauses = append(clauses, "others are at "+text.Count(left, "more place"))
	}
	return strings.Join(clauses, "; ")
}

func (g StackGroup) clause() string {
	who, count := g.who()
	if g.Part == PartLoader {
		return fmt.Sprintf("the data loader of %s is at %s", who, g.Place)
	}
	switch {
	case g.Wait != "" && count == 1:
		return fmt.Sprintf("%s waits %s at %s", who, g.Wait, g.Place)
	case g.Wait != "":
		return fmt.Sprintf("%s wait %s at %s", who, g.Wait, g.Place)
	case count == 1:
		return fmt.Sprintf("%s is at %s", who, g.Place)
	}
	return fmt.Sprintf("%s are at %s", who, g.Place)
}

// who names a group's members, by their ranks if they all have one.
func (g StackGroup) who() (name string, count int) {
	ranks := g.Ranks()
	switch {
	case len(ranks) == 1:
		return fmt.Sprint("rank ", ranks[0]), 1
	case len(ranks) == 2:
		return fmt.Sprintf("ranks %d and %d", ranks[0], ranks[1]), 2
	case len(ranks) > 2:
		return text.Count(len(ranks), "rank"), len(ranks)
	}
	processes := g.Processes()
	if len(processes) <= 2 {
		return strings.Join(processes, " and "), len(processes)
	}
	return text.Count(len(processes), "process"), len(processes)
}

// Ranks lists the members' ranks in order, each once. It is empty if any member has none.
func (g StackGroup) Ranks() []int {
	ranks := map[int]bool{}
	for _, m := range g.Members {
		if m.Rank == nil {
			return nil
		}
		ranks[*m.Rank] = true
	}
	return slices.Sorted(maps.Keys(ranks))
}

// Processes names the job's processes that the members are or belong to, each once.
func (g StackGroup) Processes() []string {
	var names []string
	for _, m := range g.Members {
		names = append(names, m.Process.String())
	}
	return slices.Compact(names)
}

// Heading names all members briefly, as in "actor/0-2,4 (ranks 1-3,5)".
func (g StackGroup) Heading() string {
	indexes := map[string][]int{}
	for _, m := range g.Members {
		indexes[m.Process.Role] = append(indexes[m.Process.Role], m.Process.Index)
	}
	var roles []string
	for _, role := range slices.Sorted(maps.Keys(indexes)) {
		roles = append(roles, role+"/"+ranges(slices.Compact(indexes[role])))
	}

	heading := strings.Join(roles, " ")
	switch ranks := g.Ranks(); {
	case len(ranks) == 1:
		heading += " (rank " + ranges(ranks) + ")"
	case len(ranks) > 1:
		heading += " (ranks " + ranges(ranks) + ")"
	}
	switch g.Part {
	case PartLoader:
		heading = "the data loader of " + heading
	case PartHelper:
		heading = "helping " + heading
	}
	if len(g.Members) > 1 {
		heading += ", " + text.Count(len(g.Members), "process")
	}
	return heading
}

// ranges writes ascending numbers as in "0-2,4". A long list is cut short.
func ranges(numbers []int) string {
	const most = 8
	var parts []string
	for first := 0; first < len(numbers); {
		last := first
		for last+1 < len(numbers) && numbers[last+1] == numbers[last]+1 {
			last++
		}
		part := strconv.Itoa(numbers[first])
		if last > first {
			part += "-" + strconv.Itoa(numbers[last])
		}
		parts = append(parts, part)
		first = last + 1
	}
	if len(parts) > most {
		parts = append(parts[:most], "...")
	}
	return strings.Join(parts, ",")
}
