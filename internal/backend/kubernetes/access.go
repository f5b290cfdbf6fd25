package kubernetes

import (
	"context"
	"crypto/sha256"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/sortie/sortie/internal/backend"
	"github.com/sortie/sortie/internal/lib/backoff"
	"github.com/sortie/sortie/internal/lib/problem"
)

// The access pod is to a claim what a login node is to a cluster's disks. All commands share one, and it
// ends when none has used it for a while. It is a Job's, since only a Job is deleted after it has ended.

//go:embed access.sh
var accessScript string

const (
	// sessionScript tells access.sh of its process, which goes on to become the runner.
	// The pod has one CPU, and Go would spend part of it on keeping a second thread awake.
	sessionScript = ": >/tmp/sessions.$$ && export GOMAXPROCS=1 && exec /bin/sh"
	// accessLife ends a pod whose client has vanished with its connection open. A live client connects again.
	accessLife = 6 * time.Hour
	// accessPatience is how long a command waits for the pod, whose node may have to pull a large image.
	accessPatience = 10 * time.Minute
	// queuePatience is how long it waits while the pod has no node.
	queuePatience = 2 * time.Minute
)

// OpenShell implements backend.Gateway.
func (b *Backend) OpenShell(ctx context.Context, say func(string)) (backend.Shell, error) {
	a, err := b.newAccess(ctx, say)
	if err != nil {
		return backend.Shell{}, err
	}

	pause := backoff.Backoff{Min: 50 * time.Millisecond, Max: 500 * time.Millisecond}
	for {
		conn, err := a.try(ctx)
		if conn != nil || err != nil {
			return backend.Shell{Conn: conn, Forward: a.forward}, err
		}
		if err := pause.Wait(ctx); err != nil {
			return backend.Shell{}, err
		}
	}
}

// An access is one call of OpenShell.
type access struct {
	*Backend
	say func(string)
	// own are the target's settings, with what its claim has turned out to be.
	own settings
	// name is that of the pod's Job.
	name  string
	began time.Time
	// podName is set once there is a shell.
	podName string

	hasStarted  bool
	failedExecs int
}

func (b *Backend) newAccess(ctx context.Context, say func(string)) (*access, error) {
	found, err := b.findClaim(ctx)
	if err != nil {
		return nil, err
	}
	a := &access{Backend: b, say: say, own: b.settings, began: time.Now()}
	a.own.OneNode = !found.isShared()

	// Targets whose pods would be the same share one.
	spec, _ := json.Marshal(a.jobFor(frugal, "")) // It is plain data.
	a.name = "sortie-access-" + shortHash(string(spec))
	return a, nil
}

func shortHash(s string) string {
	sum := sha256.Sum256([]byte(s))
	return fmt.Sprintf("%x", sum[:5])
}

// try takes one step towards a shell. It returns neither a connection nor an error if the caller should wait.
func (a *access) try(ctx context.Context) (net.Conn, error) {
	found, err := list[pod](ctx, a.api, pods, labelled(accessLabel+"="+a.name))
	if err != nil {
		return nil, err
	}
	live := where(found, func(p pod) bool { return !p.hasEnded() && !p.isLeaving() })
	if len(live) == 0 {
		return nil, a.awaitJob(ctx, found)
	}

	p := live[0]
	isInTheWay, err := a.makeWay(ctx, p)
	switch {
	case err != nil || isInTheWay:
		return nil, err
	case !p.isRunning():
		return nil, a.await(ctx, p)
	}

	conn, err := a.api.exec(ctx, p.Metadata.Name, "/bin/sh", "-c", sessionScript)
	if err != nil {
		// The pod may just have ended.
		a.failedExecs++
		if a.failedExecs < callTries && !problem.Has(err, problem.CloudPermissionDenied) {
			return nil, nil
		}
		return nil, err
	}
	a.podName = p.Metadata.Name
	if a.own.OneNode {
		return a.makeWayWhileOpen(ctx, conn, p), nil
	}
	return conn, nil
}

func (a *access) forward(ctx context.Context, port string) (net.Conn, error) {
	return a.api.forward(ctx, a.podName, port)
}

// What the pod asks for. It reserves no CPU if it may, so that it never keeps a run from a node or from
// the quota, and can still start when a run has all of either.
var (
	frugal = object{
		"requests": object{"cpu": "0", "memory": "128Mi"},
		"limits":   object{"cpu": "1", "memory": "1Gi"},
	}
	reserved = object{"requests": frugal["limits"], "limits": frugal["limits"]}
)

// awaitJob is for a time when there is no pod to use. ended has those that are over.
func (a *access) awaitJob(ctx context.Context, ended []pod) error {
	existing, err := list[job](ctx, a.api, jobs, labelled(accessLabel+"="+a.name))
	if err != nil {
		return err
	}
	if len(existing) == 0 {
		return a.start(ctx)
	}

	uid := existing[0].Metadata.UID
	own := where(ended, func(p pod) bool { return p.jobUID() == uid })
	isBroken := func(p pod) bool { return p.hasFailed() && !p.wasDisrupted() && !p.isLeaving() }
	switch {
	case a.hasStarted && slices.ContainsFunc(own, isBroken):
		return a.giveUp(ctx, problem.SetupFailed, runState{pods: own}.lastWords(existing[0]))
	case time.Since(a.began) > queuePatience:
		return a.giveUp(ctx, problem.NodesUnavailable, a.whyJobWaits(ctx, existing[0], nil, a.api.now()))
	case len(own) > 0 || existing[0].hasEnded():
		return a.discard(ctx, uid)
	}
	return nil
}

// discard deletes the pod's Job, unless another command has replaced it already.
func (a *access) discard(ctx context.Context, uid string) error {
	options := object{"propagationPolicy": "Background", "preconditions": object{"uid": uid}}
	return ignoreConflict(a.api.removeWith(ctx, jobs, a.name, options))
}

// start makes the pod's Job, unless another command just has.
func (a *access) start(ctx context.Context) error {
	nodeName, err := a.claimHolder(ctx)
	if err != nil {
		return err
	}
	made := a.jobFor(frugal, nodeName)
	if a.rehearse(ctx, made) != nil { // A site may bound the ratio of a limit to its request.
		made = a.jobFor(reserved, nodeName)
		if err := a.rehearse(ctx, made); err != nil {
			return err
		}
	}
	if !a.hasStarted {
		a.hasStarted = true
		a.say("starting a small pod that reaches the claim " + a.own.Claim)
	}
	return ignoreConflict(a.api.create(ctx, jobs, made, nil))
}

// jobFor returns the pod's Job. It is for any node if nodeName is empty.
func (a *access) jobFor(resources object, nodeName string) object {
	script := strings.ReplaceAll(accessScript, "\r", "") // A Windows checkout may have added them.
	t := newTemplate(a.own, a.own.helperImage(), script)
	t.labels[accessLabel] = a.name
	t.spec["activeDeadlineSeconds"] = seconds(accessLife)
	t.spec["terminationGracePeriodSeconds"] = 1
	// It has nothing to lose, so it leaves a node that is lost at once, and not after the usual five minutes.
	t.spec["tolerations"] = []object{
		{"key": "node.kubernetes.io/unreachable", "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 1},
		{"key": "node.kubernetes.io/not-ready", "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 1},
	}
	finished := t.finish()
	spec := child(finished, "spec")

	// Whatever the overlay asks for is meant for jobs.
	main := firstOf(spec, "containers")
	main["resources"] = resources
	spec["containers"] = []any{main}
	if nodeName != "" {
		spec["tolerations"] = append(items(spec, "tolerations"), object{"operator": "Exists", "effect": "NoSchedule"})
		onNode := object{"key": "metadata.name", "operator": "In", "values": []string{nodeName}}
		requireAnyOf(finished, []object{{"matchFields": []any{onNode}}})
	}

	made := a.own.newJob(a.name, finished, 1)
	child(made, "spec")["ttlSecondsAfterFinished"] = 10
	// This one ends a pod that never gets a node, or never gets its image.
	child(made, "spec")["activeDeadlineSeconds"] = seconds(accessLife)
	return made
}

// await returns an error if a pod that has yet to start is not worth waiting for.
func (a *access) await(ctx context.Context, p pod) error {
	now := a.api.now()
	if why := p.whyItCannotStart(now); why != "" {
		return a.giveUp(ctx, problem.ImagePullFailed, why)
	}
	patience := accessPatience
	if why, _ := p.startFailure(); why != "" || p.Spec.NodeName == "" {
		patience = queuePatience
	}
	if time.Since(a.began) > patience {
		return a.giveUp(ctx, problem.NodesUnavailable, a.whyPodWaits(ctx, p, now))
	}
	return nil
}

// giveUp deletes the pod's Job, and returns the problem to report.
func (a *access) giveUp(ctx context.Context, id, why string) error {
	failure := problem.Errorf(id, "cannot start the pod that reaches the claim %s: %s", a.own.Claim, why).
		WithFix("it runs the target's `image`, which is %s and needs /bin/sh, with the target's `pod`", a.own.helperImage())
	return errors.Join(failure, a.api.remove(ctx, jobs, a.name))
}

// claimHolder returns the node to which other pods bind a claim that only one node can mount, or "".
func (a *access) claimHolder(ctx context.Context) (string, error) {
	if !a.own.OneNode {
		return "", nil
	}
	all, err := list[pod](ctx, a.api, pods, nil)
	all = where(all, func(p pod) bool {
		return p.mounts(a.own.Claim) && p.Spec.NodeName != "" && !p.hasEnded() && p.Metadata.Labels[accessLabel] == ""
	})
	if len(all) == 0 {
		return "", err
	}
	// A pod that runs has the claim, and one that does not is waiting for it.
	return all[max(0, slices.IndexFunc(all, pod.isRunning))].Spec.NodeName, nil
}

// makeWay deletes the access pod if it keeps the claim from a node that needs it, and reports whether it has.
func (a *access) makeWay(ctx context.Context, p pod) (bool, error) {
	holder, err := a.claimHolder(ctx)
	if holder == "" || p.Spec.NodeName == "" || holder == p.Spec.NodeName {
		return false, err
	}
	return true, a.discard(ctx, p.jobUID())
}

// makeWayWhileOpen goes on with makeWay until the connection is closed. A client that loses its pod
// connects again, and then gets one on the right node.
func (a *access) makeWayWhileOpen(ctx context.Context, conn net.Conn, p pod) net.Conn {
	open, stop := context.WithCancel(context.WithoutCancel(ctx))
	go func() {
		pause := backoff.Backoff{Min: 2 * time.Second, Max: 30 * time.Second}
		for pause.Wait(open) == nil {
			if hasLeft, err := a.makeWay(open, p); hasLeft && err == nil {
				return
			}
		}
	}()
	return closingConn{Conn: conn, onClose: stop}
}

type closingConn struct {
	net.Conn
	onClose func()
}

func (c closingConn) Close() error {
	c.onClose()
	return c.Conn.Close()
}
