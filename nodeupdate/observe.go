package nodeupdate

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/nodekiln/kiln/api/imageref"
	mcv1 "github.com/nodekiln/kiln/api/machineconfiguration/v1"
	"github.com/nodekiln/kiln/internal/text"
	"github.com/nodekiln/kiln/layering/disruption"
	"github.com/nodekiln/kiln/layering/format"
	"github.com/nodekiln/kiln/nodeupdate/internal/host"
	"github.com/nodekiln/kiln/nodeupdate/internal/kubeadm"
	"github.com/nodekiln/kiln/nodeupdate/internal/plan"
	"github.com/nodekiln/kiln/nodeupdate/internal/store"
	"github.com/nodekiln/kiln/nodeupdate/internal/trial"
)

const observeTimeout = 5 * time.Minute

// observation is the planner's facts, plus what only the steps need.
type observation struct {
	plan.Facts
	// tree holds the image that the node runs: the booted deployment, or the copy of a live update.
	tree        string
	commandLine string
	// stagedKubelet is the version of the desired image's kubelet, if that is known, and kubeletErr why that kubelet did not say.
	stagedKubelet string
	kubeletErr    error
	// imagePaths are those that the running image manages.
	imagePaths []string
	// kubeadm says that the node is kubeadm's to upgrade.
	kubeadm bool
	// ignoredCredentials says which of the image's ssh keys and passwords have no effect.
	ignoredCredentials []string
	// differences is what Drift describes.
	differences []format.Difference
}

// observe reads everything again. It reads the Node last, to keep the time short between seeing the cordon and
// rebooting.
func (d *daemon) observe(ctx context.Context) *observation {
	ctx, cancel := context.WithTimeout(ctx, observeTimeout)
	defer cancel()
	seen := &observation{}
	if err := d.observeHost(ctx, seen); err != nil {
		seen.HostError = err.Error()
	}
	d.deploymentsCurrent = false
	d.observeKubeadm(ctx, seen)
	d.observeDesired(ctx, seen)
	if d.followDriver(ctx, seen.Spec.Driver) {
		return d.observe(ctx)
	}
	d.observeRivals(ctx, seen)
	pending := !seen.Target.Image.IsZero() && !seen.Runs(seen.Target.Image)
	if pending && seen.HostError == "" {
		d.observeTarget(ctx, seen)
	}
	if !seen.Offline && (seen.Record.Boot.From != "" || seen.Spec.Reboot.BootID != "" || pending && seen.Spec.Order.Action != mcv1.ActionStage) {
		node, err := d.cluster.Node(ctx)
		seen.noteAPIError(err)
		seen.Cordoned, seen.ForeignCordon, seen.CordonID = node.Cordoned, node.ForeignCordon, node.CordonID
		seen.Rejoined = node.ReadyInBoot != "" && node.ReadyInBoot == seen.BootID
	}
	seen.Now = d.now()
	if !seen.Guard.Fired() {
		d.memory.GuardFired = time.Time{}
	} else if d.memory.GuardFired.IsZero() {
		d.memory.GuardFired = seen.Now
	}
	seen.Memory = d.memory
	seen.ShuttingDown = seen.ShutdownOverdue() && d.shuttingDown(ctx)
	return seen
}

// shuttingDown says that systemd is stopping the host, or that logind has accepted a reboot and waits for a program
// that delays it, as the kubelet does.
func (d *daemon) shuttingDown(ctx context.Context) bool {
	// It fails in every state but "running".
	if state, _ := d.run(ctx, "systemctl", "is-system-running"); strings.TrimSpace(string(state)) == "stopping" {
		return true
	}
	if d.machine.Sysroot != "" {
		return false // a folder has no logind
	}
	preparing, _ := d.run(ctx, "busctl", "get-property", "org.freedesktop.login1", "/org/freedesktop/login1",
		"org.freedesktop.login1.Manager", "PreparingForShutdown")
	return strings.TrimSpace(string(preparing)) == "b true"
}

func (o *observation) noteAPIError(err error) {
	if err != nil {
		o.Offline = true
		if !errors.Is(err, context.Canceled) {
			slog.Warn("waiting for the API server", "error", err)
		}
	}
}

func (d *daemon) observeDesired(ctx context.Context, seen *observation) {
	object, err := d.cluster.Get(ctx)
	if seen.noteAPIError(err); err == nil {
		d.object = object
	}
	if d.object == nil {
		return
	}
	seen.Spec, seen.RepairRequest = d.object.Spec, d.object.Annotations[mcv1.RepairAnnotation]
	seen.ReportedDone = d.object.Status.Phase == mcv1.PhaseDone && d.object.Status.ObservedGeneration == d.object.Generation
	if failure := d.object.Status.LastFailure; failure != nil {
		image, _ := imageref.Parse(failure.Image)
		seen.ReportedFailure = store.Target{Image: image, Attempt: failure.Attempt}
	}
	var backoffKey string
	if desired := seen.Spec.Order; desired != nil {
		if image, err := imageref.Parse(desired.Image); err != nil {
			seen.TargetError = "spec.order.image: " + err.Error()
		} else {
			seen.Target = store.Target{Image: image, Attempt: desired.Attempt}
		}
		backoffKey = fmt.Sprintln(desired.Image, desired.Attempt, desired.PublicKey, desired.AcceptedRepositories)
	}
	if backoffKey != d.backoffKey {
		d.backoffKey, d.transitionErr = backoffKey, nil
		clear(d.memory.Backoffs)
	}
}

func (d *daemon) observeHost(ctx context.Context, seen *observation) (err error) {
	if seen.Record, err = d.store.Load(); err != nil {
		return err
	}
	if seen.BootID, err = d.readLine("/proc/sys/kernel/random/boot_id"); err != nil {
		return err
	}
	if seen.commandLine, err = d.readLine("/proc/cmdline"); err != nil {
		return err
	}
	seen.commandLine = trial.OwnCommandLine(seen.commandLine)
	// The host is busy during a download, and its deployments stay as they are.
	if d.download == nil && !d.deploymentsCurrent {
		if d.deployments, err = d.driver.Status(ctx); err != nil {
			return fmt.Errorf("reading the host's deployments: %w", err)
		}
	}
	seen.Host, seen.LiveLayered = d.deployments, d.checker.LiveLayered(d.deployments)
	if seen.Guard, err = d.store.Guard(); err != nil {
		return err
	}
	seen.Trial = d.trials().Status(format.SplitKernelArguments(seen.commandLine))
	if seen.BootedID, err = imageID(&seen.Host.Booted); err != nil {
		return err
	}
	if seen.StagedID, err = imageID(seen.Host.Staged); err != nil {
		return err
	}
	if seen.Live, err = d.store.Live(seen.BootedID); err != nil {
		return err
	}
	onStaged, err := d.store.Live(seen.StagedID)
	if err != nil {
		return err
	}
	seen.StagedHasLive = !onStaged.IsZero()
	seen.tree = d.treeOf(seen, seen.Live)
	d.observeFiles(seen)
	if seen.Rebooted() && !seen.Runs(seen.Record.Boot.Target.Image) {
		seen.FinalizationError = d.finalizationError(ctx)
	}
	return nil
}

// treeOf is the directory with a live image's configuration, or for the zero Ref with the booted image's.
func (d *daemon) treeOf(seen *observation, live imageref.Ref) string {
	if live.IsZero() {
		return seen.Host.Booted.Tree
	}
	return d.store.LiveTree(live)
}

func (d *daemon) readLine(hostPath string) (string, error) {
	data, err := os.ReadFile(d.machine.Path(hostPath))
	return strings.TrimSpace(string(data)), err
}

// imageID is "" for a deployment that Kiln did not build, or that is not checked out.
func imageID(deployment *host.Deployment) (string, error) {
	if deployment == nil || deployment.Tree == "" {
		return "", nil
	}
	id, err := os.ReadFile(filepath.Join(deployment.Tree, format.IDPath))
	if errors.Is(err, fs.ErrNotExist) {
		return "", nil
	}
	return strings.TrimSpace(string(id)), err
}

// observeFiles compares the node with the image that it runs, and with its NodeConfigs.
func (d *daemon) observeFiles(seen *observation) {
	var image *format.Image
	managed := d.nodeFiles.Paths()
	watched := slices.Clone(managed)
	if seen.BootedID != "" {
		if read, err := format.ReadImage(seen.tree); err != nil {
			// Reported as drift, this blocks updates and still allows a rollback.
			seen.Drift = sentences([]format.Difference{uncheckable(err)})
		} else {
			image, watched = read, append(watched, read.Watched(d.machine.Path("/"))...)
		}
	}
	// The watch comes first, so that no change falls between it and the check.
	if d.files != nil {
		err := d.files.Set(d.machine.Path("/"), watched)
		if err != nil && !d.unwatched {
			slog.Warn("polling for drift, as files cannot be watched", "error", err)
		}
		d.unwatched = err != nil
	}
	if image != nil {
		seen.imagePaths = pathsOf(image)
		seen.differences = d.drift(image)
		seen.Drift = sentences(seen.differences)
		seen.ignoredCredentials = image.IgnoredCredentials(d.machine.Path("/"))
		seen.MissingArguments = host.MissingKernelArguments(seen.commandLine, image.KernelArguments)
	}
	seen.Drift = append(seen.Drift, d.nodeConfigDrift()...)
	seen.kubeadm = kubeadm.Manages(d.machine, append(managed, seen.imagePaths...))
}

// observeTarget runs the preflight checks for a desired image that the node does not run yet, and finds its
// disruption.
func (d *daemon) observeTarget(ctx context.Context, seen *observation) {
	desired, image := seen.Spec.Order, seen.Target.Image
	seen.Preflight = d.checker.Check(ctx, seen.Host, image, desired.Recovery)
	if d.choice.refusal != nil && !desired.Recovery {
		seen.Preflight = plan.Problem{Reason: mcv1.NodeReasonHostError, Message: "the KilnConfig's spec.driver: " + d.choice.refusal.Error()}
	}
	layered := len(seen.Host.LayeredPackages) > 0 && !seen.Host.Booted.Holds(image)
	// A pin or a rollback between two of Kiln's images is left to the guard.
	if seen.Host.Staged.Holds(image) && seen.Host.Staged.Tree != "" && (!desired.Recovery || layered || seen.StagedID == "") {
		seen.Lacks = d.checker.Lacks(seen.Host)
	}
	if desired.Action == mcv1.ActionStage && d.download == nil {
		seen.Inhibitor = d.inhibitor(ctx)
	}
	seen.Copied = d.store.HasCopy(image)
	seen.stagedKubelet, seen.kubeletErr = d.stagedKubelet(ctx, seen)
	seen.Disruption = mcv1.DisruptionReboot
	var tree string
	switch {
	case seen.Host.Booted.Holds(image):
		tree = seen.Host.Booted.Tree
	case seen.Host.Staged.Holds(image):
		tree = seen.Host.Staged.Tree
	}
	if tree == "" {
		return
	}
	if len(seen.differences) > 0 {
		seen.SettledDrift = sentences(d.settledBy(tree, seen.differences))
	}
	// Only a reboot gives a node the kernel arguments that it lacks, or takes layered packages from it.
	if seen.BootedID != "" && len(seen.MissingArguments) == 0 && !layered {
		from, fromErr := readSide(seen.tree)
		to, toErr := readSide(tree)
		if fromErr == nil && toErr == nil {
			seen.Disruption, seen.Actions = disruption.Between(from, to, desired.DisruptionPolicy)
		}
	}
	d.observeUpgrade(ctx, seen, tree)
}

func readSide(tree string) (side disruption.Side, err error) {
	if side.Image, err = format.ReadImage(tree); err != nil {
		return side, err
	}
	side.Config, err = format.ReadConfig(tree)
	return side, err
}

// finalizationError asks why ostree did not write the new deployment at the last shutdown.
func (d *daemon) finalizationError(ctx context.Context) string {
	const stamp = "/boot/ostree/finalize-failure.stamp"
	if d.machine.Sysroot != "" {
		message, _ := os.ReadFile(filepath.Join(d.machine.Sysroot, stamp))
		return text.Line(string(message))
	}
	if message, _ := d.readLine(stamp); message != "" {
		return text.Line(message)
	}
	// ostree-boot-complete removes the stamp and fails with its text. Older hosts lack that unit.
	for _, source := range [][]string{{"--boot=0", "--unit=ostree-boot-complete.service"}, {"--boot=-1", "--unit=ostree-finalize-staged.service"}} {
		output, _ := d.run(ctx, append([]string{"journalctl", "--quiet", "--output=cat", "--lines=50"}, source...)...)
		for line := range strings.Lines(string(output)) {
			if message, found := strings.CutPrefix(line, "error: "); found {
				return text.Line(message)
			}
		}
	}
	return ""
}
