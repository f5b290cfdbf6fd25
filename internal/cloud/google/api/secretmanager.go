package api

import "context"

// A Secret is a name in Secret Manager, whose values are its versions.
type Secret struct {
	Labels      map[string]string `json:"labels,omitempty"`
	Replication Replication       `json:"replication,omitzero"`
	TTL         string            `json:"ttl,omitempty"`
}

// Replication says where a secret is kept.
type Replication struct {
	UserManaged ChosenReplicas `json:"userManaged,omitzero"`
}

// ChosenReplicas lists those places.
type ChosenReplicas struct {
	Replicas []Replica `json:"replicas,omitempty"`
}

// A Replica is one of them.
type Replica struct {
	Location string `json:"location,omitempty"`
}

// A SecretValue is what a version holds.
type SecretValue struct {
	Payload SecretPayload `json:"payload,omitzero"`
}

// A SecretPayload is its bytes.
type SecretPayload struct {
	Data []byte `json:"data,omitempty"`
}

func secretURL(name string) string {
	return "https://secretmanager.googleapis.com/v1/" + escapeName(name)
}

// ProbeSecrets fails if secrets cannot be listed.
func (c Client) ProbeSecrets(ctx context.Context, project string) error {
	return c.do(ctx, get(secretURL("projects/"+project+"/secrets")).with("pageSize", "1"))
}

// CreateSecret makes a secret that has no value yet.
func (c Client) CreateSecret(ctx context.Context, project, id string, secret *Secret) error {
	return c.do(ctx, post(secretURL("projects/"+project+"/secrets"), secret).with("secretId", id))
}

// AddSecretValue gives a secret a new version.
func (c Client) AddSecretValue(ctx context.Context, name string, value *SecretValue) error {
	return c.do(ctx, post(secretURL(name)+":addVersion", value))
}

// GetSecretValue returns a secret's latest version.
func (c Client) GetSecretValue(ctx context.Context, name string) (*SecretValue, error) {
	return fetch[SecretValue](ctx, c, get(secretURL(name)+"/versions/latest:access"))
}

// SetSecretPolicy replaces the policy on a secret.
func (c Client) SetSecretPolicy(ctx context.Context, name string, policy *Policy) error {
	return c.do(ctx, post(secretURL(name)+":setIamPolicy", map[string]*Policy{"policy": policy}))
}

// DeleteSecret deletes a secret, with all of its versions.
func (c Client) DeleteSecret(ctx context.Context, name string) error {
	return c.do(ctx, remove(secretURL(name)))
}
