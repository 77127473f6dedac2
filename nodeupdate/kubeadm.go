package nodeupdate

import (
	"context"
	"errors"
	"fmt"
	"log/slog"

	"github.com/opencontainers/go-digest"
	"k8s.io/apimachinery/pkg/util/version"

	mcv1 "github.com/nodekiln/kiln/api/machineconfiguration/v1"
	"github.com/nodekiln/kiln/layering/format"
	"github.com/nodekiln/kiln/nodeupdate/internal/kubeadm"
	"github.com/nodekiln/kiln/nodeupdate/internal/plan"
)

// knownVersions spares the daemon from starting large programs at every pass.
type knownVersions struct {
	// kubelet is the one that the node runs. It is asked for anew with each image.
	kubelet, kubeadm *version.Version
	image            digest.Digest
}

func (d *daemon) kubeadm() kubeadm.Host { return kubeadm.Host{Machine: d.machine, Run: d.run} }

func (d *daemon) startKubeadm(ctx context.Context, seen *observation) error {
	return d.kubeadm().Start(ctx, seen.Host.Staged.Tree, seen.Record.Kubeadm.RunID, seen.Record.Kubeadm.Command)
}

func (d *daemon) observeKubeadm(ctx context.Context, seen *observation) {
	if !seen.AwaitsKubeadm() {
		return
	}
	var err error
	if seen.KubeadmResult, err = d.kubeadm().Result(ctx, seen.Record.Kubeadm.RunID); err != nil {
		slog.Warn("kubeadm counts as running, until systemd says otherwise", "error", err)
	}
}

// observeUpgrade finds out what the desired image, which is in tree, means for the node's Kubernetes.
func (d *daemon) observeUpgrade(ctx context.Context, seen *observation, tree string) {
	var managed []string
	if image, err := format.ReadImage(tree); err == nil {
		managed = pathsOf(image)
	}
	older, newer := kubeadm.CompareStaticPods(d.machine, tree, seen.imagePaths, managed)
	if seen.NoReturn = newer; older != "" {
		seen.Upgrade = plan.Problem{Reason: mcv1.NodeReasonStaticPods, Message: older}
		return
	}
	to, err := d.upgradeTo(ctx, seen)
	if err != nil && !seen.Spec.Order.Recovery {
		seen.Upgrade = plan.Problem{Reason: mcv1.NodeReasonHostError, Message: "asking the kubelets whether the image needs kubeadm: " + err.Error()}
	}
	if to != nil || newer {
		seen.Disruption, seen.Actions = mcv1.DisruptionReboot, nil // a live update that fails is reverted
	}
	if seen.NewerKubelet = to != nil; to == nil {
		if flag := kubeadm.RefusedFlag(d.machine, seen.stagedKubelet, managed); flag != "" && !seen.Spec.Order.Recovery {
			seen.Upgrade = plan.Problem{Reason: mcv1.NodeReasonKubeletFlags, Message: fmt.Sprintf(
				"kubelet %s does not start with %s, and no kubeadm will take it out of %s; remove it there", seen.stagedKubelet, flag, kubeadm.FlagsPath)}
		}
		return
	}
	if contested := kubeadm.Contested(managed); contested != "" {
		seen.Upgrade = plan.Problem{Reason: mcv1.NodeReasonStaticPods, Message: fmt.Sprintf(
			"a config of the image brings %s, which would undo what kubeadm writes there; add it after the upgrade", contested)}
	} else if err := d.checkKubeadm(ctx, tree, to); err != nil {
		seen.Upgrade = plan.Problem{Reason: mcv1.NodeReasonNoKubeadm, Message: fmt.Sprintf(
			"the node needs kubeadm %d.%d to upgrade: %v", to.Major(), to.Minor(), err)}
	} else if seen.NeedsKubeadm() && !ran(seen) {
		if seen.KubeadmCommand, err = d.kubeadmCommand(ctx, seen); err != nil {
			seen.Upgrade = plan.Problem{Reason: mcv1.NodeReasonHostError, Message: "ConfigMap kube-system/kubeadm-config: " + err.Error()}
		}
	}
}

// ran says that this target's kubeadm is running or has just ended, so that no command needs choosing.
func ran(seen *observation) bool {
	return seen.AwaitsKubeadm() && seen.KubeadmResult.State != kubeadm.Absent && seen.Record.Kubeadm.Target == seen.Target
}

// upgradeTo is the version that kubeadm must bring the node to, or nil. Before the approval names it, the kubelets tell.
func (d *daemon) upgradeTo(ctx context.Context, seen *observation) (*version.Version, error) {
	if image := seen.Target.Image.Digest(); d.versions.image != image {
		d.versions = knownVersions{image: image}
	}
	if ordered, err := version.ParseGeneric(seen.Spec.Order.KubernetesVersion); err == nil {
		return ordered, nil
	}
	if !seen.kubeadm {
		return nil, nil
	}
	staged, err := version.ParseGeneric(seen.stagedKubelet)
	if err != nil {
		return nil, seen.kubeletErr
	}
	// A kubelet that was installed by hand is not in the deployment.
	for _, root := range []string{seen.Host.Booted.Tree, d.machine.Path("/")} {
		if d.versions.kubelet == nil {
			running, err := d.askKubelet(ctx, root, false)
			if err != nil {
				return nil, err
			}
			d.versions.kubelet, _ = version.ParseGeneric(running)
		}
	}
	if kubeadm.NewerMinor(staged, d.versions.kubelet) {
		return staged, nil
	}
	return nil, nil
}

func (d *daemon) checkKubeadm(ctx context.Context, tree string, to *version.Version) (err error) {
	if d.versions.kubeadm == nil {
		if d.versions.kubeadm, err = d.kubeadm().Version(ctx, tree); err != nil {
			return err
		}
	}
	if has := d.versions.kubeadm; has.Major() != to.Major() || has.Minor() != to.Minor() {
		return fmt.Errorf("the image's is v%s", has)
	}
	return nil
}

func (d *daemon) kubeadmCommand(ctx context.Context, seen *observation) (string, error) {
	if !kubeadm.IsControlPlane(d.machine) {
		return kubeadm.UpgradeNode, nil
	}
	config, err := d.cluster.ClusterConfiguration(ctx)
	if err != nil {
		return "", err
	}
	var unfinished string
	if last := seen.Record.Kubeadm; !last.Succeeded && seen.KubeadmResult.State != kubeadm.Succeeded {
		unfinished = last.Command
	}
	return kubeadm.ControlPlaneCommand(d.versions.kubeadm, config, unfinished)
}

// pullControlPlane pulls the images that an upgrade to the staged image needs, while the node is still in service.
// The upgrade pulls what is missing, and reports what fails.
func (d *daemon) pullControlPlane(ctx context.Context, tree string) {
	running := kubeadm.APIServerVersion(d.machine)
	if running == nil {
		return
	}
	staged, err := d.kubeadm().Version(ctx, tree)
	if err == nil && kubeadm.NewerMinor(staged, running) {
		err = d.kubeadm().PullImages(ctx, tree, staged)
	}
	if err != nil && !errors.Is(err, kubeadm.ErrMissing) {
		slog.Warn("the control plane's images were not pulled ahead", "error", err)
	}
}

func pathsOf(image *format.Image) (paths []string) {
	for _, managed := range image.Paths {
		paths = append(paths, managed.Path)
	}
	return paths
}
