package problem

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"syscall"
	"testing"
)

func TestErrorfKeepsAWrappedCause(t *testing.T) {
	wrapped := Errorf(BadValue, "reading: %w", fs.ErrNotExist).WithFix("write %d", 1)
	if !errors.Is(wrapped, fs.ErrNotExist) || wrapped.Error() != "reading: file does not exist" || wrapped.Fix != "write 1" {
		t.Errorf("it is %+v", wrapped)
	}
	if errors.Is(Errorf(BadValue, "reading: %v", fs.ErrNotExist), fs.ErrNotExist) {
		t.Error("a cause that was only printed is kept")
	}
}

func TestJSONHasThePublicFieldsAlone(t *testing.T) {
	data, err := json.Marshal(Warnf(Edited, "why: %w", io.EOF).WithFix("how"))
	if want := `{"severity":"warning","id":"edited","message":"why: EOF","fix":"how"}`; err != nil || string(data) != want {
		t.Errorf("it is %s, %v", data, err)
	}
}

func TestFrom(t *testing.T) {
	a := Errorf(BadValue, "a")
	b := Errorf(Usage, "b")
	cases := []struct {
		err  error
		want []string
	}{
		{err: nil, want: nil},
		{err: fmt.Errorf("context: %w", a), want: []string{"bad-value: context: a"}},
		{err: fmt.Errorf("context: %w", List{a, b}), want: []string{"bad-value: a", "usage: b"}},
		{err: errors.Join(a, List{b, a}), want: []string{"bad-value: a", "usage: b"}},
		{err: Errorf(BadTarget, "summed up: %w", List{a, b}), want: []string{"bad-target: summed up: a; b"}},
		{err: syscall.ENOSPC, want: []string{"disk-full: " + syscall.ENOSPC.Error()}},
		{err: fs.ErrPermission, want: []string{"permission-denied: permission denied"}},
		{err: fs.ErrNotExist, want: []string{"file-not-found: file does not exist"}},
		{err: io.EOF, want: []string{"unknown: EOF"}},
	}
	for _, c := range cases {
		var got []string
		for _, p := range From(c.err) {
			got = append(got, p.ID+": "+p.Message)
		}
		if !slices.Equal(got, c.want) {
			t.Errorf("%v gives %q, want %q", c.err, got, c.want)
		}
	}
	both := errors.Join(a, b)
	if First(both) != a || !Has(both, Usage) || Has(both, Timeout) {
		t.Errorf("First and Has misread %v", both)
	}
}

func TestAddLeavesOutWhatReadsTheSame(t *testing.T) {
	var l List
	l.Add(Warnf(Edited, "%w", errors.New("same")), Warnf(Edited, "%w", errors.New("same")))
	if len(l) != 1 || l.Err() != nil {
		t.Errorf("two equal warnings give %d problems and the error %v", len(l), l.Err())
	}
	l.Add(Errorf(Edited, "same"))
	if len(l) != 2 || l.Err() == nil {
		t.Errorf("a warning and an error give %d problems and the error %v", len(l), l.Err())
	}
}
