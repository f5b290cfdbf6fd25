package save

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/store"
)

// ErrReplaced is the error of an attempt that a later one has taken the place of.
var ErrReplaced = errors.New("a later attempt has taken this one's place")

// A Ledger commits the saves of one attempt.
type Ledger struct {
	series Series
	mu     sync.Mutex
	head   commit
	// opening is the number of the attempt's first commit. That is never deleted,
	// since it is the one that the leader before cannot claim.
	opening int
}

// Begin starts an attempt from all that was saved before it.
func (s Series) Begin(ctx context.Context, attempt int) (*Ledger, error) {
	for {
		head, state, err := s.read(ctx)
		if err != nil {
			return nil, err
		}
		if head.Attempt > attempt {
			return nil, ErrReplaced
		}

		// The leader before may still be at work. It may have claimed the next number,
		// or even have gone past it and freed it again. Either way, this starts over.
		l := &Ledger{series: s, head: head, opening: head.number + 1}
		err = l.open(ctx, attempt, state)
		if errors.Is(err, ErrReplaced) {
			continue
		}
		if err != nil {
			return nil, err
		}
		newest, err := s.newest(ctx)
		if err != nil {
			return nil, err
		}
		if newest != l.opening {
			continue
		}

		if !head.Closed {
			l.dropUnused(ctx, state, attempt-1)
		}
		return l, nil
	}
}

// open adds an attempt's first commit. state is that of the commit before.
func (l *Ledger) open(ctx context.Context, attempt int, state State) error {
	if l.head.Closed {
		return l.add(ctx, commit{Attempt: attempt, Base: l.head.Base})
	}
	return l.rebase(ctx, state, commit{Attempt: attempt})
}

// Base is the key of the state that the attempt starts from.
func (l *Ledger) Base() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.head.Base
}

// Commit makes the parts that Saver.Save has returned, by node, the newest save.
func (l *Ledger) Commit(ctx context.Context, parts map[int]string) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.head.Closed {
		return ErrReplaced
	}
	before := l.head.number
	if err := l.add(ctx, commit{Attempt: l.head.Attempt, Base: l.head.Base, Parts: parts}); err != nil {
		return err
	}
	if before > l.opening {
		_ = l.series.Store.Delete(ctx, l.series.commitKey(before)) // What stays only takes space.
	}
	return nil
}

// Close frees the content that the attempt's last parts have replaced. No node may be saving any more.
func (l *Ledger) Close(ctx context.Context) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	head, state, err := l.series.read(ctx)
	if err != nil {
		return err
	}
	if head.Attempt != l.head.Attempt {
		return ErrReplaced
	}
	l.head = head
	if err := l.rebase(ctx, state, commit{Attempt: head.Attempt, Closed: true}); err != nil {
		return err
	}
	l.dropUnused(ctx, state, head.Attempt)
	return nil
}

// rebase adds a commit whose base is a state.
func (l *Ledger) rebase(ctx context.Context, state State, c commit) error {
	c.Base = l.series.newKey(c.Attempt)
	if err := store.PutJSON(ctx, l.series.Store, c.Base, state); err != nil {
		return err
	}
	return l.add(ctx, c)
}

// add claims the next number for a commit.
func (l *Ledger) add(ctx context.Context, c commit) error {
	for c.number = l.head.number + 1; ; c.number++ {
		key := l.series.commitKey(c.number)
		err := store.CreateJSON(ctx, l.series.Store, key, c)
		if err == nil {
			l.head = c
			return nil
		}
		if !errors.Is(err, fs.ErrExist) {
			return err
		}

		// It may be this leader's own, from a call whose answer was lost.
		var found commit
		if err := store.GetJSON(ctx, l.series.Store, key, &found); err != nil {
			return fmt.Errorf("reading save %d: %w", c.number, err)
		}
		if found.Attempt != c.Attempt {
			return ErrReplaced
		}
	}
}

// dropUnused deletes the content of the attempts up to upTo that the newest commit does not need. state is that commit's.
// What stays only takes space, and the next attempt tries again.
func (l *Ledger) dropUnused(ctx context.Context, state State, upTo int) {
	needed := map[text.Raw]bool{text.Raw(l.head.Base): true}
	for _, e := range state.Entries {
		needed[e.Key] = true
	}

	s := l.series
	var group errgroup.Group
	group.SetLimit(parallelCalls)
	attempts, _ := s.numbered(ctx, s.allContent())
	for _, attempt := range attempts {
		if attempt > upTo {
			continue
		}
		stored, _ := store.Entries(ctx, s.Store, s.content(attempt))
		for _, e := range stored {
			key := s.content(attempt) + "/" + e.Name
			if !needed[text.Raw(key)] {
				group.Go(func() error { return s.Store.Delete(ctx, key) })
			}
		}
	}
	group.Go(func() error { return s.Store.Delete(ctx, s.lasts(upTo)) })
	_ = group.Wait()
}
