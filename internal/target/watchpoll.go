package target

import (
	"context"
	"time"

	"github.com/sortie/sortie/internal/lib/backoff"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/run"
)

// askTimeout is how long a single look waits for the scheduler before it goes by the run folder.
const askTimeout = 20 * time.Second

// A poll is a watch's questions to the scheduler. Each is about all unfinished runs, and
// is answered in the background, so that a slow scheduler does not hold up the log.
type poll struct {
	pace backoff.Backoff
	// next is the earliest time for the next question.
	next time.Time
	// answers is not nil while a question is out.
	answers chan answer
	// hasWarned keeps a watch to one warning.
	hasWarned bool
}

type answer struct {
	// asked holds the key that each run had when the question was put.
	asked    map[*watched]run.Key
	statuses map[run.Key]run.Status
	err      error
	// replaceErr is that of replacing lost machines.
	replaceErr error
}

// hurry makes the next question due now, and those after it soon.
func (p *poll) hurry() {
	p.next = time.Time{}
	p.pace.Reset()
}

// askAndWait is the one question of a watch that does not follow.
func (w *watch) askAndWait(ctx context.Context) error {
	w.ask(ctx)
	if w.poll.answers == nil {
		return nil
	}
	select {
	case a := <-w.poll.answers:
		return w.accept(ctx, a)
	case <-time.After(askTimeout):
		return w.accept(ctx, answer{err: problem.Errorf(problem.SchedulerUnreachable, "the scheduler does not answer")})
	case <-ctx.Done():
		return ctx.Err()
	}
}

// askAndPause puts a question if one is due, and pauses. An answer cuts the pause short.
func (w *watch) askAndPause(ctx context.Context, pause time.Duration) error {
	w.ask(ctx)
	select {
	case a := <-w.poll.answers:
		w.poll.answers = nil
		w.poll.next = time.Now().Add(w.poll.pace.Next())
		return w.accept(ctx, a)
	case <-time.After(pause):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// ask puts a question, if one is due and some run has no result.
func (w *watch) ask(ctx context.Context) {
	if w.poll.answers != nil || time.Now().Before(w.poll.next) {
		return
	}
	asked := map[*watched]run.Key{}
	var keys []run.Key
	for _, r := range w.live {
		if r.record.Result == nil {
			asked[r] = r.record.Key()
			keys = append(keys, r.record.Key())
		}
	}
	if len(keys) == 0 {
		return
	}

	answers := make(chan answer, 1)
	w.poll.answers = answers
	go func() {
		a := answer{asked: asked}
		a.statuses, a.err = w.askBackend(ctx, keys)
		if w.query.Follow {
			a.replaceErr = w.replaceLostMachines(ctx, keys, a.statuses)
		}
		answers <- a
	}()
}

// accept gives each run its status. After a failed question they keep the ones that they had.
func (w *watch) accept(ctx context.Context, a answer) error {
	// A question that the caller has cut short is no failure of the scheduler's.
	if err := ctx.Err(); err != nil {
		return err
	}
	for r, key := range a.asked {
		// If a submit has finished meanwhile, "absent" was the answer to another question.
		if a.err == nil && r.record.Key() == key {
			r.status = a.statuses[key]
		}
	}

	switch {
	case a.replaceErr != nil:
		return w.warnOnce(problem.First(a.replaceErr))
	case a.err != nil:
		const fix = "the run itself is not affected; its state here comes from its own records"
		return w.warnOnce(problem.First(a.err).WithFix(fix))
	}
	return nil
}

func (w *watch) warnOnce(p problem.Problem) error {
	if w.poll.hasWarned {
		return nil
	}
	w.poll.hasWarned = true
	return w.yield(Update{Problem: new(p.AsWarning())})
}
