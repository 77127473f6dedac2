package plan

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	mcv1 "github.com/nodekiln/kiln/api/machineconfiguration/v1"
	"github.com/nodekiln/kiln/internal/text"
)

// advanceSlots takes each node that holds a slot as far as it can go.
func (p *planner) advanceSlots() {
	for _, s := range p.slots {
		if !p.advanceReboot(s) {
			p.advance(s)
		}
	}
	p.slots = slices.DeleteFunc(p.slots, func(s *slot) bool { return p.slotOf[s.name] == nil })
}

func (p *planner) advance(s *slot) {
	n := s.node
	if s.state != stateReleasing && (s.digest != p.target.image.Digest() || s.inProgress() && !p.target.isDesiredOn(n)) {
		if s.digest == p.target.image.Digest() {
			p.confirm(s.name) // a stale cache may show the desired state from before the update
		}
		// A gate may fail because of the node's image. It must not keep the node from leaving that image.
		s.rescue = s.rescue || s.gateFailed() && p.leavesSuspect(n)
		p.transition(s, stateWaiting)
		s.digest, s.canary = p.target.image.Digest(), false
		p.out.Commit = true
	}
	switch {
	case s.state == stateReleasing:
		p.releaseSlot(s)
	case s.needsRenewal():
		p.transition(s, firstState(n))
		p.prepare(s)
	case s.state == stateFailed:
		p.stayFailed(s)
	case s.state == stateWaiting:
		p.followNewTarget(s)
	case s.backInService():
		p.soakAndCheck(s)
	case n.approved():
		p.awaitSwitch(s)
	default:
		p.prepare(s)
	}
}

// prepare cordons and drains a node, if its update needs that, and then approves its switch.
func (p *planner) prepare(s *slot) {
	n := s.node
	if why := p.reasonToStop(s); why != "" {
		p.cancel(s, why)
		return
	}
	needsDrain := s.state != stateApplying
	if !n.Annotations.Held || n.Annotations.CordonID == "" || n.Annotations.Cordon != n.OwnCordon || needsDrain && !n.OwnCordon {
		p.out.ConfirmPool = true // a stale pool may show a slot that has been freed
		p.confirmPeers(s)
		s.message = cmp.Or(s.message, firstMessage(needsDrain))
		p.annotateHeld(s, needsDrain || n.OwnCordon)
		return
	}
	p.annotateHeld(s, n.OwnCordon)
	if !s.rescue && p.budgetUsed > p.maxUnavailable {
		s.message = "waiting for other nodes to give up their slots"
		return
	}
	if needsDrain && !p.drain(s) {
		return
	}
	if why := p.confirmQuorum(n); why != "" {
		s.message = why
		return
	}
	action := mcv1.ActionApplyLive
	if n.Disruption != mcv1.DisruptionNone && n.Disruption != mcv1.DisruptionDrain {
		action = mcv1.ActionBoot
	}
	p.out.ConfirmPool = true
	p.confirmPeers(s)
	if s.rebootFrom != "" {
		p.approveReboot(n)
	} else {
		p.approve(n, action)
	}
}

func firstMessage(needsDrain bool) string {
	if needsDrain {
		return "evicting its pods"
	}
	return "applying the image without a reboot"
}

// reasonToStop says why an update whose switch is not yet approved should be cancelled, if it should.
func (p *planner) reasonToStop(s *slot) string {
	n, update := s.node, s.rebootFrom == ""
	switch {
	case !update && (!n.rebootDue() || n.BootID != s.rebootFrom):
		return "its reboot is no longer asked for"
	case update && p.stopped.applies():
		return "the rollout has stopped"
	case update && p.kubeadmFailure.applies():
		return "kubeadm failed on another node"
	case update && p.restWait(n).applies():
		return p.restWait(n).message
	case update && p.skewWait(n).applies():
		return p.skewWait(n).message
	case update && (!n.is(mcv1.PhaseStaged) || p.blockedByDrift(n)):
		return "it is no longer ready to take the image"
	case s.state == stateApplying && n.Disruption != mcv1.DisruptionNone:
		return "the update now needs a drain"
	case s.rescue && n.OwnCordon:
		return ""
	case s.rescue:
		return p.rescueWait(n).message
	case p.onHold(n):
		return p.whyHeld(n)
	case !n.Ready:
		return "it became NotReady"
	case p.budgetUsed-p.releasing > p.maxUnavailable:
		return "too many other nodes are out of service"
	case p.clusterConflict(s) != "":
		return p.clusterConflict(s)
	case p.controlPlaneWait(n).applies():
		return "another control-plane node is out of service"
	case n.Annotations.Held && (n.OwnCordon || s.state == stateApplying):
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
	n, state := s.node, p.Drains[s.name]
	if state.Done {
		return true
	}
	if state.Blocked && text.Cut(state.Message, maxMessage) != s.message {
		p.warn(n, "DrainBlocked", "%s", state.Message)
		p.out.Commit = true
	}
	s.message = cmp.Or(state.Message, s.message, firstMessage(true))
	if p.reached(after(s.since, p.drainTimeout)) {
		why := fmt.Sprintf("its drain did not end within drainTimeout (%s): %s", p.drainTimeout, s.message)
		p.warn(n, "DrainFailed", "Deferred, as %s", why)
		p.deferNode(n, p.drainTimeout, mcv1.DeferredReasonDrainTimeout, why)
		p.cancel(s, why)
		return false
	}
	p.out.Drain = append(p.out.Drain, n)
	return false
}

// awaitSwitch waits for a node whose switch is approved. detectFailures has already handled one that failed.
func (p *planner) awaitSwitch(s *slot) {
	n := s.node
	live := n.Spec.Desired.Action == mcv1.ActionApplyLive
	if live {
		p.transition(s, stateApplying)
		s.message = firstMessage(false)
	} else {
		p.transition(s, stateRebooting)
		s.message = "waiting for it to reboot and rejoin, until " + formatTime(n.Spec.DesiredSince.Add(p.switchTimeout(n)))
		if n.runsKubeadm() {
			s.message = n.problem()
		}
	}
	switch whyNot := p.whyNotToReboot(s); {
	case n.is(mcv1.PhaseDone) && n.rejoined():
		p.beginSoak(s)
	case whyNot != "":
		p.cancel(s, whyNot)
	case n.is(mcv1.PhaseBlocked):
		p.awaitBlocked(s)
	case n.is(mcv1.PhaseStaged) && (n.Reason == mcv1.NodeReasonNotCordoned || n.Reason == mcv1.NodeReasonOrderSpent):
		p.cancel(s, n.problem())
	case n.is(mcv1.PhaseStaged) && live && n.Disruption == mcv1.DisruptionReboot:
		p.cancel(s, "the update now needs a reboot")
	case hasNotBegunSwitch(n) && p.timedOut(n):
		why := fmt.Sprintf("its daemon did not begin to switch within bootTimeout (%s)", p.bootTimeout)
		p.deferNode(n, p.bootTimeout, mcv1.DeferredReasonDaemonTimeout, why)
		p.cancel(s, why)
	default:
		p.annotateHeld(s, n.OwnCordon)
	}
}

// awaitBlocked defers a node whose daemon cannot switch. If the host refused to reboot, the daemon
// first gets a third of bootTimeout to try again, so that the drain is not wasted.
func (p *planner) awaitBlocked(s *slot) {
	n, backoff := s.node, shortBackoff
	if n.Reason == mcv1.NodeReasonRebootFailed {
		if !p.reached(after(n.Spec.DesiredSince, p.bootTimeout/3)) {
			s.message = n.problem()
			p.annotateHeld(s, n.OwnCordon)
			return
		}
		backoff = maxFirstBackoff
	}
	p.deferNode(n, backoff, mcv1.DeferredReasonNodeBlocked, n.problem())
	p.cancel(s, n.problem())
}

func (p *planner) soakTime(s *slot) time.Duration {
	if s.canary {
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
	p.transition(s, stateSoaking)
	s.readySince = s.node.ReadySince
	p.out.Commit = true
	if soak > 0 {
		p.event(s.node, "Soaking", "Must stay Ready for %s", soak)
	}
	p.soakAndCheck(s)
}

// checksAfter reports whether the gates must pass before the slot is freed. They need not for a node
// that was rescued onto a known good image. Nor need they for one that was rescued or has left a
// rejected image, while other nodes on a rejected image wait for a slot.
func (p *planner) checksAfter(s *slot) bool {
	if !p.gatesAfter || s.rescue && p.target.knownGood {
		return false
	}
	return !s.rescue && !s.fromRejected || !slices.ContainsFunc(p.Nodes, p.awaitsRescue)
}

// soakAndCheck waits for the end of the soak, and then for the gates.
func (p *planner) soakAndCheck(s *slot) {
	n := s.node
	if !p.target.updated(n) {
		p.cancel(s, "it no longer runs the image")
		return
	}
	// A node that is NotReady and has not failed is restarting its kubelet after a live update.
	if !n.Ready {
		p.annotateHeld(s, false)
		return
	}
	if !n.ReadySince.Equal(s.readySince) {
		s.readySince, p.out.Commit = n.ReadySince, true
	}
	if s.state == stateSoaking {
		end := after(s.since, p.soakTime(s))
		s.message = "must stay Ready until " + formatTime(end)
		if !p.reached(end) || n.OwnCordon {
			p.annotateHeld(s, false)
			return
		}
	}
	if p.checksAfter(s) && !p.stopped.applies() && !p.passesAfter(s) {
		p.annotateHeld(s, false)
		return
	}
	p.finish(s)
}

// passesAfter reports whether the gates have passed since the node came back.
func (p *planner) passesAfter(s *slot) bool {
	if s.state != stateChecking {
		p.transition(s, stateChecking)
		s.reason, s.message = mcv1.SlotReasonGatesPending, "checking the gates"
		p.out.Commit = true
	}
	// Only a check that began after the node was back counts. The slot's time is rounded down to a second.
	if p.After.Passed && !p.After.At.Before(s.since.Add(time.Second)) {
		return true
	}
	p.out.CheckAfter = true
	if p.After.Failed() {
		s.reason, s.message = mcv1.SlotReasonGateFailed, p.After.Message
		p.waiting = wait{reasonGate, p.After.Message}
	}
	return false
}

// finish uncordons an updated node and, once that is seen, frees its slot.
func (p *planner) finish(s *slot) {
	n := s.node
	if n.OwnCordon {
		p.annotate(n, Annotations{OpenShift: p.openShiftAnnotations(n, "")})
		return
	}
	p.freeSlot(s)
	p.event(n, "Updated", "Runs %s", p.target.image)
	if s.canary && !p.stopped.applies() {
		p.status.Rollout.CanariesPassed++
		p.event(nil, "CanaryPassed", "Canary %s stayed Ready on %s", n.Name, p.target.image)
	}
}
