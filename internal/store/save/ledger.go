package save

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"strconv"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/store"
	"github.com/sortie/sortie/internal/store/mirror"
)

const parallelCalls = 16

// A Series is the saves of one run.
type Series struct {
	Store store.Store
	// Root is the key below which they lie.
	Root string
}

// A commit is one save.
type commit struct {
	Attempt int `json:"attempt"`
	// Base is the key of a State, or "" for one with nothing in it.
	Base string `json:"base,omitempty"`
	// Parts has the keys of the nodes' parts, by number.
	Parts map[int]string `json:"parts,omitempty"`
	// Closed is set if Base already has all that the attempt saved.
	Closed bool `json:"closed,omitempty"`

	number int
}

// FormatVersion implements store.Versioned.
func (commit) FormatVersion() int { return 2 }

func (s Series) commits() string            { return s.Root + "/commits" }
func (s Series) commitKey(n int) string     { return s.commits() + "/" + strconv.Itoa(n) }
func (s Series) allContent() string         { return s.Root + "/content" }
func (s Series) content(attempt int) string { return s.allContent() + "/" + strconv.Itoa(attempt) }
func (s Series) lasts(attempt int) string   { return s.Root + "/last/" + strconv.Itoa(attempt) }

// newKey returns a key for content that nobody has used, or will.
func (s Series) newKey(attempt int) string { return s.content(attempt) + "/" + rand.Text() }

// numbered returns the numbers that name what lies in a folder.
func (s Series) numbered(ctx context.Context, folder string) ([]int, error) {
	entries, err := store.Entries(ctx, s.Store, folder)
	var numbers []int
	for _, e := range entries {
		if n, err := strconv.Atoi(e.Name); err == nil {
			numbers = append(numbers, n)
		}
	}
	return numbers, err
}

// newest returns the number of the last commit, or 0.
func (s Series) newest(ctx context.Context) (int, error) {
	numbers, err := s.numbered(ctx, s.commits())
	newest := 0
	for _, n := range numbers {
		newest = max(newest, n)
	}
	return newest, err
}

// Read returns the files as they were last saved.
func (s Series) Read(ctx context.Context) (State, error) {
	_, state, err := s.read(ctx)
	return state, err
}

// read starts again if a newer save has taken the place of the one that it was reading.
func (s Series) read(ctx context.Context) (head commit, state State, err error) {
	for last := -1; ; last = head.number {
		head = commit{Closed: true}
		number, listErr := s.newest(ctx)
		if listErr != nil || number == 0 {
			return head, State{}, listErr
		}
		if number == last {
			return head, State{}, err
		}
		head = commit{number: number}
		err = store.GetJSON(ctx, s.Store, s.commitKey(number), &head)
		if err == nil {
			state, err = s.stateOf(ctx, head)
		}
		if !errors.Is(err, fs.ErrNotExist) {
			return head, state, err
		}
	}
}

func (s Series) stateOf(ctx context.Context, c commit) (State, error) {
	base, err := s.Base(ctx, c.Base)
	if err != nil || c.Closed {
		return base, err
	}
	committed, err := s.readParts(ctx, c.Parts)
	if err != nil {
		return State{}, err
	}
	nodes, err := s.numbered(ctx, s.lasts(c.Attempt))
	if err != nil {
		return State{}, err
	}
	keys := map[int]string{}
	for _, node := range nodes {
		keys[node] = s.lasts(c.Attempt) + "/" + strconv.Itoa(node)
	}
	last, err := s.readParts(ctx, keys)
	if err != nil {
		return State{}, err
	}
	// The last parts are deleted once a newer commit has them, and must not pass for none.
	if newest, err := s.newest(ctx); err != nil || newest != c.number {
		return State{}, cmp.Or(err, fs.ErrNotExist)
	}
	return merge(base, committed, last), nil
}

// Base returns the state that Ledger.Base names.
func (s Series) Base(ctx context.Context, key string) (State, error) {
	var base State
	if key == "" {
		return base, nil
	}
	err := store.GetJSON(ctx, s.Store, key, &base)
	return base, err
}

func (s Series) readParts(ctx context.Context, keys map[int]string) (map[int]part, error) {
	var mu sync.Mutex
	parts := map[int]part{}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelCalls)
	for node, key := range keys {
		group.Go(func() error {
			var p part
			err := store.GetJSON(ctx, s.Store, key, &p)
			mu.Lock()
			defer mu.Unlock()
			parts[node] = p
			return err
		})
	}
	return parts, group.Wait()
}

// Inherit makes copies of files from elsewhere in the store the first save, ahead of the first attempt.
func (s Series) Inherit(ctx context.Context, files mirror.Listing) error {
	copied, err := mirror.Copy(ctx, s.Store, s.content(0), s.Store, files)
	if err != nil {
		return err
	}
	first := &Ledger{series: s}
	return first.rebase(ctx, State{Listing: copied}, commit{Closed: true})
}

// ErrReplaced is the error of an attempt that a later one has taken the place of.
var ErrReplaced = errors.New("a later attempt has taken this one's place")

// A Ledger commits the saves of one attempt.
type Ledger struct {
	series Series
	mu     sync.Mutex
	head   commit
	// opening is the number of the attempt's first commit. That is never deleted, since it is the one that the leader before cannot claim.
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
		l := &Ledger{series: s, head: head, opening: head.number + 1}
		if head.Closed {
			err = l.add(ctx, commit{Attempt: attempt, Base: head.Base})
		} else {
			err = l.rebase(ctx, state, commit{Attempt: attempt})
		}
		// The leader before may still be at work. It may have claimed this number, or even have gone past it and freed it again.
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
		if newest == l.opening {
			if !head.Closed {
				l.dropUnused(ctx, state, attempt-1)
			}
			return l, nil
		}
	}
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

// dropUnused deletes what the attempts up to one have stored and the newest commit, whose state this is, does not need.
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
			if key := s.content(attempt) + "/" + e.Name; !needed[text.Raw(key)] {
				group.Go(func() error { return s.Store.Delete(ctx, key) })
			}
		}
	}
	group.Go(func() error { return s.Store.Delete(ctx, s.lasts(upTo)) })
	_ = group.Wait()
}
