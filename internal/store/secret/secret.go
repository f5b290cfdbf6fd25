// Package secret keeps a run's secret values for as long as it lasts, and out of its logs.
package secret

import (
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"os"

	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/store"
	"github.com/sortie/sortie/internal/store/dir"
)

// Values maps the names of secrets to their values. A role that has a value of its own has it under "role/NAME".
type Values map[string]text.Raw

type file struct {
	Values Values `json:"values"`
}

// Write stores the values, if there are any, in a file that only the user can read.
func (v Values) Write(ctx context.Context, s store.Store, key string) error {
	if len(v) == 0 {
		return nil
	}
	return s.Put(ctx, key, store.Bytes(v.Encode()))
}

// Encode returns the values as Read expects them.
func (v Values) Encode() []byte {
	data, _ := store.Encode(file{Values: v}) // It is plain data.
	return data
}

// Decode undoes Encode.
func Decode(data []byte) (Values, error) {
	var f file
	err := json.Unmarshal(data, &f)
	return f.Values, err
}

// FolderVariable names a folder in which a platform has put a run's secrets, under their key, in place of the store.
const FolderVariable = "SORTIE_SECRETS_FOLDER"

// Read returns the values that Write stored, or that the platform has provided, if there are any.
func Read(ctx context.Context, s store.Store, key string) (Values, error) {
	if folder := dir.Store(os.Getenv(FolderVariable)); folder != "" {
		// A job may itself submit runs, whose secrets are not there.
		if isProvided, _ := store.Exists(ctx, folder, key); isProvided {
			s = folder
		}
	}

	var f file
	err := store.GetJSON(ctx, s, key, &f)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return f.Values, err
}

// Set gives one of a role's secrets its value.
func (v Values) Set(role *plan.Role, name, value string) {
	if shared, isSet := v[name]; isSet && shared != text.Raw(value) {
		name = role.Name + "/" + name
	}
	v[name] = text.Raw(value)
}

// Of returns a role's secrets as variables.
func (v Values) Of(role *plan.Role) map[string]string {
	env := map[string]string{}
	for _, name := range role.Secrets {
		value, isOwn := v[role.Name+"/"+name]
		if !isOwn {
			value = v[name]
		}
		env[name] = string(value)
	}
	return env
}
