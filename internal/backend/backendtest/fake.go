package backendtest

import (
	"context"
	"slices"
	"strconv"
	"sync"

	"github.com/sortie/sortie/internal/backend"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/store"
)

// A Fake is a backend in memory, which starts no process. Its jobs stay queued until the test moves them on:
// as the platform with SetStatus and Forget, or as the runner with Start, Print and Finish.
//
// Set its fields before it is used. Its methods are safe for concurrent use.
type Fake struct {
	// Store holds the runs. It is a dir.Store for a host's kind, and a *mem.Store for a cloud's.
	Store store.Store
	// Problems are what a check of any plan finds.
	Problems problem.List
	// Notices come with every receipt.
	Notices []string
	// OnSubmit, if set, is called with the run's id each time that a job has been queued.
	OnSubmit func(id string)
	// OnReplaceLost, if set, is called with each run's id when a Fleet is told to replace its lost machines.
	OnReplaceLost func(id string)
	// LacksRights keeps a Fleet from proving that its machines could delete themselves.
	LacksRights bool
	// Hoard is what a Cloud keeps outside the store for no run.
	Hoard []backend.Leftover

	mu       sync.Mutex
	jobs     []*Job
	calls    []string
	failures map[string]error
	attempts map[string]int
	lengths  map[string]int64
}

// A Job is one that a Fake has queued.
type Job struct {
	Run    string
	Status run.Status
	// IsReleased is set once Release has reached it.
	IsReleased bool
}

// IsLive reports whether the job is queued or running.
func (j Job) IsLive() bool {
	return j.Status.Phase == run.PhaseQueued || j.Status.Phase == run.PhaseRunning
}

// firstNative is the native id of a Fake's first job. The later ones count up from it.
const firstNative = 1001

// Jobs returns every job that was ever queued for a run, or for any run if id is empty.
func (f *Fake) Jobs(id string) []Job {
	f.mu.Lock()
	defer f.mu.Unlock()
	var jobs []Job
	for _, job := range f.jobs {
		if id == "" || job.Run == id {
			jobs = append(jobs, *job)
		}
	}
	return jobs
}

// Calls returns the names of the backend's methods, in the order in which they were called.
func (f *Fake) Calls() []string {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Clone(f.calls)
}

// Fail makes a method, such as "Status", return err and do nothing else. A nil err mends it.
func (f *Fake) Fail(method string, err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.failures == nil {
		f.failures = map[string]error{}
	}
	f.failures[method] = err
}

// SetStatus changes what the platform says of a run's jobs. They keep their native ids.
func (f *Fake) SetStatus(id string, status run.Status) {
	f.changeJobs(id, func(job *Job) {
		status.Native = job.Status.Native
		job.Status = status
	})
}

// Forget makes the platform forget a run's jobs.
func (f *Fake) Forget(id string) { f.SetStatus(id, run.Status{Phase: run.PhaseAbsent}) }

func (f *Fake) changeJobs(id string, change func(*Job)) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, job := range f.jobs {
		if job.Run == id {
			change(job)
		}
	}
}

// record notes a call, and returns the error that it must fail with.
func (f *Fake) record(ctx context.Context, method string) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.calls = append(f.calls, method)
	if err := f.failures[method]; err != nil {
		return err
	}
	return ctx.Err()
}

func requestFor(k run.Key) backend.Request {
	return backend.Request{Key: k, Text: text.Raw("fake job " + k.Run + "\n")}
}

// Prepare implements backend.Backend.
func (f *Fake) Prepare(ctx context.Context, _ *plan.Plan, k run.Key) (backend.Request, problem.List) {
	err := f.record(ctx, "Prepare")
	return requestFor(k), slices.Concat(f.Problems, problem.From(err))
}

// Submit implements backend.Backend. As with Slurm, a repeat queues a second job.
func (f *Fake) Submit(ctx context.Context, r backend.Request) (run.Receipt, error) {
	if err := f.record(ctx, "Submit"); err != nil {
		return run.Receipt{}, err
	}
	f.mu.Lock()
	native := strconv.Itoa(firstNative + len(f.jobs))
	f.jobs = append(f.jobs, &Job{Run: r.Key.Run, Status: run.Status{Phase: run.PhaseQueued, Native: native}})
	f.mu.Unlock()

	if f.OnSubmit != nil {
		f.OnSubmit(r.Key.Run)
	}
	return run.Receipt{Native: native, Notices: f.Notices}, nil
}

// Status implements backend.Backend.
func (f *Fake) Status(ctx context.Context, keys []run.Key) (map[run.Key]run.Status, error) {
	if err := f.record(ctx, "Status"); err != nil {
		return nil, err
	}
	statuses := map[run.Key]run.Status{}
	for _, k := range keys {
		statuses[k] = f.statusOf(k)
	}
	return statuses, nil
}

// statusOf answers for the job that a key names, or else for the run's first.
func (f *Fake) statusOf(k run.Key) run.Status {
	for _, job := range f.Jobs(k.Run) {
		isMeant := k.Native == "" || k.Native == job.Status.Native
		if isMeant && job.Status.Phase != run.PhaseAbsent {
			return job.Status
		}
	}
	return run.Status{Phase: run.PhaseAbsent}
}

// Release implements backend.Backend.
func (f *Fake) Release(ctx context.Context, k run.Key) error {
	if err := f.record(ctx, "Release"); err != nil {
		return err
	}
	f.changeJobs(k.Run, release)
	return nil
}

func release(job *Job) {
	job.IsReleased = true
	if job.IsLive() {
		job.Status.Phase = run.PhaseEnded
		job.Status.Reason = run.ReasonCancelled
		job.Status.Detail = "cancelled"
	}
}
