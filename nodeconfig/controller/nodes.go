package controller

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	kilnv1 "github.com/nodekiln/kiln/api/kiln/v1alpha1"
	"github.com/nodekiln/kiln/internal/kubeapi"
	"github.com/nodekiln/kiln/internal/packed"
	"github.com/nodekiln/kiln/nodeconfig/internal/plan"
)

var controlPlaneLabels = []string{kubeapi.ControlPlaneLabel, "node-role.kubernetes.io/master", "node-role.kubernetes.io/etcd"}

// trim is a cache transform that keeps of a NodeFileSet what a plan needs.
func trim(object any) (any, error) {
	set, isSet := object.(*kilnv1.NodeFileSet)
	if !isSet {
		return object, nil
	}
	var answers []metav1.ManagedFieldsEntry
	for _, entry := range set.ManagedFields {
		if entry.Subresource == "status" {
			answers = append(answers, metav1.ManagedFieldsEntry{Subresource: "status", Time: entry.Time})
		}
	}
	set.TypeMeta, set.Labels, set.ManagedFields = metav1.TypeMeta{}, nil, answers
	for i, owner := range set.OwnerReferences {
		set.OwnerReferences[i] = metav1.OwnerReference{UID: owner.UID}
	}
	for _, entry := range set.Spec.Configs {
		for i := range entry.Files {
			entry.Files[i].Sealed = nil
		}
	}
	return set, nil
}

// answered is when the status of a trimmed set last changed, by the API server's record.
func answered(set *kilnv1.NodeFileSet) (last time.Time) {
	for _, entry := range set.ManagedFields {
		if entry.Time != nil && entry.Time.After(last) {
			last = entry.Time.Time
		}
	}
	return last
}

// isFault tells the conditions that take a node out of service.
func isFault(c corev1.NodeCondition) bool {
	return c.Type == corev1.NodeReady && c.Status != corev1.ConditionTrue ||
		(c.Type == corev1.NodeDiskPressure || c.Type == corev1.NodeNetworkUnavailable) && c.Status != corev1.ConditionFalse
}

func viewOf(node *packed.Node) *plan.Node {
	n := &plan.Node{
		Name: node.Name, UID: node.UID, Labels: node.Labels, Annotations: node.Annotations, Addresses: node.Addresses,
		Ready: true, Cordoned: node.Unschedulable, ControlPlane: slices.ContainsFunc(controlPlaneLabels, node.Labels.Has),
	}
	if i := slices.IndexFunc(node.Conditions, isFault); i >= 0 {
		n.Ready, n.ReadyChanged = false, node.Conditions[i].LastTransitionTime.Time
	}
	return n
}
