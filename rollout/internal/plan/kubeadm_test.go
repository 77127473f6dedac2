package plan_test

import (
	"slices"
	"time"

	mcv1 "github.com/nodekiln/kiln/api/machineconfiguration/v1"
	"github.com/nodekiln/kiln/internal/kubeversion"
	"github.com/nodekiln/kiln/rollout/internal/plan"
)

// kubernetes stands in for the versions of a cluster that kubeadm set up. Its zero value is a world that has none.
type kubernetes struct {
	// kubelets is by base.
	kubelets map[string]kubeversion.Minor
	allowed  kubeversion.Minor
	// upgraded is the version to which kubeadm has brought each node, and so that of its API server if it has one.
	upgraded     [maxNodes]kubeversion.Minor
	kubeadmFails [maxNodes]bool
	// running is the desired state for which kubeadm runs, and succeeded the last for which it has.
	running, succeeded [maxNodes]plan.DesiredState
	// kubeadmRuns lists the nodes as kubeadm began on them.
	kubeadmRuns []string
}

func (w *world) kubeletOf(image string) kubeversion.Minor {
	return w.kubelets[w.madeOf[digestOf(image)].base]
}

func (w *world) apiServers() (oldest, newest kubeversion.Minor) {
	var versions []kubeversion.Minor
	for i, node := range w.nodes.live() {
		if node != nil && node.ControlPlane {
			versions = append(versions, w.upgraded[i])
		}
	}
	if len(versions) == 0 {
		return 0, 0
	}
	return slices.Min(versions), slices.Max(versions)
}

// beginKubeadm reports whether the host must wait for kubeadm. On the control plane that takes longer than bootTimeout.
func (w *world) beginKubeadm(i int, h *host, desired plan.DesiredState) bool {
	if desired.KubernetesVersion == 0 || w.succeeded[i] == desired {
		w.checkKubelet(i, h, w.kubeletOf(desired.Image.String()))
		return false
	}
	w.checkDrained(i, h)
	w.checkUpgrade(i, desired.KubernetesVersion)
	w.running[i], w.kubeadmRuns, h.due = desired, append(w.kubeadmRuns, nodeName(i)), w.now.Add(5*time.Second)
	if w.node(i).ControlPlane {
		h.due = w.now.Add(20 * time.Minute)
	}
	return true
}

// awaitKubeadm reports whether kubeadm still runs. Its failure holds for what is desired by then, unless that is a way back.
func (w *world) awaitKubeadm(i int, h *host, latest plan.DesiredState) bool {
	switch desired := w.running[i]; {
	case !desired.IsSet():
		return false
	case w.now.Before(h.due):
		return true
	case w.kubeadmFails[i]:
		if latest.IsSet() && !latest.Recovery {
			desired = latest
		}
		h.failed, h.failure = key(desired), mcv1.NodeReasonKubeadmFailed
	default:
		w.upgraded[i], w.succeeded[i] = desired.KubernetesVersion, desired
	}
	w.running[i], h.due = plan.DesiredState{}, time.Time{}
	return false
}

func (w *world) checkUpgrade(i int, to kubeversion.Minor) {
	oldest, _ := w.apiServers()
	if to > oldest && (to != w.allowed || to > oldest+1 || !w.node(i).ControlPlane) {
		w.violate("upgrade: %s goes to %s, with an API server of %s and %q allowed", nodeName(i), to, oldest, w.allowed)
	}
	for other, node := range w.nodes.live() {
		switch {
		case node == nil || !node.ControlPlane || other == i:
		case w.node(i).ControlPlane && (w.running[other].IsSet() || w.hosts[other].power != up):
			w.violate("upgrade: %s begins before %s is through", nodeName(i), node.Name)
		case !w.node(i).ControlPlane && to == w.allowed && w.kubeletOf(w.hosts[other].running) < to:
			w.violate("upgrade: the worker %s goes before %s", nodeName(i), node.Name)
		}
	}
}

// checkKubelet runs when a host is about to reboot into a kubelet.
func (w *world) checkKubelet(i int, h *host, next kubeversion.Minor) {
	if running := w.kubeletOf(h.running); running != 0 && next > running && w.upgraded[i] < next {
		w.violate("upgrade: %s reboots into %s without kubeadm", nodeName(i), next)
	}
}
