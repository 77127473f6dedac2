package plan

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	mcv1 "github.com/nodekiln/kiln/api/machineconfiguration/v1"
	"github.com/nodekiln/kiln/internal/text"
)

// DrainTimedOut begins the message of a node that was passed over at drainTimeout.
const DrainTimedOut = "its drain did not end within drainTimeout"

// checkingGates is a slot's message until a gate has refused.
const checkingGates = "checking the gates"

// advanceSlots takes each node that holds a slot as far as it can go.
func (p *planner) advanceSlots() {
	for _, s := range p.slots {
		p.advance(s)
	}
	p.slots = slices.DeleteFunc(p.slots, func(s *slot) bool { return p.slotOf[s.Name] == nil })
}

func (p *planner) advance(s *slot) {
	n := s.node
	if s.Step != mcv1.StepReleasing && (s.Digest != p.target.digest || s.underWay() && !p.target.aimed(n)) {
		// If the image is why a gate is shut, that gate would keep the node on it for good.
		s.Repair = s.Repair || s.heldByGate() && p.leavesUnproven(n)
		p.enter(s, mcv1.StepWaiting)
		s.Digest, s.Canary = p.target.digest, false
		p.out.Commit = true
	}
	switch {
	case s.Step == mcv1.StepReleasing:
		p.release(s)
	case s.Step == mcv1.StepFailed:
		p.stayFailed(s)
	case s.Step == mcv1.StepWaiting:
		p.regroup(s)
	case s.proving():
		p.prove(s)
	case n.permitted():
		p.await(s)
	default:
		p.prepare(s)
	}
}

// prepare holds and drains a node, and then lets it switch.
func (p *planner) prepare(s *slot) {
	n := s.node
	if why := p.reasonToStop(s); why != "" {
		p.callOff(s, why)
		return
	}
	needsDrain := s.Step != mcv1.StepApplying
	if !n.Marks.Held || needsDrain && !n.Cordoned {
		p.out.ConfirmPool = true // that the slot is still the node's
		s.Message = cmp.Or(s.Message, firstMessage(needsDrain))
		p.hold(s, needsDrain || n.OwnCordon)
		return
	}
	p.hold(s, n.OwnCordon)
	if !s.Repair && p.busy > p.maxUnavailable {
		s.Message = "waiting for other nodes to give up their slots"
		return
	}
	if needsDrain && !p.drain(s) {
		return
	}
	action := mcv1.ActionApplyLive
	if n.Disruption != mcv1.DisruptionNone && n.Disruption != mcv1.DisruptionDrain {
		action = mcv1.ActionBoot
	}
	p.out.ConfirmPool = true
	p.permit(n, action)
}

func firstMessage(needsDrain bool) string {
	if needsDrain {
		return "evicting its pods"
	}
	return "applying the image without a reboot"
}

// reasonToStop says why a node that has not yet been told to switch should not be.
func (p *planner) reasonToStop(s *slot) string {
	n := s.node
	switch {
	case p.frozen.holds():
		return "the rollout has stopped"
	case !n.is(mcv1.PhaseStaged) || n.Drift != "" && !p.recovery():
		return "it is no longer ready to take the image"
	case s.Step == mcv1.StepApplying && n.Disruption != mcv1.DisruptionNone:
		return "the update now needs a drain"
	case s.Repair && n.OwnCordon:
		return ""
	case s.Repair:
		return p.repairWait(n).message
	case !n.Ready:
		return "it became NotReady"
	case p.busy-p.leaving > p.maxUnavailable:
		return "too many other nodes are out of service"
	case p.controlPlaneWait(n).holds():
		return "another control-plane node is out of service"
	case n.Marks.Held && (n.Cordoned || s.Step == mcv1.StepApplying):
		return ""
	case n.Cordoned:
		return "somebody else cordoned it"
	case p.Pool.Spec.Paused:
		return "the pool is paused"
	}
	return p.windowWait(n).message
}

// drain reports whether the node is empty, and gives up on it at drainTimeout.
func (p *planner) drain(s *slot) bool {
	n, state := s.node, p.Drains[s.Name]
	if state.Done {
		return true
	}
	if state.Blocked && text.Cut(state.Message, maxMessage) != s.Message {
		p.warn(n, "DrainBlocked", "%s", state.Message)
		p.out.Commit = true
	}
	s.Message = cmp.Or(state.Message, s.Message, firstMessage(true))
	if p.reached(after(s.Since.Time, p.drainTimeout)) {
		why := fmt.Sprintf("%s (%s): %s", DrainTimedOut, p.drainTimeout, s.Message)
		p.warn(n, "DrainFailed", "Passed over, as %s", why)
		p.passOver(n, p.drainTimeout, why)
		p.callOff(s, why)
		return false
	}
	p.out.Drain = append(p.out.Drain, n)
	return false
}

// await follows a node that was told to switch. judgeSlots has dealt with one that failed.
func (p *planner) await(s *slot) {
	n := s.node
	live := n.Spec.Order.Action == mcv1.ActionApplyLive
	if live {
		p.enter(s, mcv1.StepApplying)
		s.Message = firstMessage(false)
	} else {
		p.enter(s, mcv1.StepRebooting)
		s.Message = "waiting for it to reboot and rejoin, until " + clock(n.Spec.OrderedAt.Add(p.bootTimeout))
	}
	switch {
	case n.is(mcv1.PhaseDone) && n.rejoined():
		p.beginSoak(s)
	case n.is(mcv1.PhaseBlocked):
		p.awaitBlocked(s)
	case n.is(mcv1.PhaseStaged) && (n.Reason == mcv1.NodeReasonNotCordoned || n.Reason == mcv1.NodeReasonOrderSpent):
		p.callOff(s, n.trouble())
	case n.is(mcv1.PhaseStaged) && live && n.Disruption == mcv1.DisruptionReboot:
		p.callOff(s, "the update now needs a reboot")
	case neverLeft(n) && p.overdue(n):
		why := fmt.Sprintf("its daemon did not follow the order within bootTimeout (%s)", p.bootTimeout)
		p.passOver(n, p.bootTimeout, why)
		p.callOff(s, why)
	default:
		p.hold(s, n.OwnCordon)
	}
}

// awaitBlocked gives up on a node that cannot follow its order to switch. A refused reboot shows
// only after a drain, so the daemon first gets time to ask again, leaving the boot most of its own.
func (p *planner) awaitBlocked(s *slot) {
	n, rest := s.node, patience
	if n.Reason == mcv1.NodeReasonRebootFailed {
		if !p.reached(after(n.Spec.OrderedAt, p.bootTimeout/3)) {
			s.Message = n.trouble()
			p.hold(s, n.OwnCordon)
			return
		}
		rest = firstDeferral
	}
	p.passOver(n, rest, n.trouble())
	p.callOff(s, n.trouble())
}

func (p *planner) soakTime(s *slot) time.Duration {
	if s.Canary {
		return p.canarySoak
	}
	return p.soak
}

// beginSoak puts an updated node back in service.
func (p *planner) beginSoak(s *slot) {
	soak := p.soakTime(s)
	if soak == 0 && !p.checksAfter(s) {
		p.finish(s)
		return
	}
	p.enter(s, mcv1.StepSoaking)
	s.ReadySince = metav1.NewTime(s.node.ReadySince)
	p.out.Commit = true
	if soak > 0 {
		p.announce(s.node, "Soaking", "Must stay Ready for %s", soak)
	}
	p.prove(s)
}

// checksAfter reports whether the gates must pass before the slot is given up. They hold a repaired
// node only on a new image, and never while another node needs the slot for its own repair.
func (p *planner) checksAfter(s *slot) bool {
	if !p.gatesAfter || s.Repair && p.target.proven {
		return false
	}
	return !s.Repair && !s.FromRejected || !slices.ContainsFunc(p.Nodes, p.awaitsRepair)
}

// prove waits for the end of the soak, and then for the gates.
func (p *planner) prove(s *slot) {
	n := s.node
	if !p.target.updated(n) {
		p.callOff(s, "it no longer runs the image")
		return
	}
	// judgeSlots has let any outage pass as a restart.
	if !n.Ready {
		p.hold(s, false)
		return
	}
	if !n.ReadySince.Equal(s.ReadySince.Time) {
		s.ReadySince, p.out.Commit = metav1.NewTime(n.ReadySince), true
	}
	if s.Step == mcv1.StepSoaking {
		end := after(s.Since.Time, p.soakTime(s))
		s.Message = "must stay Ready until " + clock(end)
		if !p.reached(end) || n.OwnCordon {
			p.hold(s, false)
			return
		}
	}
	if p.checksAfter(s) && !p.frozen.holds() && !p.passesAfter(s) {
		p.hold(s, false)
		return
	}
	p.finish(s)
}

// passesAfter reports whether the gates have passed since the node came back.
func (p *planner) passesAfter(s *slot) bool {
	if s.Step != mcv1.StepChecking {
		p.enter(s, mcv1.StepChecking)
		p.out.Commit = true
	}
	// Since was rounded down, and no check that began before the node was back may count.
	if p.After.Passed && !p.After.At.Before(s.Since.Add(time.Second)) {
		return true
	}
	p.out.CheckAfter = true
	s.Message = cmp.Or(p.After.Message, s.Message, checkingGates)
	if p.After.Message != "" {
		p.waiting = wait{reasonGate, p.After.Message}
	}
	return false
}

// finish uncordons an updated node and, once that is seen, frees its slot.
func (p *planner) finish(s *slot) {
	n := s.node
	if n.OwnCordon {
		p.mark(n, Marks{Mirror: p.mirror(n, "")})
		return
	}
	p.free(s)
	p.announce(n, "Updated", "Runs %s", p.target.image)
	if s.Canary && !p.frozen.holds() {
		p.status.Rollout.CanariesPassed++
		p.announce(nil, "CanaryPassed", "Canary %s stayed Ready on %s", n.Name, p.target.image)
	}
}
