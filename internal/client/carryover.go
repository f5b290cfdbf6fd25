package client

import (
	"context"
	"fmt"
	"strings"

	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/lib/text"
	"github.com/sortie/sortie/internal/lib/units"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run"
	"github.com/sortie/sortie/internal/store/input"
	"github.com/sortie/sortie/internal/store/mirror"
	"github.com/sortie/sortie/internal/store/snapshot"
	"github.com/sortie/sortie/internal/store/workspace"
	"github.com/sortie/sortie/internal/target"
)

// checkInherited finds the files that a rerun starts from. It returns what the user should know of them.
func (c *Client) checkInherited(ctx context.Context, checked *Checked, source target.Target, was *plan.Plan) (notes []string, err error) {
	files, err := fetch(ctx, c, func() (target.Files, error) { return source.Files(ctx, was.ID) })
	if err != nil {
		return nil, err
	}
	if files.Warnings != nil {
		checked.Problems.Add(problem.Warnf(problem.Incomplete, "in run %s, %s", was.ID, strings.Join(files.Warnings, "; ")).WithFix("make sure that the job can go on without them"))
	}
	// In format 1 every node had a folder of its own. They become one, unless that would lose a file.
	isFormatOne := was.Workspace == ""
	if clashes := workspace.Clashes(files.Listing); isFormatOne && clashes != nil {
		checked.Plan.Workspace = plan.PerNode
		notes = append(notes, fmt.Sprintf("each node keeps a folder of its own, since they have their own %s", text.Some(clashes, 3)))
	}
	checked.inherited = workspace.Inherit(checked.Plan, files.Listing, isFormatOne)
	return notes, nil
}

// carryOver brings an earlier run's code, and the files that are inherited, to the new run's store. It returns where those files then lie.
func (c *Client) carryOver(ctx context.Context, checked *Checked) (mirror.Listing, error) {
	p := checked.Plan
	source, err := c.reach(c.whereIs(*checked.earlier))
	if err != nil || source == checked.target {
		return checked.inherited, err
	}
	c.report.Say("copying the code of run %s from %s", checked.earlier.Run.ID, checked.earlier.Where.Name)
	if err := snapshot.Copy(ctx, checked.target.Store(), checked.Report.Packs, source.Store(), p.Snapshot); err != nil {
		return mirror.Listing{}, err
	}
	for _, tree := range p.Trees() {
		if err := input.Copy(ctx, checked.target.Cache(), source.Cache(), tree); err != nil {
			return mirror.Listing{}, err
		}
	}
	if p.Inherits {
		count, bytes := checked.inherited.Totals()
		c.report.Say("copying its %s, %s", text.Count(count, "file"), units.Size(bytes))
	}
	return mirror.Copy(ctx, checked.target.Store(), run.Folder(p.ID).Staged(), source.Store(), checked.inherited)
}
