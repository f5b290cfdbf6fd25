// Package problem describes what went wrong together with what to do about it.
package problem

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// Severity says whether a problem stops a submit.
type Severity string

// The severities.
const (
	Error   Severity = "error"
	Warning Severity = "warning"
)

// A Problem is something that a user can act on. Its JSON is a public format.
type Problem struct {
	Severity Severity `json:"severity"`
	ID       string   `json:"id"`
	Message  string   `json:"message"`
	Fix      string   `json:"fix"`

	// cause is the error that the message wraps with %w. It is a pointer, so that any two problems can be compared.
	cause *error
}

// Errorf makes a problem that stops a submit. As in fmt.Errorf, %w keeps an error as its cause.
func Errorf(id, format string, args ...any) Problem {
	err := fmt.Errorf(format, args...)
	p := Problem{Severity: Error, ID: id, Message: err.Error()}
	if cause := errors.Unwrap(err); cause != nil {
		p.cause = &cause
	}
	return p
}

// Warnf makes a problem that is only reported.
func Warnf(id, format string, args ...any) Problem {
	return Errorf(id, format, args...).AsWarning()
}

// AsWarning returns p as a problem that is only reported.
func (p Problem) AsWarning() Problem {
	p.Severity = Warning
	return p
}

// WithFix returns p with its remedy.
func (p Problem) WithFix(format string, args ...any) Problem {
	p.Fix = fmt.Sprintf(format, args...)
	return p
}

func (p Problem) Error() string { return p.Message }

// Unwrap returns the cause, if there is one.
func (p Problem) Unwrap() error {
	if p.cause == nil {
		return nil
	}
	return *p.cause
}

// readsLike reports whether a user would see no difference between two problems.
func (p Problem) readsLike(other Problem) bool {
	p.cause = other.cause
	return p == other
}

// A List is several problems that are reported together.
type List []Problem

// Add appends the problems that l does not hold yet.
func (l *List) Add(problems ...Problem) {
	for _, p := range problems {
		if !slices.ContainsFunc(*l, p.readsLike) {
			*l = append(*l, p)
		}
	}
}

// Err returns l if it holds an error, and nil if it holds only warnings.
func (l List) Err() error {
	if slices.ContainsFunc(l, func(p Problem) bool { return p.Severity == Error }) {
		return l
	}
	return nil
}

func (l List) Error() string {
	messages := make([]string, len(l))
	for i, p := range l {
		messages[i] = p.Message
	}
	return strings.Join(messages, "; ")
}

// From returns the problems in err. An error that holds none becomes one, with
// whatever advice its kind allows.
func From(err error) List {
	if err == nil {
		return nil
	}
	if list, ok := err.(List); ok { //nolint:errorlint // a join is taken apart below
		return list
	}
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		var all List
		for _, part := range joined.Unwrap() {
			all.Add(From(part)...)
		}
		return all
	}
	// A problem comes first, since its cause may be a list that it has summed up.
	if p, ok := errors.AsType[Problem](err); ok {
		p.Message = err.Error()
		return List{p}
	}
	if list, ok := errors.AsType[List](err); ok {
		return list
	}
	return List{fromSystem(err)}
}

// First returns the first problem in err, which must not be nil.
func First(err error) Problem { return From(err)[0] }

// Has reports whether err holds a problem with this id.
func Has(err error, id string) bool {
	return slices.ContainsFunc(From(err), func(p Problem) bool { return p.ID == id })
}
