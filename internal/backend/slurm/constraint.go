package slurm

import (
	"cmp"
	"slices"
	"strings"

	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/plan"
)

var (
	// featureName matches each of the names in a constraint.
	featureName = text.Pattern(`[^&|()\[\]*,]+`)
	// plainChoice matches "a" and "(a|b)".
	plainChoice = text.Pattern(`^([\w.:+-]+|\([\w.:+|-]+\))$`)
)

// anyMayServe reports whether one of these kinds of node is large enough for a shape, and may meet its constraint.
func anyMayServe(kinds []nodeKind, shape plan.Resources) bool {
	return slices.ContainsFunc(kinds, func(kind nodeKind) bool {
		return kind.hasAtLeast(shape) && mayMeet(kind.features, shape.Constraint)
	})
}

// mayMeet reports whether a node with these features may meet a constraint.
// It reads forms such as a, a|b and a&(b|c), and takes any other to be met.
func mayMeet(features []string, constraint string) bool {
	choices := strings.Split(constraint, "&")
	if len(choices) == 1 {
		choices[0] = "(" + constraint + ")"
	}
	isUnread := func(choice string) bool { return !plainChoice().MatchString(choice) }
	if slices.ContainsFunc(choices, isUnread) {
		return true
	}

	has := func(feature string) bool { return slices.Contains(features, feature) }
	for _, choice := range choices {
		if !slices.ContainsFunc(featureName().FindAllString(choice, -1), has) {
			return false
		}
	}
	return true
}

// bothConstraints returns the constraint that holds if both do. Either may be empty.
func bothConstraints(a, b string) string {
	if a == "" || b == "" || a == b {
		return cmp.Or(a, b)
	}
	group := func(constraint string) string {
		if strings.Contains(constraint, "|") && !strings.ContainsAny(constraint, "([") {
			return "(" + constraint + ")"
		}
		return constraint
	}
	return group(a) + "&" + group(b)
}
