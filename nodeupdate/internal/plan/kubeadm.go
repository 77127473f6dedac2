package plan

import (
	"fmt"
	"strconv"

	mcv1 "github.com/nodekiln/kiln/api/machineconfiguration/v1"
	"github.com/nodekiln/kiln/nodeupdate/internal/kubeadm"
	"github.com/nodekiln/kiln/nodeupdate/internal/store"
)

// NeedsKubeadm says that the approval asks for kubeadm, which has not yet succeeded for this target in this boot.
func (f *Facts) NeedsKubeadm() bool {
	order, last := f.Spec.Order, f.Record.Kubeadm
	return order.Action == mcv1.ActionBoot && order.KubernetesVersion != "" &&
		(!last.Succeeded || last.Target != f.Target || last.BootID != f.BootID)
}

// AwaitsKubeadm says that kubeadm was started in this boot, and its result is not recorded yet.
func (f *Facts) AwaitsKubeadm() bool {
	return f.Record.Kubeadm.RunID != "" && f.Record.Kubeadm.BootID == f.BootID
}

// startKubeadm comes before all preparations for the reboot. kubeadm changes the booted deployment's /etc, so the
// deployment that the guard or GRUB returns to has the new static pods, as has every one that is made from it.
func (p *planner) startKubeadm() *Decision {
	backoff := p.Backoffs[StartKubeadm]
	switch {
	case p.Rebooted():
		// The guard may still leave this deployment, for one that kubeadm has not changed.
		return p.unconfirmed("kubeadm waits until this boot is confirmed")
	case p.Host.Activated:
		// A deployment that is finalized already would get nothing that kubeadm writes.
		return p.try(Discard)
	case backoff.Count >= maxTries:
		p.fail(p.Target, mcv1.NodeReasonKubeadmFailed, backoff.Message)
		return p.followDesired()
	case !p.mayRetry(StartKubeadm):
		return p.runningKubeadm("about to try again: " + backoff.Message)
	}
	p.Record.Kubeadm = store.Kubeadm{
		Target: p.Target, BootID: p.BootID, Command: p.KubeadmCommand, RunID: strconv.FormatInt(p.Now.UnixNano(), 36),
	}
	return p.runningKubeadm("running kubeadm " + p.KubeadmCommand).beforeStep(StartKubeadm)
}

// awaitKubeadm keeps the node as it is, and in its slot, until kubeadm ends, whatever the desired state is by now.
// A control plane that is stopped halfway is worse than one that is upgraded.
func (p *planner) awaitKubeadm() *Decision {
	if !p.AwaitsKubeadm() {
		return nil
	}
	run := &p.Record.Kubeadm
	switch p.KubeadmResult.State {
	case kubeadm.Succeeded:
		run.Succeeded = true
	case kubeadm.Failed:
		p.fail(run.Target, mcv1.NodeReasonKubeadmFailed, fmt.Sprintf("kubeadm %s failed: %s", run.Command, p.KubeadmResult.Words))
		p.Record.Failure.Superseded = false // until carryKubeadmFailure has seen it
	case kubeadm.Absent:
	default:
		return p.runningKubeadm("running kubeadm " + run.Command)
	}
	run.RunID = ""
	return nil
}

// carryKubeadmFailure makes a failure that nobody has seen hold for a target that came while kubeadm ran. That target was
// no answer to it. A pin or a rollback goes ahead, since other nodes may need it.
func (p *planner) carryKubeadmFailure() {
	failure := &p.Record.Failure
	if failure.Reason == mcv1.NodeReasonKubeadmFailed && !failure.Superseded && failure.Target != p.ReportedFailure && !p.Spec.Order.Recovery {
		failure.Target = p.Target
	}
}

func (p *planner) runningKubeadm(message string) *Decision {
	p.requeueAfter(pollWaiting)
	p.disruption = mcv1.DisruptionReboot
	return &Decision{Phase: mcv1.PhaseRebooting, Problem: Problem{mcv1.NodeReasonRunningKubeadm, message}}
}
