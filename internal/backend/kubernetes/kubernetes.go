// Package kubernetes is the backend that runs a plan as Jobs in one namespace, and needs no rights beyond it.
//
// A run is one Indexed Job for each shape of node, whose pods start the runner. The store is a bucket, or a
// claim that the user's machine reaches through an access pod. Pods never call the cluster's API.
//
// The files, from the bottom up:
//   - kubeconfig, login, api, objects and stream call the cluster;
//   - layout, accelerators, template, overlay, bucket and request turn a plan into Jobs;
//   - check, quota, survey, status, causes and access do the backend's work;
//   - join and seat are what a runner does in its pod.
package kubernetes

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/sortie/sortie/internal/backend"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/units"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/store"
)

// Backend implements backend.Backend.
type Backend struct {
	settings settings
	api      *api
	root     string
	store    store.Store
	// bucket is nil if the store is a claim.
	bucket bucket

	// unsent has the secrets of runs that are being submitted, by id. They wait here until there is
	// a Job to own their Secret, which would otherwise stay for ever if the submit were cut off.
	unsent sync.Map
}

func open(c backend.Config, s store.Store, _ *backend.Host) backend.Backend {
	own := settingsOf(c.Options)
	return &Backend{settings: own, api: newAPI(own), root: c.Root, store: s, bucket: bucketOf(c, s)}
}

// LogIn implements backend.Service.
func (b *Backend) LogIn(ctx context.Context) error {
	conn, err := b.api.connect()
	if err != nil {
		return err
	}
	_, err = conn.login.credential(ctx)
	return err
}

// mostSecrets leaves room in a Secret's 1 MiB for the way to the bucket.
const mostSecrets = 1000 * units.KB

// CheckSecrets implements backend.Vault.
func (*Backend) CheckSecrets(size int) problem.List {
	if int64(size) <= mostSecrets {
		return nil
	}
	const message = "the secrets come to %s, and a Secret holds %s"
	tooLarge := problem.Errorf(problem.BadValue, message, units.Size(int64(size)), units.Size(mostSecrets))
	return problem.List{tooLarge.WithFix("give the job fewer")}
}

// KeepSecrets implements backend.Vault. Submit then makes the Secret.
func (b *Backend) KeepSecrets(_ context.Context, p *plan.Plan, data []byte) error {
	b.unsent.Store(p.ID, data)
	return nil
}

// ReadSecrets implements backend.SecretReader.
func (b *Backend) ReadSecrets(ctx context.Context, id string) ([]byte, error) {
	if data, isAtHand := b.unsent.Load(id); isAtHand {
		return data.([]byte), nil
	}
	found, err := get[struct{ Data map[string][]byte }](ctx, b.api, secrets, jobName(id))
	if hasCode(err, http.StatusNotFound) || hasCode(err, http.StatusForbidden) {
		return nil, nil
	}
	return found.Data[secretsKey], err
}

// Submit implements backend.Backend. A repeat finds what is there, and makes the rest.
func (b *Backend) Submit(ctx context.Context, r backend.Request) (run.Receipt, error) {
	var sent manifest
	if err := json.Unmarshal([]byte(r.Text), &sent); err != nil {
		return run.Receipt{}, err
	}
	owner, owned := sent.Items[0], sent.Items[1:]
	secretData, err := b.secretData(ctx, r.Key.Run, child(owner, "metadata", "annotations"))
	if err != nil {
		return run.Receipt{}, err
	}
	if len(secretData) > 0 {
		owned = slices.Insert(owned, 0, secretFor(r.Key.Run, secretData))
	}

	name := jobName(r.Key.Run)
	err = b.createAll(ctx, name, owner, owned)
	switch {
	case err == nil:
		return run.Receipt{Native: name}, nil
	case isUnanswered(err) || ctx.Err() != nil:
		return run.Receipt{}, errors.Join(err, backend.ErrUnknownOutcome)
	case len(owned) > 0 && b.Release(ctx, r.Key) != nil:
		return run.Receipt{}, errors.Join(err, backend.ErrUnknownOutcome)
	}
	return run.Receipt{}, err
}

// secretData returns what the run's Secret must hold, by the annotations of its first Job.
func (b *Backend) secretData(ctx context.Context, id string, annotations object) (map[string][]byte, error) {
	data := map[string][]byte{}
	ofJob, isAtHand := b.unsent.Load(id)
	if isAtHand {
		data[secretsKey] = ofJob.([]byte)
	} else if annotations[secretsAnnotation] != nil {
		return nil, problem.Errorf(problem.MissingSecret, "the run's secrets were only in the command that submitted it").
			WithFix("submit it again with `sortie rerun %s`", id)
	}
	if b.bucket == nil {
		return data, nil
	}

	runner, _ := annotations[runnerAnnotation].(string)
	ofBucket, err := b.bucket.secretData(ctx, runner)
	maps.Copy(data, ofBucket)
	return data, err
}

func secretFor(id string, data map[string][]byte) object {
	return object{
		"apiVersion": "v1",
		"kind":       "Secret",
		"metadata":   object{"name": jobName(id), "labels": object{managerLabel: manager, runLabel: id}},
		"immutable":  true,
		"data":       data,
	}
}

// resourceOf has the resource of each kind of object that a run can have.
var resourceOf = map[any]resource{"Job": jobs, "Secret": secrets, "Service": services}

// createAll makes a Job, and then what it owns. Until all is there the Job has a deadline,
// so that the cluster clears up after a submit that was cut off.
func (b *Backend) createAll(ctx context.Context, name string, owner object, owned []object) error {
	if len(owned) == 0 {
		return ignoreConflict(b.api.create(ctx, jobs, owner, nil))
	}

	child(owner, "metadata", "annotations")[incompleteAnnotation] = "true"
	child(owner, "spec")["activeDeadlineSeconds"] = seconds(run.SubmitTimeout)
	var created job
	err := b.api.create(ctx, jobs, owner, &created)
	if hasCode(err, http.StatusConflict) {
		created, err = get[job](ctx, b.api, jobs, name)
	}
	if err != nil {
		return err
	}

	reference := object{"apiVersion": "batch/v1", "kind": "Job", "name": name, "uid": created.Metadata.UID}
	for _, item := range owned {
		child(item, "metadata")["ownerReferences"] = []object{reference}
		if err := b.api.create(ctx, resourceOf[item["kind"]], item, nil); ignoreConflict(err) != nil {
			return err
		}
	}
	return b.api.patch(ctx, jobs, name, object{
		"metadata": object{"annotations": object{incompleteAnnotation: nil}},
		"spec":     object{"activeDeadlineSeconds": nil},
	})
}

// ignoreConflict takes an object that exists already for one that an earlier try has made.
func ignoreConflict(err error) error {
	if hasCode(err, http.StatusConflict) {
		return nil
	}
	return err
}

// Release implements backend.Backend.
func (b *Backend) Release(ctx context.Context, k run.Key) error {
	return b.api.remove(ctx, jobs, jobName(k.Run))
}

// Finish implements backend.Finisher.
func (b *Backend) Finish(ctx context.Context, k run.Key, ended time.Time) error {
	if time.Since(ended) > 2*jobAfterlife { // This spares a long list of runs a call for each.
		return nil
	}
	return b.Release(ctx, k)
}

func (b *Backend) podsOf(ctx context.Context, id string) ([]pod, error) {
	return list[pod](ctx, b.api, pods, labelled(runLabel+"="+id))
}

// HasMachines implements backend.Service.
func (b *Backend) HasMachines(ctx context.Context, k run.Key) (bool, error) {
	found, err := b.podsOf(ctx, k.Run)
	return slices.ContainsFunc(found, pod.isRunning), err
}

// Console implements backend.Service. A cluster has no page that sortie knows of.
func (*Backend) Console(run.Key) string { return "" }

// Log implements backend.Service. The node keeps the last lines of a container that has failed.
func (b *Backend) Log(ctx context.Context, k run.Key) (string, error) {
	found, err := b.podsOf(ctx, k.Run)
	var log strings.Builder
	for _, p := range found {
		for _, container := range p.containers() {
			if end := container.State.Terminated; end != nil && end.Message != "" {
				fmt.Fprintln(&log, strings.TrimSpace(end.Message))
			}
		}
	}
	return log.String(), err
}

// Dial implements backend.Forwarder.
func (b *Backend) Dial(ctx context.Context, address string) (net.Conn, error) {
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		return nil, err
	}
	found, err := list[pod](ctx, b.api, pods, labelled(runLabel))
	if err != nil {
		return nil, err
	}

	// A pod and its replacement have one host name. A pod's phase can still be Pending when its runner is at work.
	var newest *pod
	var began time.Time
	for _, p := range found {
		if p.Spec.Hostname == host && !p.hasEnded() && !p.Metadata.CreationTimestamp.Before(began) {
			newest = &p
			began = p.Metadata.CreationTimestamp
		}
	}
	if newest == nil {
		return nil, fmt.Errorf("no pod called %s is running", host)
	}
	return b.api.forward(ctx, newest.Metadata.Name, port)
}
