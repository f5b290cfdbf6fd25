//go:build linux

package fakegoogle

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/google/go-containerregistry/pkg/v1/remote"
)

type job struct {
	id   string
	body object
	gpus int
	log  []any
	// blows takes what happens to the job from outside.
	blows chan blow
}

type blow struct {
	// state, if set, ends the job; otherwise it is started again.
	state, message string
	grace          time.Duration
}

func init() {
	const jobs = "aiplatform.projects.locations.customJobs."
	withJob := func(act func(j *job) any) func(*Cloud, call) any {
		return func(c *Cloud, r call) any {
			if j := c.job(r.last()); j != nil {
				return act(j)
			}
			return refuse(http.StatusNotFound, "The CustomJob does not exist.")
		}
	}
	maps.Copy(handlers, map[string]handler{
		jobs + "create": {"aiplatform.customJobs.create", (*Cloud).createJob},
		jobs + "get":    {"aiplatform.customJobs.get", withJob(func(j *job) any { return j.body })},
		jobs + "cancel": {"aiplatform.customJobs.cancel", withJob(func(j *job) any {
			if j.body["endTime"] != nil {
				return refuse(http.StatusBadRequest, "The CustomJob has ended.")
			}
			j.strike(blow{"CANCELLED", "CANCELED", Grace})
			return object{}
		})},
		jobs + "list": {"aiplatform.customJobs.list", func(c *Cloud, r call) any {
			var found []any
			for _, j := range c.jobs {
				if !c.Unlisted && hasLabel(r.query.Get("filter"), dig[object](j.body, "labels")) {
					found = append(found, j.body)
				}
			}
			return page(r, "customJobs", found)
		}},
		"logging.entries.list": {"logging.logEntries.list", func(c *Cloud, r call) any {
			_, id, _ := strings.Cut(dig[string](r.body, "filter"), "job_id=")
			if j := c.job(strings.Trim(id, `"`)); j != nil && r.body["pageToken"] != nil {
				return object{"entries": j.log}
			}
			return object{"nextPageToken": "more"} // an empty page need not be the last
		}},
	})
}

func (c *Cloud) job(id string) *job {
	if at := slices.IndexFunc(c.jobs, func(j *job) bool { return j.id == id }); at >= 0 {
		return c.jobs[at]
	}
	return nil
}

func (j *job) strike(b blow) {
	select {
	case j.blows <- b:
	default:
	}
}

// CancelJob does what the console's button does.
func (c *Cloud) CancelJob(id string) {
	c.locked(func() { c.job(id).strike(blow{"CANCELLED", "CANCELED", Grace}) })
}

// RestartJob takes a job's machines away, after this much notice, and runs it again on new ones.
func (c *Cloud) RestartJob(id string, notice time.Duration) {
	c.locked(func() { c.job(id).strike(blow{grace: notice}) })
}

// AddToLog gives Cloud Logging some lines of a job's output.
func (c *Cloud) AddToLog(id, output string) {
	c.locked(func() {
		j := c.job(id)
		for line := range strings.Lines(output) {
			j.log = slices.Insert(j.log, 0, any(object{"jsonPayload": object{"message": line}}))
		}
	})
}

// Jobs returns each job's state and its images.
func (c *Cloud) Jobs() (jobs []string) {
	c.locked(func() {
		for _, j := range c.jobs {
			jobs = append(jobs, fmt.Sprint(j.body["state"], " ", dig[string](j.body, "jobSpec.workerPoolSpecs.0.containerSpec.imageUri")))
		}
	})
	return jobs
}

func now() string { return time.Now().UTC().Format("2006-01-02T15:04:05.000000Z") }

func replicasOf(pool any) int {
	n, _ := strconv.Atoi(dig[string](pool, "replicaCount"))
	return n
}

func (c *Cloud) createJob(r call) any {
	c.serial++
	j := &job{id: itoa(7000 + c.serial), body: r.body, blows: make(chan blow, 4)}
	pools := dig[[]any](r.body, "jobSpec.workerPoolSpecs")
	if len(pools) == 0 || len(pools) > 4 || replicasOf(pools[0]) != 1 {
		return refuse(http.StatusBadRequest, "There must be one to four worker pools, and one replica in the first.")
	}
	for _, pool := range pools {
		j.gpus += replicasOf(pool) * int(dig[float64](pool, "machineSpec.acceleratorCount"))
		if strings.Contains(fmt.Sprint(dig[object](pool, "containerSpec")), "$(") {
			c.t.Error("Vertex AI may expand the $( in the container's command")
		}
	}
	maps.Copy(j.body, object{"name": fmt.Sprintf("projects/%s/locations/%s/customJobs/%s", Number, Region, j.id), "state": "JOB_STATE_QUEUED", "createTime": now()})
	c.jobs = append(c.jobs, j)
	c.later(func() {
		state, message := c.runJob(j)
		c.locked(func() {
			j.body["state"] = "JOB_STATE_" + state
			j.body["endTime"] = now()
			if message != "" {
				j.body["error"] = object{"code": 3, "message": message}
			}
		})
	})
	return j.body
}

func (c *Cloud) gpusInUse() (used int) {
	for _, j := range c.jobs {
		if j.body["state"] == "JOB_STATE_RUNNING" {
			used += j.gpus
		}
	}
	for _, m := range c.machines {
		used += m.gpus
	}
	return used
}

// admit starts a job's clock once there is capacity, and returns its replicas.
func (c *Cloud) admit(j *job) (replicas []host, timeout time.Duration) {
	if c.gpusInUse()+j.gpus > c.GPUs {
		return nil, 0
	}
	j.body["state"], j.body["startTime"] = "JOB_STATE_RUNNING", now()
	pools, cluster := dig[[]any](j.body, "jobSpec.workerPoolSpecs"), map[string][]string{}
	account := cmp.Or(dig[string](j.body, "jobSpec.serviceAccount"), vertexAgent)
	hasFuse := !c.NoFuse && c.may(tokens[account], "storage.objects.get", "")
	nameOf := func(pool, index int) string { return fmt.Sprintf("training-%s-workerpool%d-%d", j.id, pool, index) }
	for p, pool := range pools {
		for i := range replicasOf(pool) {
			cluster["workerpool"+itoa(p)] = append(cluster["workerpool"+itoa(p)], nameOf(p, i)+":2222")
		}
	}
	for p, pool := range pools {
		for i := range replicasOf(pool) {
			spec, _ := json.Marshal(object{"cluster": cluster, "environment": "cloud", "task": object{"type": "workerpool" + itoa(p), "index": i}})
			h := host{
				name: nameOf(p, i), env: []string{"CLUSTER_SPEC=" + string(spec), "CLOUD_ML_JOB_ID=" + j.id, "CLOUD_ML_PROJECT_ID=" + Number},
				gpus: int(dig[float64](pool, "machineSpec.acceleratorCount")), driver: "/usr/local/nvidia/bin", fuse: hasFuse,
				metadata: func(string) (string, bool) { return "", false }, account: account,
			}
			for _, word := range dig[[]any](pool, "containerSpec.command") {
				h.argv = append(h.argv, word.(string))
			}
			if len(pools) > 1 {
				h.env = append(h.env, `TF_CONFIG={"cluster":{}}`)
			}
			if c.NoShell {
				h.argv[0] = "/image/has/no" + h.argv[0]
			}
			replicas = append(replicas, h)
		}
	}
	timeout, _ = time.ParseDuration(dig[string](j.body, "jobSpec.scheduling.timeout"))
	return replicas, timeout
}

// runJob follows Google's account of the service: a container that fails is restarted at
// once, a second failure ends the job, and so does the success of the first replica.
func (c *Cloud) runJob(j *job) (state, message string) {
	var replicas []host
	var timeout time.Duration
	var image string
	for replicas == nil {
		select {
		case b := <-j.blows:
			return b.state, b.message
		case <-c.closing:
			return "CANCELLED", ""
		case <-time.After(100 * time.Millisecond):
			c.locked(func() {
				replicas, timeout = c.admit(j)
				image = dig[string](j.body, "jobSpec.workerPoolSpecs.0.containerSpec.imageUri")
			})
		}
	}
	if strings.Contains(image, ".pkg.dev/") { // no image is ever pulled: the containers see this machine's files
		if _, err := remote.Image(c.inRegistry(image), asUser); err != nil {
			return "FAILED", "The image was not found: " + err.Error()
		}
	}
	defer time.AfterFunc(timeout, func() { j.strike(blow{"CANCELLED", "CANCELED", Grace}) }).Stop()
	for {
		if b := c.runReplicas(j, replicas); b.state != "" {
			return b.state, b.message
		}
	}
}

func (c *Cloud) runReplicas(j *job, replicas []host) (b blow) {
	hosts, failures, exits := make([]*host, len(replicas)), map[int]int{}, make(chan int, 2*len(replicas))
	start := func(i int) {
		h := c.boot(new(replicas[i]))
		hosts[i] = h
		go func() {
			<-h.ended
			exits <- i
		}()
	}
	for i := range replicas {
		start(i)
	}
	defer func() { c.halt(b.grace, hosts...) }()
	for {
		select {
		case b := <-j.blows:
			return b
		case <-c.closing:
			return blow{state: "CANCELLED"}
		case i := <-exits:
			h := hosts[i]
			c.t.Logf("%s exited with %d: %s", h.name, h.code, &h.output)
			c.AddToLog(j.id, h.output.String())
			switch {
			case h.code == 0 && i == 0:
				return blow{state: "SUCCEEDED"}
			case h.code == 0:
			case failures[i] > 0:
				return blow{state: "FAILED", message: fmt.Sprintf("The replica %s exited with a non-zero status of %d.", h.name, h.code)}
			default:
				failures[i]++
				start(i)
			}
		}
	}
}
