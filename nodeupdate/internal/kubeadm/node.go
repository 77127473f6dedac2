// Package kubeadm upgrades a node with the kubeadm of an image that is staged and not yet booted.
package kubeadm

import (
	"fmt"
	"os"
	"path"
	"slices"
	"strings"

	securejoin "github.com/cyphar/filepath-securejoin"
	"k8s.io/apimachinery/pkg/util/version"
	"sigs.k8s.io/yaml"

	"github.com/nodekiln/kiln/layering/format"
	"github.com/nodekiln/kiln/nodeupdate/internal/host"
)

const (
	// FlagsPath is on every node that kubeadm has set up.
	FlagsPath = "/var/lib/kubelet/kubeadm-flags.env"
	// ConfigPath is the administrator's UpgradeConfiguration, if there is one.
	ConfigPath = "/etc/kubernetes/kubeadm-upgrade.yaml"

	manifests         = "/etc/kubernetes/manifests/"
	apiServerManifest = manifests + "kube-apiserver.yaml"
	etcdManifest      = manifests + "etcd.yaml"
)

// rewritten are the files that an upgrade replaces, and that must then stay as kubeadm left them.
var rewritten = []string{
	FlagsPath, "/var/lib/kubelet/config.yaml",
	etcdManifest, apiServerManifest, manifests + "kube-controller-manager.yaml", manifests + "kube-scheduler.yaml",
}

// Contested gives one of kubeadm's files that is among the managed paths, or "". Every boot would put the config's
// version of it back.
func Contested(managed []string) string {
	for _, name := range rewritten {
		if slices.Contains(managed, name) {
			return name
		}
	}
	return ""
}

// Manages says that kubeadm set the node up, and that no config has taken its files over.
func Manages(machine host.Machine, managed []string) bool {
	return machine.Has(FlagsPath) && Contested(managed) == ""
}

// RefusedFlag gives a flag of kubeadm's on the node with which an image's kubelet would not start, or "". managed are
// that image's paths.
func RefusedFlag(machine host.Machine, kubelet string, managed []string) string {
	const flag = "--pod-infra-container-image"
	next, _ := version.ParseGeneric(kubelet)
	if !NewerMinor(next, version.MajorMinor(1, 34)) || slices.Contains(managed, FlagsPath) {
		return ""
	}
	if flags, _ := os.ReadFile(machine.Path(FlagsPath)); !strings.Contains(string(flags), flag) {
		return ""
	}
	return flag
}

// IsControlPlane says that the node runs an API server of kubeadm's.
func IsControlPlane(machine host.Machine) bool { return machine.Has(apiServerManifest) }

// APIServerVersion is the version in the node's manifest, or nil.
func APIServerVersion(machine host.Machine) *version.Version {
	return podVersion(machine.Path("/"), apiServerManifest)
}

// NewerMinor says that both versions are known, and that the first is of a later minor release.
func NewerMinor(a, b *version.Version) bool {
	return a != nil && b != nil && version.MajorMinor(a.Major(), a.Minor()).GreaterThan(version.MajorMinor(b.Major(), b.Minor()))
}

// CompareStaticPods compares the etcd and the API server that the node runs with those that it would run on the image in
// tree. now and next are the paths that the running image and that one manage. older describes one that would go back.
// newer says that one would go forward, so that the node must not return from the image.
func CompareStaticPods(machine host.Machine, tree string, now, next []string) (older string, newer bool) {
	for _, manifest := range []string{etcdManifest, apiServerManifest} {
		brought, whose := podVersion(tree, path.Join("/usr", manifest)), "the image's "+manifest
		switch original := format.OriginalInEtc(manifest); {
		case slices.Contains(next, manifest):
		case !slices.Contains(now, manifest):
			continue
		case machine.Has(original):
			brought, whose = podVersion(machine.Path("/"), original), "the image has no "+manifest+", and the node's own copy, "+original+","
		}
		switch running := podVersion(machine.Path("/"), manifest); {
		case brought == nil || running == nil:
		case brought.LessThan(running):
			older = fmt.Sprintf("%s names version %s, which must not run on the data of %s", whose, brought, running)
		case brought.GreaterThan(running):
			newer = true
		}
	}
	return older, newer
}

// podVersion is the version in the tag of a manifest's first container, or nil.
func podVersion(root, manifest string) *version.Version {
	name, err := securejoin.SecureJoin(root, manifest)
	if err != nil {
		return nil
	}
	var pod struct {
		Spec struct{ Containers []struct{ Image string } }
	}
	if content, err := os.ReadFile(name); err != nil || yaml.Unmarshal(content, &pod) != nil || len(pod.Spec.Containers) == 0 {
		return nil
	}
	image, _, _ := strings.Cut(pod.Spec.Containers[0].Image, "@")
	_, tag, _ := strings.Cut(path.Base(image), ":")
	parsed, _ := version.ParseGeneric(tag)
	return parsed
}
