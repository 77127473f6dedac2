package plan

import (
	"cmp"
	"slices"
	"time"

	mcv1 "github.com/nodekiln/kiln/api/machineconfiguration/v1"
	"github.com/nodekiln/kiln/internal/kubeversion"
)

// VersionPoll is how old the API servers' versions may be when a plan uses them.
const VersionPoll = 10 * time.Second

// nextKubelet is the version of the target's kubelet, once the node has staged that. Where
// the daemon cannot tell, the image's package does.
func (p *planner) nextKubelet(n *Node) kubeversion.Minor {
	if n.Phase != mcv1.PhaseStaged || !p.target.isDesiredOn(n) || !n.Observed && !n.HasDesiredImage {
		return 0
	}
	return cmp.Or(n.StagedKubelet, p.target.platformFor(n).kubelet)
}

// skewWait keeps a node from a staged image whose kubelet the control plane does not support, or not yet.
// It lets a node go whose skew would be no worse than it is. An unknown version holds nothing.
func (p *planner) skewWait(n *Node) (w wait) {
	next := p.nextKubelet(n)
	if next == 0 || next == n.Kubelet {
		return wait{}
	}
	p.out.UsesVersions = true
	if next > n.Kubelet {
		w = p.newerKubeletWait(n, next)
	}
	if next < n.Kubelet || n.Kubelet == 0 {
		w = cmp.Or(w, p.olderKubeletWait(n, next))
	}
	if w.applies() {
		p.skew = w
		p.out.requeueAt(p.Now.Add(VersionPoll))
	}
	return w
}

func (p *planner) newerKubeletWait(n *Node, next kubeversion.Minor) wait {
	server := p.ControlPlane.OldestAPIServer
	if n.upgradesControlPlane() {
		server = cmp.Or(server, n.Kubelet)
	} else if p.target.knownGood && p.leavesBadImage(n) {
		return wait{}
	}
	if server == 0 || next <= server {
		return p.upgradeOrderWait(n, next)
	}
	refuse := func(why any) wait {
		return waitFor(mcv1.ReasonVersionSkew, "the image's kubelet is %s, which is newer than the oldest API server, %s; %v", next, server, why)
	}
	switch skips := kubeversion.CheckMove(server, next); {
	case skips != nil:
		return refuse(skips)
	case !slices.ContainsFunc(p.ControlPlane.Members, (*Node).upgradesControlPlane):
		return refuse("upgrade the control plane first, as kubernetesVersion does that only on nodes that kubeadm set up and Kiln manages")
	case p.KubernetesVersion > next:
		return refuse("the KilnConfig's kubernetesVersion is " + p.KubernetesVersion.String() + ", and " + kubeversion.CheckMove(server, p.KubernetesVersion).Error())
	case p.KubernetesVersion < next:
		return refuse(`to upgrade the cluster, set spec.kubernetesVersion to "` + next.String() + `" in the KilnConfig`)
	}
	w := p.upgradeOrderWait(n, next)
	if !w.applies() && !n.upgradesControlPlane() {
		return refuse("run kubeadm upgrade on the control-plane nodes that Kiln does not manage")
	}
	return w
}

func (p *planner) olderKubeletWait(n *Node, next kubeversion.Minor) wait {
	server := p.ControlPlane.NewestAPIServer
	if from := cmp.Or(server, n.Kubelet); n.servesAPI() && next < from && next < n.Kubelet && !p.canRescueMember(n) {
		return waitFor(mcv1.ReasonVersionSkew, "the image's kubelet is %s, and %v; control-plane nodes keep their image until the pool has one with %s",
			next, kubeversion.CheckMove(from, next), from)
	}
	if next < server-kubeversion.MaxKubeletLag && !p.leavesBadImage(n) {
		return waitFor(mcv1.ReasonVersionSkew, "the image's kubelet is %s, which is more than %d minor versions behind the newest API server, %s", next, kubeversion.MaxKubeletLag, server)
	}
	return wait{}
}

// leavesBadImage reports whether a node goes back from an image that is rejected or unproven, or that it is NotReady on.
func (p *planner) leavesBadImage(n *Node) bool {
	return p.recovery() && (!n.Ready || p.images.runsRejected(n)) || p.target.knownGood && p.images.runsSuspect(n)
}

// canRescueMember reports whether a broken control-plane node may go back to an older kubelet. That is safe
// under kubeadm alone, whose static pods are in no image and so stay as they are.
func (p *planner) canRescueMember(n *Node) bool {
	if !n.Kubeadm || !p.recovery() && !p.leavesBadImage(n) {
		return false
	}
	s := p.slotOf[n.Name]
	return !n.Ready || s != nil && s.rescue || slices.ContainsFunc(p.outagesOf(n), func(o componentOutage) bool { return o.certain })
}
