package cli

import (
	"context"

	"github.com/sortie/sortie/internal/client"
	"github.com/sortie/sortie/internal/lib/problem"
	"github.com/sortie/sortie/internal/plan"
	"github.com/sortie/sortie/internal/run"
)

// A serviceForwarder makes the services of a run that is being followed reachable from this machine.
type serviceForwarder struct {
	console   *console
	forwarder *client.Forwarder
	// pending holds the services that are still to be forwarded.
	pending []plan.Service
}

func newServiceForwarder(con *console, r *client.Run, p *plan.Plan) *serviceForwarder {
	s := &serviceForwarder{console: con, forwarder: r.NewForwarder(p)}
	if p.Target.Traits.HidesNodes() || p.Sweep != nil {
		return s // sortie has no path to a platform's machines, and a sweep's processes are its trials'.
	}
	for _, role := range p.Roles {
		for _, service := range role.Services {
			if service.Port != 0 {
				s.pending = append(s.pending, service)
			}
		}
	}
	return s
}

// update takes each view of the run. The ports stay open until ctx ends.
func (s *serviceForwarder) update(ctx context.Context, view run.View) {
	s.forwarder.Update(view)
	// Until the services have their ports, a listener here could take those from them.
	if !hasStartedProcesses(view) {
		return
	}
	for _, service := range s.pending {
		s.forward(ctx, service)
	}
	s.pending = nil
}

func (s *serviceForwarder) forward(ctx context.Context, service plan.Service) {
	url, err := s.forwarder.ListenOnSamePortIfFree(ctx, service.Port, plan.Process{Role: service.Name})
	if err != nil {
		s.console.Say("cannot forward %s: %s", service.Name, problem.First(err).Message)
		return
	}
	s.console.Say("%s is at %s", service.Name, url)
}
