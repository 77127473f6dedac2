package v1

import "time"

// KubeadmTimeout is how long a daemon lets kubeadm upgrade its node. It is added to that node's bootTimeout.
const KubeadmTimeout = 30 * time.Minute

// ReasonVersionSkew, on a pool's Updating condition: the control plane does not support the target's kubelet.
const ReasonVersionSkew = "VersionSkew"

// Reasons that a node gives in a Kubernetes upgrade.
const (
	// NodeReasonNoKubeadm, in PhaseBlocked: the node needs kubeadm, and the image has none of its kubelet's version.
	NodeReasonNoKubeadm = "NoKubeadm"
	// NodeReasonStaticPods, in PhaseBlocked: the image's configs would bring an older etcd or API server, or undo kubeadm's work.
	NodeReasonStaticPods = "StaticPods"
	// NodeReasonKubeletFlags, in PhaseBlocked: the image's kubelet would refuse a flag that kubeadm once wrote.
	NodeReasonKubeletFlags = "KubeletFlags"
	// NodeReasonRunningKubeadm, in PhaseRebooting: the reboot follows once kubeadm has succeeded.
	NodeReasonRunningKubeadm = "RunningKubeadm"
	// NodeReasonKubeadmFailed, in PhaseFailed: the node was not rebooted. It says nothing against the image.
	NodeReasonKubeadmFailed = "KubeadmFailed"
)
