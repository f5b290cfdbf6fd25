package gcs

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"strings"
	"time"

	"github.com/sortie/sortie/internal/cloud/google"
	"github.com/sortie/sortie/internal/cloud/google/api"
	"github.com/sortie/sortie/internal/lib/backoff"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/store"
)

// MaxSecretSize is the most that Secret Manager holds in one value.
const MaxSecretSize = 64 << 10

// VaultPermissions are what a user needs to give a run secrets.
var VaultPermissions = []string{
	"secretmanager.secrets.create",
	"secretmanager.secrets.delete",
	"secretmanager.secrets.setIamPolicy",
	"secretmanager.versions.add",
}

// A Vault is a store that keeps each run's secrets in Secret Manager. The bucket holds only a reference to them.
type Vault struct {
	*Store
	// IsSecret picks the keys that hold secrets. Their folder's name must be unique, and fit for a label.
	IsSecret func(key string) bool
}

// A reference is what the bucket holds in place of a secret.
type reference struct {
	Name string `json:"name"`
}

// ownerOf returns the name of the folder that holds a secret's key.
func ownerOf(key string) string { return path.Base(path.Dir(key)) }

// secretID returns the last part of the name under which Secret Manager keeps a key's value.
func secretID(key string) string { return "sortie-" + ownerOf(key) }

// CheckAPI checks that Secret Manager is enabled.
func (v Vault) CheckAPI(ctx context.Context) problem.List {
	return google.Required(v.project.API.ProbeSecrets(ctx, v.project.ID), v.project.ID, "Secret Manager")
}

// A Loan says who gets a secret, where it is kept, and for how long.
type Loan struct {
	// Account is the one service account that may read and delete it.
	Account string
	Region  string
	// Life is the time after which Google deletes it, should nobody else have.
	Life time.Duration
}

// Lend stores a secret. It may be repeated.
func (v Vault) Lend(ctx context.Context, key string, data []byte, loan Loan) error {
	// The reference comes first, so that whatever follows can be deleted.
	name := fmt.Sprintf("projects/%s/secrets/%s", v.project.ID, secretID(key))
	if err := store.PutJSON(ctx, v.Store, key, reference{name}); err != nil {
		return err
	}

	const doing = "store the run's secrets in Secret Manager"
	err := v.project.API.CreateSecret(ctx, v.project.ID, secretID(key), &api.Secret{
		Labels:      map[string]string{google.RunLabel: ownerOf(key)},
		Replication: api.Replication{UserManaged: api.ChosenReplicas{Replicas: []api.Replica{{Location: loan.Region}}}},
		TTL:         api.Seconds(loan.Life),
	})
	if err != nil && !google.IsTaken(err) {
		return v.project.Explain(err, doing)
	}

	value := &api.SecretValue{Payload: api.SecretPayload{Data: data}}
	if err := v.project.API.AddSecretValue(ctx, name, value); err != nil {
		return v.project.Explain(err, doing)
	}

	binding := api.Binding{Role: "roles/secretmanager.admin", Members: []string{google.Member(loan.Account)}}
	err = v.project.API.SetSecretPolicy(ctx, name, &api.Policy{Bindings: []api.Binding{binding}})
	return v.project.Explain(err, doing)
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
	data, err := v.access(ctx, ref.Name)
	if err != nil {
		return nil, err
	}
	rest := data[min(off, int64(len(data))):]
	return io.NopCloser(bytes.NewReader(rest)), nil
}

// grantTimeout is how long a new grant may take to arrive. Google says that it can be 7 minutes.
const grantTimeout = 8 * time.Minute

// access reads a secret. A machine can be up before the grant that Lend has made is in force,
// so a refusal is tried again.
func (v Vault) access(ctx context.Context, name string) ([]byte, error) {
	deadline := time.Now().Add(grantTimeout)
	pause := backoff.Backoff{Min: 200 * time.Millisecond, Max: 15 * time.Second}
	for {
		value, err := v.project.API.GetSecretValue(ctx, name)
		if err == nil {
			return value.Payload.Data, nil
		}

		err = v.project.Explain(err, "read the run's secrets from Secret Manager")
		if !problem.Has(err, problem.CloudPermissionDenied) || time.Now().After(deadline) {
			return nil, err
		}
		if pause.Wait(ctx) != nil {
			return nil, err
		}
	}
}

// Delete implements store.Store. The key may be a secret's, or that of the folder which holds one.
func (v Vault) Delete(ctx context.Context, key string) error {
	for _, candidate := range []string{key, key + "/secrets"} {
		if !v.IsSecret(candidate) {
			continue
		}
		err := v.deleteSecret(ctx, candidate)
		if err != nil && !errors.Is(err, fs.ErrNotExist) && !google.IsMissing(err) {
			return v.project.Explain(err, "delete the run's secrets from Secret Manager")
		}
	}
	return v.Store.Delete(ctx, key)
}

func (v Vault) deleteSecret(ctx context.Context, key string) error {
	var ref reference
	if err := store.GetJSON(ctx, v.Store, key, &ref); err != nil {
		return err
	}
	// A job can write to the bucket, and must not have the user delete other secrets.
	if !strings.HasSuffix(ref.Name, "/secrets/"+secretID(key)) {
		return nil
	}
	return v.project.API.DeleteSecret(ctx, ref.Name)
}
