package slurm

import (
	"context"
	"os/user"
)

// An association is an account of the user's, with the list of its QOS.
type association struct{ account, qos string }

func (b *Backend) associations(ctx context.Context) []association {
	var all []association
	for _, row := range b.askAccounting(ctx, "associations", "user="+b.userName(), "format=account,qos") {
		all = append(all, association{account: row[0], qos: row[1]})
	}
	return all
}

// defaultAccount returns the account of a job that names none, or "".
func (b *Backend) defaultAccount(ctx context.Context) string {
	users := b.askAccounting(ctx, "user", "name="+b.userName(), "format=user,defaultaccount")
	if len(users) == 0 {
		return ""
	}
	return users[len(users)-1][1]
}

// askAccounting returns rows of two fields. A site without accounting has none.
func (b *Backend) askAccounting(ctx context.Context, query ...string) [][]string {
	args := append([]string{"--noheader", "--parsable2", "show"}, query...)
	output, _ := b.tools.output(ctx, "sacctmgr", args...)
	return rows(output, 2)
}

func (b *Backend) userName() string {
	if env, err := b.tools.env(); err == nil && env["USER"] != "" {
		return env["USER"]
	}
	if me, err := user.Current(); err == nil {
		return me.Username
	}
	return ""
}
