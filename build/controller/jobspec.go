package controller

import (
	"path"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodekiln/kiln/internal/kube"
	"github.com/nodekiln/kiln/internal/kubeapi"
)

const (
	stageDir  = "/run/kiln-stage"
	stageFile = "stage.json"

	appLabel   = "k8s-app"
	builderApp = "machine-os-builder"
)

func jobLabels() map[string]string { return map[string]string{appLabel: builderApp} }

func newJob(run stageRun, options Options) *batchv1.Job {
	scratch := corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}
	pod := corev1.PodSpec{
		RestartPolicy:                corev1.RestartPolicyNever,
		ServiceAccountName:           "kiln-builder",
		AutomountServiceAccountToken: new(false),
		EnableServiceLinks:           new(false),
		HostNetwork:                  options.JobHostNetwork,
		NodeSelector:                 map[string]string{corev1.LabelOSStable: "linux", corev1.LabelArchStable: run.Architecture},
		// Tainted nodes may be the only ones: in a one-node cluster, or of their architecture.
		Tolerations: []corev1.Toleration{
			{Key: kubeapi.ControlPlaneLabel, Operator: corev1.TolerationOpExists},
			{Key: "node-role.kubernetes.io/master", Operator: corev1.TolerationOpExists},
			{Key: corev1.LabelArchStable, Operator: corev1.TolerationOpExists},
		},
		Affinity: &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{
			PreferredDuringSchedulingIgnoredDuringExecution: []corev1.PreferredSchedulingTerm{{
				Weight: 100,
				Preference: corev1.NodeSelectorTerm{MatchExpressions: []corev1.NodeSelectorRequirement{
					{Key: kubeapi.ControlPlaneLabel, Operator: corev1.NodeSelectorOpDoesNotExist},
				}},
			}},
		}},
		Containers: []corev1.Container{{
			Name:            "image-build",
			Image:           options.JobImage,
			ImagePullPolicy: corev1.PullIfNotPresent,
			Command: []string{
				"/usr/bin/kiln-manager", "package-stage", "--termination-log", corev1.TerminationMessagePathDefault, path.Join(stageDir, stageFile),
			},
			TerminationMessagePolicy: corev1.TerminationMessageFallbackToLogsOnError,
			SecurityContext:          &corev1.SecurityContext{Privileged: new(true), RunAsUser: new(int64(0))},
			Resources: corev1.ResourceRequirements{Requests: corev1.ResourceList{
				corev1.ResourceCPU: resource.MustParse("100m"), corev1.ResourceMemory: resource.MustParse("256Mi"),
			}},
			VolumeMounts: []corev1.VolumeMount{
				{Name: "stage", MountPath: stageDir, ReadOnly: true},
				{Name: "storage", MountPath: "/var/lib/containers"},
				{Name: "scratch", MountPath: "/var/tmp"},
			},
			// overlayfs cannot use the container's root, itself an overlay, as its upper layer.
			Env: []corev1.EnvVar{{Name: "TMPDIR", Value: "/var/tmp"}},
		}},
		Volumes: []corev1.Volume{
			{Name: "stage", VolumeSource: corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: run.name, DefaultMode: new(int32(0o400))}}},
			{Name: "storage", VolumeSource: scratch},
			{Name: "scratch", VolumeSource: scratch},
		},
	}
	if options.JobHostNetwork {
		pod.DNSPolicy = corev1.DNSDefault
	}
	return &batchv1.Job{
		ObjectMeta: metav1.ObjectMeta{Namespace: kube.Namespace, Name: run.name, Labels: jobLabels()},
		Spec: batchv1.JobSpec{
			// The controller does the retrying, and shows it. A pod that a drain evicts is simply replaced.
			BackoffLimit: new(int32(0)),
			PodFailurePolicy: &batchv1.PodFailurePolicy{Rules: []batchv1.PodFailurePolicyRule{{
				Action:          batchv1.PodFailurePolicyActionIgnore,
				OnPodConditions: []batchv1.PodFailurePolicyOnPodConditionsPattern{{Type: corev1.DisruptionTarget, Status: corev1.ConditionTrue}},
			}}},
			ActiveDeadlineSeconds: new(int64(stageTimeout / time.Second)),
			Template:              corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: jobLabels()}, Spec: pod},
		},
	}
}
