package gcs

import (
	"bytes"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"strings"
	"time"

	"google.golang.org/api/secretmanager/v1"

	"github.com/sortie/sortie/internal/cloud/google"
	"github.com/sortie/sortie/internal/lib/backoff"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/store"
)

// MaxSecretSize is the most that Secret Manager holds in one value.
const MaxSecretSize = 64 << 10

// VaultPermissions are what a user needs to give a run secrets.
var VaultPermissions = []string{"secretmanager.secrets.create", "secretmanager.secrets.delete", "secretmanager.secrets.setIamPolicy", "secretmanager.versions.add"}

// A Vault is a store that keeps each run's secrets in Secret Manager. The bucket holds only a reference to them.
type Vault struct {
	*Store
	// IsSecret picks the keys that hold secrets. Their folder's name must be unique, and fit for a label.
	IsSecret func(key string) bool
}

type reference struct {
	Name string `json:"name"`
}

func (v Vault) secrets() *secretmanager.ProjectsSecretsService {
	return google.Open(v.project.Client, secretmanager.NewService).Projects.Secrets
}

// CheckAPI checks that Secret Manager is enabled.
func (v Vault) CheckAPI(ctx context.Context) problem.List {
	_, err := v.secrets().List("projects/" + v.project.ID).PageSize(1).Context(ctx).Do()
	return google.Required(err, v.project.ID, "Secret Manager")
}

// Lend stores a secret that one service account may read and delete. Should nobody delete it, Google does after life.
func (v Vault) Lend(ctx context.Context, key string, data []byte, account, region string, life time.Duration) error {
	owner := path.Base(path.Dir(key))
	id, secrets := "sortie-"+owner, v.secrets()
	name := fmt.Sprintf("projects/%s/secrets/%s", v.project.ID, id)
	if err := store.PutJSON(ctx, v.Store, key, reference{name}); err != nil { // first, so that whatever follows can be deleted
		return err
	}
	_, err := secrets.Create("projects/"+v.project.ID, &secretmanager.Secret{
		Labels: map[string]string{"sortie-run": owner}, Ttl: fmt.Sprintf("%ds", int(life.Seconds())),
		Replication: &secretmanager.Replication{UserManaged: &secretmanager.UserManaged{Replicas: []*secretmanager.Replica{{Location: region}}}},
	}).SecretId(id).Context(ctx).Do()
	if err == nil || google.IsTaken(err) {
		payload := &secretmanager.SecretPayload{Data: base64.StdEncoding.EncodeToString(data)}
		_, err = secrets.AddVersion(name, &secretmanager.AddSecretVersionRequest{Payload: payload}).Context(ctx).Do()
	}
	if err == nil {
		binding := &secretmanager.Binding{Role: "roles/secretmanager.admin", Members: []string{google.Member(account)}}
		_, err = secrets.SetIamPolicy(name, &secretmanager.SetIamPolicyRequest{Policy: &secretmanager.Policy{Bindings: []*secretmanager.Binding{binding}}}).Context(ctx).Do()
	}
	return v.project.Explain(err, "store the run's secrets in Secret Manager")
}

// Put implements store.Store. A secret is stored by Lend alone.
func (v Vault) Put(ctx context.Context, key string, body *io.SectionReader) error {
	if v.IsSecret(key) {
		return fmt.Errorf("%s would put a secret in the bucket: %w", key, fs.ErrInvalid)
	}
	return v.Store.Put(ctx, key, body)
}

// Get implements store.Store.
func (v Vault) Get(ctx context.Context, key string, off int64) (io.ReadCloser, error) {
	if !v.IsSecret(key) {
		return v.Store.Get(ctx, key, off)
	}
	var ref reference
	if err := store.GetJSON(ctx, v.Store, key, &ref); err != nil {
		return nil, err
	}
	version, err := v.access(ctx, ref.Name)
	if err != nil {
		return nil, err
	}
	data, err := base64.StdEncoding.DecodeString(version.Payload.Data)
	return io.NopCloser(bytes.NewReader(data[min(int(off), len(data)):])), err
}

// grantPatience is how long a new grant may take to arrive. Google says that it can be 7 minutes.
const grantPatience = 8 * time.Minute

// access reads a secret. A machine can be up before the grant that Lend has made is in force, so a refusal is tried again.
func (v Vault) access(ctx context.Context, name string) (*secretmanager.AccessSecretVersionResponse, error) {
	deadline := time.Now().Add(grantPatience)
	pause := backoff.Backoff{Min: 200 * time.Millisecond, Max: 15 * time.Second}
	for {
		version, err := v.secrets().Versions.Access(name + "/versions/latest").Context(ctx).Do()
		err = v.project.Explain(err, "read the run's secrets from Secret Manager")
		if !problem.Has(err, problem.CloudPermissionDenied) || time.Now().After(deadline) || pause.Wait(ctx) != nil {
			return version, err
		}
	}
}

// Delete implements store.Store.
func (v Vault) Delete(ctx context.Context, key string) error {
	for _, candidate := range []string{key, key + "/secrets"} {
		if !v.IsSecret(candidate) {
			continue
		}
		var ref reference
		err := store.GetJSON(ctx, v.Store, candidate, &ref)
		// A job can write to the bucket, and must not have the user delete other secrets.
		if err == nil && strings.HasSuffix(ref.Name, "/secrets/sortie-"+path.Base(path.Dir(candidate))) {
			_, err = v.secrets().Delete(ref.Name).Context(ctx).Do()
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) && !google.IsMissing(err) {
			return v.project.Explain(err, "delete the run's secrets from Secret Manager")
		}
	}
	return v.Store.Delete(ctx, key)
}
