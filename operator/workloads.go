package operator

import (
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/nodekiln/kiln/internal/kubeapi"
)

const (
	managerProgram = "/usr/bin/kiln-manager"
	nonRootUser    = 65532
)

// No two workloads share a port, since all may be on one host's network.
const (
	controllerMetricsPort = 8797
	controllerHealthPort  = 8798
	daemonPort            = 8799
	serverPort            = 22623
)

// ControllerContainer returns the controller's container, less what depends on the installation.
func ControllerContainer() corev1.Container {
	return controllerDeployment(installation{}).Spec.Template.Spec.Containers[0]
}

func controllerDeployment(from installation) *appsv1.Deployment {
	pod := from.pod(kubeapi.ControllerName, "kiln-controller", managerProgram, "controller")
	confine(&pod)
	pod.PriorityClassName = "system-cluster-critical"
	pod.Tolerations = []corev1.Toleration{
		tolerate(kubeapi.ControlPlaneLabel), tolerate("node-role.kubernetes.io/master"), tolerate("CriticalAddonsOnly"),
		// On a cluster of one node, only the controller can lift the cordon that it set.
		tolerate(corev1.TaintNodeUnschedulable),
		// If its own node fails on a new image, it must soon run elsewhere to roll back.
		tolerateBriefly(corev1.TaintNodeNotReady), tolerateBriefly(corev1.TaintNodeUnreachable),
	}
	pod.Affinity = &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{
		PreferredDuringSchedulingIgnoredDuringExecution: []corev1.PreferredSchedulingTerm{{Weight: 100, Preference: controlPlaneNodes()}},
	}}
	container := &pod.Containers[0]
	container.Env = append(container.Env, nodeNameVariable(), corev1.EnvVar{Name: "KILN_IMAGE", Value: from.image})
	container.Env = append(container.Env, from.podEndpoint...)
	if from.hostNetwork {
		pod.HostNetwork, pod.DNSPolicy = true, from.dnsPolicy
		container.Env = append(container.Env, corev1.EnvVar{Name: "KILN_HOST_NETWORK", Value: "true"})
	}
	container.Ports = []corev1.ContainerPort{{Name: "metrics", ContainerPort: controllerMetricsPort}}
	container.LivenessProbe = probe("/healthz", controllerHealthPort, corev1.URISchemeHTTP)
	container.ReadinessProbe = probe("/readyz", controllerHealthPort, corev1.URISchemeHTTP)
	container.Resources = resources("50m", "160Mi", "1Gi")
	// Most of the heap is caches that live long, and by default Go lets garbage grow as large again.
	container.Env = append(container.Env, corev1.EnvVar{Name: "GOGC", Value: "20"}, corev1.EnvVar{Name: "GOMEMLIMIT", Value: "850MiB"})
	return &appsv1.Deployment{ObjectMeta: objectMeta(kubeapi.ControllerName), Spec: appsv1.DeploymentSpec{
		Replicas: new(int32(1)), Selector: selector(kubeapi.ControllerName), Template: template(kubeapi.ControllerName, pod),
		// The old pod goes first, or on one node's network the new one would find its ports taken.
		Strategy: appsv1.DeploymentStrategy{RollingUpdate: &appsv1.RollingUpdateDeployment{
			MaxSurge: new(intstr.FromInt32(0)), MaxUnavailable: new(intstr.FromInt32(1)),
		}},
	}}
}

func serverDaemonSet(from installation, nodeSelector map[string]string) *appsv1.DaemonSet {
	pod := from.pod(kubeapi.ServerName, "kiln-server", managerProgram, "server")
	confine(&pod)
	pod.HostNetwork, pod.DNSPolicy = true, corev1.DNSDefault // its clients are not in the cluster yet
	pod.PriorityClassName = "system-cluster-critical"
	pod.Tolerations = []corev1.Toleration{{Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoSchedule}}
	for key, value := range nodeSelector {
		pod.NodeSelector[key] = value
	}
	if len(nodeSelector) == 0 {
		pod.Affinity = &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{
			RequiredDuringSchedulingIgnoredDuringExecution: &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{controlPlaneNodes()}},
		}}
	}
	container := &pod.Containers[0]
	container.Env = append(container.Env, from.hostEndpoint...)
	container.Ports = []corev1.ContainerPort{{Name: "https", ContainerPort: serverPort}}
	container.ReadinessProbe = probe("/healthz", serverPort, corev1.URISchemeHTTPS)
	container.Resources = resources("10m", "128Mi", "512Mi")
	// Reading the largest config leaves much garbage, which Go would let grow past the limit.
	container.Env = append(container.Env, corev1.EnvVar{Name: "GOMEMLIMIT", Value: "384MiB"})
	return daemonSet(kubeapi.ServerName, pod, intstr.FromInt32(1))
}

func daemonDaemonSet(from installation) *appsv1.DaemonSet {
	pod := from.pod(kubeapi.DaemonName, "kiln-daemon", "/usr/bin/kilnd",
		"--node-name=$(NODE_NAME)", "--root=/rootfs", "--enter-host", fmt.Sprintf("--metrics-address=:%d", daemonPort))
	// It must run, and reach the API server, on a node whose pod network or DNS is broken.
	pod.HostNetwork, pod.DNSPolicy, pod.HostPID = true, corev1.DNSDefault, true
	pod.Tolerations = []corev1.Toleration{{Operator: corev1.TolerationOpExists}}
	pod.PriorityClassName = "system-node-critical"
	pod.Volumes = []corev1.Volume{{Name: "rootfs", VolumeSource: corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: "/"}}}}
	container := &pod.Containers[0]
	container.SecurityContext = &corev1.SecurityContext{Privileged: new(true), RunAsUser: new(int64(0))}
	container.VolumeMounts = []corev1.VolumeMount{{Name: "rootfs", MountPath: "/rootfs", MountPropagation: new(corev1.MountPropagationHostToContainer)}}
	container.Env = slices.Concat([]corev1.EnvVar{nodeNameVariable()}, from.hostEndpoint)
	container.Ports = []corev1.ContainerPort{{Name: "metrics", ContainerPort: daemonPort}}
	container.ReadinessProbe = probe("/healthz", daemonPort, corev1.URISchemeHTTP)
	// No limit: the host's programs count against it, and none may be killed in mid-update.
	container.Resources = resources("10m", "32Mi", "")
	return daemonSet(kubeapi.DaemonName, pod, intstr.FromString("10%"))
}

func (from installation) pod(name, serviceAccount string, command ...string) corev1.PodSpec {
	return corev1.PodSpec{
		ServiceAccountName: serviceAccount,
		ImagePullSecrets:   from.pullSecrets,
		NodeSelector:       map[string]string{corev1.LabelOSStable: "linux"},
		EnableServiceLinks: new(false),
		Containers: []corev1.Container{{
			Name: name, Image: from.image, ImagePullPolicy: from.pullPolicy, Command: command,
			TerminationMessagePolicy: corev1.TerminationMessageFallbackToLogsOnError,
		}},
	}
}

// confine takes every privilege from a pod, and leaves it scratch folders.
func confine(pod *corev1.PodSpec) {
	pod.SecurityContext = &corev1.PodSecurityContext{
		RunAsNonRoot: new(true), RunAsUser: new(int64(nonRootUser)), RunAsGroup: new(int64(nonRootUser)),
		SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
	}
	pod.Volumes = []corev1.Volume{{Name: "scratch", VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}}}
	container := &pod.Containers[0]
	container.SecurityContext = &corev1.SecurityContext{
		AllowPrivilegeEscalation: new(false), ReadOnlyRootFilesystem: new(true),
		Capabilities: &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
	}
	container.VolumeMounts = []corev1.VolumeMount{{Name: "scratch", MountPath: "/tmp"}, {Name: "scratch", MountPath: "/var/tmp"}}
	container.Env = []corev1.EnvVar{{Name: "HOME", Value: "/tmp"}, {Name: "XDG_RUNTIME_DIR", Value: "/tmp"}, {Name: "USER", Value: "kiln"}}
}

func daemonSet(name string, pod corev1.PodSpec, atOnce intstr.IntOrString) *appsv1.DaemonSet {
	return &appsv1.DaemonSet{ObjectMeta: objectMeta(name), Spec: appsv1.DaemonSetSpec{
		Selector: selector(name), Template: template(name, pod),
		UpdateStrategy: appsv1.DaemonSetUpdateStrategy{RollingUpdate: &appsv1.RollingUpdateDaemonSet{MaxUnavailable: &atOnce}},
	}}
}

func objectMeta(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: kubeapi.Namespace, Name: name, Labels: map[string]string{kubeapi.AppLabel: name}}
}

func selector(name string) *metav1.LabelSelector {
	return &metav1.LabelSelector{MatchLabels: map[string]string{kubeapi.AppLabel: name}}
}

func template(name string, pod corev1.PodSpec) corev1.PodTemplateSpec {
	return corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{kubeapi.AppLabel: name}}, Spec: pod}
}

func controlPlaneNodes() corev1.NodeSelectorTerm {
	return corev1.NodeSelectorTerm{MatchExpressions: []corev1.NodeSelectorRequirement{{Key: kubeapi.ControlPlaneLabel, Operator: corev1.NodeSelectorOpExists}}}
}

func tolerate(taint string) corev1.Toleration {
	return corev1.Toleration{Key: taint, Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoSchedule}
}

func tolerateBriefly(taint string) corev1.Toleration {
	return corev1.Toleration{Key: taint, Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoExecute, TolerationSeconds: new(int64(120))}
}

func nodeNameVariable() corev1.EnvVar {
	return corev1.EnvVar{Name: "NODE_NAME", ValueFrom: &corev1.EnvVarSource{FieldRef: &corev1.ObjectFieldSelector{FieldPath: "spec.nodeName"}}}
}

func probe(path string, port int32, scheme corev1.URIScheme) *corev1.Probe {
	return &corev1.Probe{
		ProbeHandler:   corev1.ProbeHandler{HTTPGet: &corev1.HTTPGetAction{Path: path, Port: intstr.FromInt32(port), Scheme: scheme}},
		TimeoutSeconds: 10, PeriodSeconds: 15, FailureThreshold: 8,
	}
}

func resources(cpu, memory, memoryLimit string) corev1.ResourceRequirements {
	result := corev1.ResourceRequirements{Requests: corev1.ResourceList{
		corev1.ResourceCPU: resource.MustParse(cpu), corev1.ResourceMemory: resource.MustParse(memory),
	}}
	if memoryLimit != "" {
		result.Limits = corev1.ResourceList{corev1.ResourceMemory: resource.MustParse(memoryLimit)}
	}
	return result
}
