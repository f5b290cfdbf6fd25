package storetest

import (
	"context"
	"errors"
	"io"
	"iter"
	"slices"
	"sync"

	"github.com/sortie/sortie/internal/store"
)

// A Fault is what befalls a call.
type Fault string

// The faults.
const (
	// FailBefore fails the call, which has no effect.
	FailBefore Fault = "fail before"
	// LoseReply lets the call take effect, and then fails it.
	LoseReply Fault = "lose the reply"
	// Crash fails the call and all later ones, as if the process had died before it.
	Crash Fault = "crash"
)

// Faults lists them all.
var Faults = []Fault{FailBefore, LoseReply, Crash}

// ErrInjected is the error of a call that a fault has struck.
var ErrInjected = errors.New("an injected fault")

// A Call is one that an Injector has seen.
type Call struct {
	// Method is named with its interface, as in "Store.Get".
	Method string
	// Subject is the key, or the run, that the call is about.
	Subject string
}

func (c Call) String() string { return c.Method + " " + c.Subject }

// An Injector counts the calls of all the wrappers that share it, and strikes one of them.
// The zero value only counts.
type Injector struct {
	// At is the number of the call to strike, counting from 1.
	At    int
	Fault Fault
	// OnCrash, if set, is called when a Crash strikes. It can end a caller that would try again for ever.
	OnCrash func()

	mu    sync.Mutex
	calls []Call
}

// Calls returns the calls so far, in order.
func (in *Injector) Calls() []Call {
	in.mu.Lock()
	defer in.mu.Unlock()
	return slices.Clone(in.calls)
}

// Struck returns the call that the fault has struck, if it has come yet.
func (in *Injector) Struck() (Call, bool) {
	calls := in.Calls()
	if in.At < 1 || len(calls) < in.At {
		return Call{}, false
	}
	return calls[in.At-1], true
}

// Do makes a call, unless a fault keeps it from being made.
func (in *Injector) Do(c Call, call func() error) error {
	in.mu.Lock()
	in.calls = append(in.calls, c)
	number := len(in.calls)
	in.mu.Unlock()

	switch {
	case in.Fault == Crash && number >= in.At:
		if number == in.At && in.OnCrash != nil {
			in.OnCrash()
		}
		return ErrInjected
	case number != in.At:
		return call()
	case in.Fault == LoseReply:
		_ = call() // Its error is part of the reply.
	}
	return ErrInjected
}

// Faulty returns s with all its calls going through an injector. It is a store.Bucket or a store.Appender if s is.
func Faulty(s store.Store, in *Injector) store.Store {
	faulty := faultyStore{inner: s, in: in}
	if bucket, ok := s.(store.Bucket); ok {
		return faultyBucket{faultyStore: faulty, bucket: bucket}
	}
	if appender, ok := s.(store.Appender); ok {
		return faultyAppender{faultyStore: faulty, appender: appender}
	}
	return faulty
}

type faultyStore struct {
	inner store.Store
	in    *Injector
}

// Unwrap returns the store behind the faults, by which a caller can tell that it is a folder.
func (s faultyStore) Unwrap() store.Store { return s.inner }

func (s faultyStore) Get(ctx context.Context, key string, off int64) (io.ReadCloser, error) {
	var value io.ReadCloser
	err := s.in.Do(Call{"Store.Get", key}, func() (err error) {
		value, err = s.inner.Get(ctx, key, off)
		return err
	})
	if err == nil {
		return value, nil
	}
	if value != nil {
		_ = value.Close() // Nothing was read.
	}
	return nil, err
}

func (s faultyStore) Put(ctx context.Context, key string, body *io.SectionReader) error {
	return s.in.Do(Call{"Store.Put", key}, func() error { return s.inner.Put(ctx, key, body) })
}

func (s faultyStore) Create(ctx context.Context, key string, data []byte) error {
	return s.in.Do(Call{"Store.Create", key}, func() error { return s.inner.Create(ctx, key, data) })
}

func (s faultyStore) Delete(ctx context.Context, key string) error {
	return s.in.Do(Call{"Store.Delete", key}, func() error { return s.inner.Delete(ctx, key) })
}

func (s faultyStore) List(ctx context.Context, dir string) iter.Seq2[store.Entry, error] {
	return s.listing(Call{"Store.List", dir}, s.inner.List(ctx, dir))
}

// listing makes one call of a whole listing. If its reply is lost, the first half arrives before the error.
func (s faultyStore) listing(c Call, inner iter.Seq2[store.Entry, error]) iter.Seq2[store.Entry, error] {
	return func(yield func(store.Entry, error) bool) {
		var entries []store.Entry
		err := s.in.Do(c, func() error {
			for entry, err := range inner {
				if err != nil {
					return err
				}
				entries = append(entries, entry)
			}
			return nil
		})
		if errors.Is(err, ErrInjected) {
			entries = entries[:len(entries)/2]
		}

		for _, entry := range entries {
			if !yield(entry, nil) {
				return
			}
		}
		if err != nil {
			yield(store.Entry{}, err)
		}
	}
}

type faultyBucket struct {
	faultyStore
	bucket store.Bucket
}

func (s faultyBucket) Walk(ctx context.Context, dir, from string) iter.Seq2[store.Entry, error] {
	return s.listing(Call{"Bucket.Walk", dir}, s.bucket.Walk(ctx, dir, from))
}

type faultyAppender struct {
	faultyStore
	appender store.Appender
}

func (s faultyAppender) Append(ctx context.Context, key string, off int64, data []byte) error {
	return s.in.Do(Call{"Appender.Append", key}, func() error { return s.appender.Append(ctx, key, off, data) })
}
