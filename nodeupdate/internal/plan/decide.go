package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	mcv1 "github.com/nodekiln/kiln/api/machineconfiguration/v1"
	"github.com/nodekiln/kiln/nodeupdate/internal/store"
)

// planner holds a copy of the facts. Its rules change that copy's Record as they go.
type planner struct {
	Facts
	wait       time.Duration
	disruption mcv1.Disruption
	states     []State
	// verified says that this decision has found the last reboot good.
	verified bool
}

// Decide returns the next step.
func Decide(facts Facts) Decision {
	p := &planner{Facts: facts, wait: pollIdle}
	p.Record.Images = slices.Clone(p.Record.Images)
	p.trackState()
	decision := p.decide()
	p.trackState()
	decision.Record, decision.States, decision.Wait, decision.Disruption = p.Record, p.states, p.wait, p.disruption
	return *decision
}

// decide first finishes what is in progress, and only then turns to the desired state. The first rule that returns
// a decision wins.
func (p *planner) decide() *Decision {
	rules := []func() *Decision{
		p.awaitShutdown, p.awaitKubeadm, p.reportHostError, p.recordDesired, p.finishLiveUpdate, p.repair, p.verifyBoot,
		p.clearGuard, p.endTrial, p.standDownRivals, p.keepImages, p.awaitAPI, p.rebootAsRequested,
	}
	for _, rule := range rules {
		if decision := rule(); decision != nil {
			return decision
		}
		p.trackState()
	}
	decision := p.followDesired()
	p.trackState()
	if decision.Phase == mcv1.PhaseRebooting || decision.Reason == mcv1.NodeReasonRebootFailed {
		return decision
	}
	// No reboot is in progress, so the controller may uncordon the node as soon as the status says so. First undo the
	// preparations for one, so that an unplanned reboot does not apply the image.
	if staging := p.Record.Staging.Image; p.Host.Activated && !staging.IsZero() && !sameImage(staging, p.Live) {
		return p.try(Discard)
	}
	if p.Record.Boot.From == p.BootID {
		p.Record.Boot = store.Boot{}
		if clearing := cmp.Or(p.clearGuard(), p.endTrial()); clearing != nil {
			return clearing
		}
	}
	return decision
}

func (p *planner) reportHostError() *Decision {
	switch {
	case p.HostError == "":
		return nil
	case p.Rebooted():
		return p.unconfirmed(p.HostError)
	}
	return p.blocked(Problem{mcv1.NodeReasonHostError, p.HostError})
}

func (p *planner) awaitAPI() *Decision {
	if !p.Offline {
		return nil
	}
	return p.blocked(Problem{mcv1.NodeReasonHostError, "waiting for the API server"})
}

// recordDesired updates the record for the current target, and drops what applied only to earlier ones.
func (p *planner) recordDesired() *Decision {
	if p.Offline || p.Target.Image.IsZero() {
		return nil
	}
	p.carryKubeadmFailure()
	if p.Record.Failure.Reason != "" && p.Record.Failure.Target != p.Target {
		p.Record.Failure.Superseded = true
	}
	if p.Record.Missed.Target != p.Target {
		p.Record.Missed = store.Missed{}
	}
	switch {
	case p.Spec.Order.Action == mcv1.ActionStage && !p.Runs(p.Target.Image):
		// With the action Stage, the controller knows that the node does not run the image, and will drain it before it
		// asks for a reboot. Rebooting for this target is safe again.
		p.Record.Completed = store.Target{}
	case p.ReportedDone:
		// A node that was reinstalled under its old name has lost its record, and learns from the status that it completed
		// this target.
		p.Record.Completed = p.Target
	}
	p.recordImages()
	return nil
}

// repair corrects drift: once for each value of the repair annotation, or always if onDrift is Repair.
func (p *planner) repair() *Decision {
	requested := p.RepairRequest != "" && p.RepairRequest != p.Record.LastRepair
	if requested && len(p.Drift) == 0 {
		p.Record.LastRepair = p.RepairRequest
	}
	// Files that are wrong right after a boot are a failure of the image, which a repair would hide.
	automatic := p.Spec.OnDrift == mcv1.DriftRepair && !p.Rebooted()
	urgent := requested && p.Backoffs[Repair].Reason == ""
	if len(p.Drift) > 0 && (urgent || (requested || automatic) && p.mayRetry(Repair)) {
		return &Decision{Step: Repair}
	}
	return nil
}

// mayRetry says whether the step's backoff is over. If not, it schedules the next decision for when it is.
func (p *planner) mayRetry(step Step) bool {
	backoff, failed := p.Backoffs[step]
	left := backoff.At.Add(Delay(backoff.Count)).Sub(p.Now)
	if failed && left > 0 {
		p.requeueAfter(left)
		return false
	}
	return true
}

// try takes a step, or reports its last failure during its backoff.
func (p *planner) try(step Step) *Decision {
	if !p.mayRetry(step) {
		return p.blocked(p.Backoffs[step].Problem)
	}
	return &Decision{Step: step}
}

// requeueAfter has the daemon decide again after this time at the latest.
func (p *planner) requeueAfter(wait time.Duration) { p.wait = min(p.wait, wait) }

func (p *planner) blocked(problem Problem) *Decision {
	p.requeueAfter(pollWaiting)
	return &Decision{Phase: mcv1.PhaseBlocked, Problem: problem}
}

func (p *planner) fail(target store.Target, reason, message string) {
	p.Record.Failure = store.Failure{Target: target, Reason: reason, Message: message, Superseded: !p.Offline && p.Spec.Order != nil && target != p.Target}
}

func report(phase mcv1.NodePhase, format string, arguments ...any) *Decision {
	return &Decision{Phase: phase, Problem: Problem{Message: fmt.Sprintf(format, arguments...)}}
}

// beforeStep adds a step that may only begin once the decision's phase is published.
func (d *Decision) beforeStep(step Step) *Decision {
	d.Step, d.PublishFirst = step, true
	return d
}

// List joins the first few items for a message.
func List(items []string) string { return join(items, ", ", " and %d more") }

// DescribeDrift joins the first few entries of a drift, each of which is a sentence.
func DescribeDrift(drift []string) string { return join(drift, "; ", "; and %d more") }

func join(items []string, separator, more string) string {
	const most = 10
	if len(items) <= most {
		return strings.Join(items, separator)
	}
	return strings.Join(items[:most], separator) + fmt.Sprintf(more, len(items)-most)
}
