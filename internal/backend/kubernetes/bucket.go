package kubernetes

import (
	"context"
	_ "embed"
	"fmt"
	"strings"
	"time"

	"github.com/sortie/sortie/internal/backend"
	"github.com/sortie/sortie/internal/cloud/aws"
	"github.com/sortie/sortie/internal/cloud/google"
	"github.com/sortie/sortie/internal/env/shell"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/lib/units"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/store"
	"github.com/sortie/sortie/internal/store/gcs"
	"github.com/sortie/sortie/internal/store/s3"
)

// A bucket is a store as pods reach it.
type bucket interface {
	// check finds what would keep runs from the bucket. survey does the same, and may take longer.
	check(ctx context.Context) problem.List
	survey(ctx context.Context) problem.List
	// checkLife finds what would keep pods from the bucket before this much time has passed.
	checkLife(ctx context.Context, needed time.Duration) problem.List
	// flags lead the runner to the store.
	flags() []string
	// fetch returns a script that writes a key's value to a file.
	fetch(key, file string) string
	// secretData returns what the run's Secret must hold for the bucket's sake, and secretFiles says where pods have that.
	secretData(ctx context.Context, runnerKey string) (map[string][]byte, error)
	secretFiles() []object
	// variables returns the commands that point the runner at those files.
	variables() []string
}

// bucketOf returns nil if the store is no bucket.
func bucketOf(c backend.Config, s store.Store) bucket {
	switch s := s.(type) {
	case *s3.Store:
		return s3Bucket{store: s, settings: settingsOf(c.Options)}
	case gcs.Vault:
		forPods := s.Store
		if endpoint := settingsOf(c.Options).PodEndpoint; endpoint != "" {
			forPods = gcs.Open(&google.Project{Client: google.Connect(endpoint, nil)}, s.Address())
		}
		return googleBucket{store: s.Store, forPods: forPods}
	}
	return nil
}

const (
	fetchContainer = "fetch"
	runnerFolder   = "/sortie/bin"
	fetchedRunner  = runnerFolder + "/runner"
)

// addFetcher gives a pod a first container that fetches the runner. It has the target's
// image, so that the job's own needs nothing but a shell.
func (b *Backend) addFetcher(t *template, p *plan.Plan, amounts map[string]string) {
	t.mount("runner", runnerFolder, object{"emptyDir": object{}})
	script := b.bucket.fetch(runnerKey(p), fetchedRunner) + "\nchmod 755 " + fetchedRunner
	t.fetcher = t.settings.container(fetchContainer, t.settings.helperImage(), script)

	// It runs before the job's container, so it adds nothing to what the pod asks for.
	own := object{"cpu": amounts["cpu"], "memory": amounts["memory"]}
	t.fetcher["resources"] = object{"requests": own, "limits": own}
}

func runnerKey(p *plan.Plan) string { return run.RunnerDir + "/" + p.Runner }

// A googleBucket is reached with the pod's own identity, as GKE gives it.
type googleBucket struct{ store, forPods *gcs.Store }

func (g googleBucket) check(ctx context.Context) problem.List {
	_, err := store.Entries(ctx, g.store, run.RunnerDir)
	return problem.From(err)
}

func (g googleBucket) survey(ctx context.Context) problem.List { return g.check(ctx) }

func (googleBucket) checkLife(context.Context, time.Duration) problem.List { return nil }

func (g googleBucket) flags() []string { return g.forPods.Flags() }

func (g googleBucket) fetch(key, file string) string {
	complaint := "sortie: the pod's identity cannot read " + g.store.Address() + "; give it roles/storage.objectAdmin there"
	return gcs.Shell() + fmt.Sprintf("persist download %s %s || { echo %s >&2; exit 1; }",
		g.forPods.DownloadURL(key), file, text.Quote(complaint))
}

func (googleBucket) secretData(context.Context, string) (map[string][]byte, error) { return nil, nil }

func (googleBucket) secretFiles() []object { return nil }

func (googleBucket) variables() []string { return nil }

// An s3Bucket is reached with the user's credentials, unless the pods have their own.
type s3Bucket struct {
	store    *s3.Store
	settings settings
}

// The parts of a run's Secret that lead to S3. They are files, so that a job which prints its variables shows no key.
const (
	awsVariablesKey   = "aws-variables"
	awsCredentialsKey = "aws-credentials"
	awsAuthorityKey   = "aws-ca"
	runnerURLKey      = "runner-url"
)

func (b s3Bucket) check(ctx context.Context) problem.List { return problem.From(b.store.Check(ctx)) }

func (b s3Bucket) survey(ctx context.Context) problem.List { return problem.From(b.store.Probe(ctx)) }

// checkLife refuses to hand pods credentials that the run could outlast, since it would then lose its results.
func (b s3Bucket) checkLife(ctx context.Context, needed time.Duration) problem.List {
	grant, err := b.store.Grant(ctx)
	if err != nil || !grant.IsTemporary {
		return nil //nolint:nilerr // The store's own check reports an error.
	}
	left := time.Until(grant.Expires).Truncate(time.Minute)
	life := "end in " + units.Duration(left)
	if grant.Expires.IsZero() {
		life = "are temporary"
	}

	if b.settings.PodIdentity || !grant.Expires.IsZero() && left > needed {
		const message = "your credentials for S3 %s, so the run fails if it has to wait for long"
		return problem.List{problem.Warnf(problem.BucketAccessDenied, message, life).
			WithFix("if it may, submit it with keys that last")}
	}
	const message = "your credentials for S3 %s, and the run may need to save for %s"
	const fix = "use keys that last, or a shorter time limit; or give the pods a role, and set `pod_identity: true` in the target"
	return problem.List{problem.Errorf(problem.BucketAccessDenied, message, life, units.Duration(needed)).WithFix(fix)}
}

func (b s3Bucket) flags() []string { return []string{"--root", b.store.Address()} }

//go:embed fetch.sh
var fetchScript string

// fetch needs no key, since the Secret has the runner's address.
func (s3Bucket) fetch(_, file string) string {
	variables := fmt.Sprintf("address=%[1]s/%[2]s authority=%[1]s/%[3]s file=%[4]s\n", secretsPath, runnerURLKey, awsAuthorityKey, file)
	return variables + strings.TrimSpace(strings.ReplaceAll(fetchScript, "\r", "")) // A Windows checkout may have added them.
}

func (b s3Bucket) secretData(ctx context.Context, runnerKey string) (map[string][]byte, error) {
	grant, err := b.store.Grant(ctx)
	if err != nil {
		return nil, err
	}
	variables := shell.Environ(grant.Variables)
	signer := b.store
	if endpoint := b.settings.PodEndpoint; endpoint != "" { // A signature covers the host.
		variables["AWS_ENDPOINT_URL"] = endpoint
		signer = s3.Open(aws.Connect(variables), b.store.Address(), run.IsSecrets)
	}
	address, err := signer.SignedURL(ctx, runnerKey, s3.MaxURLLife)
	if err != nil {
		return nil, err
	}

	exported := variables.Only("AWS_REGION", "AWS_ENDPOINT_URL")
	if grant.CABundle != nil {
		exported["AWS_CA_BUNDLE"] = secretsPath + "/" + awsAuthorityKey
	}
	var credentials string
	if !b.settings.PodIdentity {
		const format = "[default]\naws_access_key_id = %s\naws_secret_access_key = %s\n"
		credentials = fmt.Sprintf(format, variables["AWS_ACCESS_KEY_ID"], variables["AWS_SECRET_ACCESS_KEY"])
		if token := variables["AWS_SESSION_TOKEN"]; token != "" {
			credentials += "aws_session_token = " + token + "\n"
		}
		exported["AWS_SHARED_CREDENTIALS_FILE"] = secretsPath + "/" + awsCredentialsKey
	}
	return map[string][]byte{
		awsVariablesKey:   []byte(shell.Export(exported).Script),
		awsCredentialsKey: []byte(credentials),
		awsAuthorityKey:   append([]byte{}, grant.CABundle...),
		runnerURLKey:      []byte(address + "\n"),
	}, nil
}

func (s3Bucket) secretFiles() []object {
	var files []object
	for _, key := range []string{awsVariablesKey, awsCredentialsKey, awsAuthorityKey, runnerURLKey} {
		files = append(files, object{"key": key, "path": key})
	}
	return files
}

func (s3Bucket) variables() []string { return []string{". " + secretsPath + "/" + awsVariablesKey} }
