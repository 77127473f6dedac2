package plan_test

import (
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"

	mcv1 "github.com/nodekiln/kiln/api/machineconfiguration/v1"
	"github.com/nodekiln/kiln/rollout/internal/plan"
)

// power is where a host is in a reboot.
type power int

const (
	up power = iota
	shuttingDown
	booting
)

// host stands in for a machine with its kubelet and daemon.
type host struct {
	power power
	// due is when the present state of power ends, and dies when the image kills the kubelet.
	due, dies time.Time
	bootID    int
	// etcdDue is when a control-plane node has its etcd back, which is later than its kubelet.
	etcdDue time.Time

	running, staged, downloading string // images
	switchingTo, failed, spent   attempt
	reboots                      int
	// failure is the reason for failed.
	failure string

	pods, kubeletDown, daemonDown, drifted, diskFull, budgetBlocks bool
	// inhibited says that the host refuses to reboot, and copyFails that it cannot begin a live update.
	inhibited, copyFails bool
	// slow says that the host takes longer than bootTimeout to go down, and silent that its daemon is killed first.
	slow, silent bool
	// missesBoot says that the next reboot ends on the old image, as after a power cut.
	missesBoot bool
	// approvedBy is the pool that last approved a switch.
	approvedBy types.UID
	// adminCordon is the truth about who cordoned the node. tampered says that an administrator
	// lifted Kiln's cordon, after which nobody can promise a drained node.
	adminCordon, tampered bool
	// moved says that the node has changed pools, or its pool was deleted.
	moved bool
	// downWhenTaken is who else was out of service when Kiln took this node, and has been since.
	downWhenTaken [maxNodes]bool
}

func digestOf(image string) string { return strings.TrimPrefix(image, "repo@") }

func (w *world) behaviourOf(image string) behaviour { return w.images[digestOf(image)] }

// attempt is what a daemon remembers of a desired state.
type attempt struct{ image, id string }

func key(desired plan.DesiredState) attempt { return attempt{desired.Image.String(), desired.Attempt} }

func (w *world) runHost(i int, h *host) {
	switch {
	case h.power == shuttingDown && !w.now.Before(h.due):
		w.reboot(i, h)
	case h.power == booting && !w.now.Before(h.due):
		w.comeUp(i, h)
	}
	killed := w.behaviourOf(h.running) == killsKubeletLater && !w.now.Before(h.dies)
	if !w.now.Before(h.dies) {
		h.dies = time.Time{}
	}
	if w.apiDown {
		return
	}
	ready := h.power != booting && !h.kubeletDown && !killed
	// The node controller takes a while to notice that a kubelet is gone.
	if node := w.node(i); (ready || !w.laggy || w.oneIn(2)) && (ready != node.Ready || ready && (node.KubeletBootID != strconv.Itoa(h.bootID) || node.Kubelet != w.kubeletOf(h.running))) {
		w.note("%s is Ready: %t", node.Name, ready)
		w.changeNode(i, func(node *nodeObject) {
			if node.Ready != ready {
				node.Ready, node.ReadySince = ready, w.now.Truncate(time.Second)
			}
			if ready {
				node.KubeletBootID, node.Kubelet = strconv.Itoa(h.bootID), w.kubeletOf(h.running)
			}
		})
	}
	if ready && !w.node(i).Cordoned {
		h.pods = true
	}
	if mcn := w.mcnOf(i); mcn != nil && (h.power == up || h.power == shuttingDown && !h.silent) && !h.daemonDown && (!w.laggy || !w.oneIn(3)) {
		w.runDaemon(i, h, mcn)
	}
}

func (w *world) reboot(i int, h *host) {
	w.note("%s reboots into %s", nodeName(i), h.switchingTo.image)
	w.checkDrained(i, h)
	h.power, h.due, h.bootID = booting, w.now.Add(time.Duration(20+w.random.IntN(60))*time.Second), w.unique()
	h.reboots++
	if w.behaviourOf(h.switchingTo.image) == hangs {
		h.due = w.now.Add(20 * time.Minute) // until its guard or a person steps in
	}
}

func (w *world) comeUp(i int, h *host) {
	h.power, h.due, h.staged, h.downloading = up, time.Time{}, "", ""
	h.etcdDue = w.now.Add(20 * time.Second)
	tried := h.switchingTo
	if h.missesBoot {
		h.missesBoot = false
		return
	}
	switch does := w.behaviourOf(tried.image); does {
	case rollsBack, hangs:
		h.failed, h.failure = tried, mcv1.NodeReasonSelfRollback
	case failsVerification:
		h.running, h.failed, h.failure = tried.image, tried, mcv1.NodeReasonSelfRollback
	default:
		h.running, h.spent, h.dies = tried.image, tried, w.now.Add(30*time.Second)
	}
	w.note("%s is up on %s", nodeName(i), h.running)
}

func (w *world) runDaemon(i int, h *host, mcn *mcnObject) {
	status := plan.Daemon{Enrolled: true, Spec: mcn.Spec, Observed: true, BootID: strconv.Itoa(h.bootID)}
	w.rebootAsRequested(i, h, mcn.Spec.Reboot)
	status.Phase, status.Reason = w.followDesired(i, h, mcn.Spec.Desired)
	running := plan.ParseImage(h.running)
	status.RunningImage, status.RunningDigest, status.RunningConfig = h.running, running.Digest(), w.configs[digestOf(h.running)]
	status.HasDesiredImage = h.staged != "" && h.staged == mcn.Spec.Desired.Image.String()
	status.Kubeadm, status.StagedKubelet = w.kubelets != nil, w.kubeletOf(h.staged)
	if status.Phase == mcv1.PhaseStaged {
		status.Disruption = w.disruption(h, h.staged)
	}
	if h.failed.image != "" {
		status.LastFailure, status.LastFailedDigest = "its guard rolled it back", plan.ParseImage(h.failed.image).Digest()
	}
	if h.drifted {
		status.Drift = "/etc/motd"
	}
	if status != mcn.Daemon {
		w.note("%s reports %s %s", nodeName(i), status.Phase, status.Reason)
		w.mcn.change(func(all *mcnObjects) { all[i] = &mcnObject{status, mcn.owner} })
	}
}

func (w *world) disruption(h *host, image string) mcv1.Disruption {
	switch does := w.behaviourOf(image); {
	case h.running == "" || !w.behaviourOf(h.running).good():
	case does == appliesLive:
		return mcv1.DisruptionNone
	case does == appliesAfterDrain:
		return mcv1.DisruptionDrain
	}
	return mcv1.DisruptionReboot
}

func (w *world) followDesired(i int, h *host, desired plan.DesiredState) (mcv1.NodePhase, string) {
	image := desired.Image.String()
	if h.power == shuttingDown {
		return mcv1.PhaseRebooting, ""
	}
	if w.awaitKubeadm(i, h, desired) {
		return mcv1.PhaseRebooting, mcv1.NodeReasonRunningKubeadm
	}
	if h.staged != image {
		h.staged = ""
	}
	downloading := h.downloading
	h.downloading = ""
	switch {
	case image == "":
		return mcv1.PhaseIdle, ""
	case key(desired) == h.failed:
		return mcv1.PhaseFailed, h.failure
	case h.running == image:
		return mcv1.PhaseDone, ""
	case h.drifted && !desired.Recovery:
		return mcv1.PhaseBlocked, mcv1.NodeReasonDrift
	case h.diskFull:
		return mcv1.PhaseBlocked, mcv1.NodeReasonNoSpace
	case h.staged == "" && w.registryDown:
		return mcv1.PhaseBlocked, mcv1.NodeReasonStagingFailed
	case h.staged == "" && downloading != image:
		h.downloading = image
		return mcv1.PhaseStaging, ""
	}
	h.staged = image
	return w.switchImage(i, h, desired)
}

func (w *world) switchImage(i int, h *host, desired plan.DesiredState) (mcv1.NodePhase, string) {
	image := desired.Image.String()
	disruption := w.disruption(h, image)
	switch {
	case desired.Action == mcv1.ActionStage, desired.Action == mcv1.ActionApplyLive && disruption == mcv1.DisruptionReboot:
		return mcv1.PhaseStaged, ""
	case !w.approvalHolds(i, h, desired, disruption):
		return mcv1.PhaseStaged, ""
	case key(desired) == h.spent:
		return mcv1.PhaseStaged, mcv1.NodeReasonOrderSpent
	case desired.Action == mcv1.ActionApplyLive && h.copyFails:
		return mcv1.PhaseBlocked, mcv1.NodeReasonHostError
	case desired.Action == mcv1.ActionApplyLive:
		if disruption == mcv1.DisruptionDrain {
			w.checkDrained(i, h)
		}
		h.running, h.staged, h.spent = image, "", key(desired)
		return mcv1.PhaseDone, ""
	case w.beginKubeadm(i, h, desired):
		return mcv1.PhaseRebooting, mcv1.NodeReasonRunningKubeadm
	case h.inhibited:
		return mcv1.PhaseBlocked, mcv1.NodeReasonRebootFailed
	}
	h.power, h.due, h.switchingTo = shuttingDown, w.now.Add(time.Duration(w.random.IntN(30))*time.Second), key(desired)
	if h.slow {
		h.due = h.due.Add(time.Duration(5+w.random.IntN(6)) * time.Minute)
	}
	return mcv1.PhaseRebooting, ""
}

func (w *world) approvalHolds(i int, h *host, desired plan.DesiredState, disruption mcv1.Disruption) bool {
	node, drained := w.node(i), desired.Action == mcv1.ActionBoot || disruption == mcv1.DisruptionDrain
	return desired.BootID == strconv.Itoa(h.bootID) && desired.CordonID != "" && desired.CordonID == node.Annotations.CordonID && (!drained || node.Cordoned)
}
