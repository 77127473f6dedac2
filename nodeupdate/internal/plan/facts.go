// Package plan is the daemon's state machine: a pure function from what the
// daemon observes to the one step that it takes next.
package plan

import (
	"slices"
	"time"

	"github.com/opencontainers/go-digest"

	"github.com/nodekiln/kiln/api/imageref"
	mcv1 "github.com/nodekiln/kiln/api/machineconfiguration/v1"
	"github.com/nodekiln/kiln/nodeupdate/internal/host"
	"github.com/nodekiln/kiln/nodeupdate/internal/kubeadm"
	"github.com/nodekiln/kiln/nodeupdate/internal/store"
	"github.com/nodekiln/kiln/nodeupdate/internal/trial"
)

// Facts is everything that a decision rests on.
type Facts struct {
	Now time.Time

	// Offline says that the API server did not answer, so that what was read from it may be out of date.
	Offline bool
	// Spec is the node's desired state.
	Spec mcv1.MachineConfigNodeSpec
	// Target is the Spec's image and attempt. It is zero if the Spec names no valid image.
	Target store.Target
	// TargetError is why the Spec's image is not valid.
	TargetError string
	// RepairRequest is the value of the repair annotation.
	RepairRequest string
	// ReportedDone says that the status is Done for the Spec's generation.
	ReportedDone bool
	// ReportedFailure is the target of the last failure in the status.
	ReportedFailure store.Target
	Cordoned        bool
	// ForeignCordon says that somebody other than the controller set the cordon.
	ForeignCordon bool
	// CordonID names the controller's cordon, if the Node has one.
	CordonID string
	// Rejoined says that the kubelet has reported Ready in this boot.
	Rejoined bool

	// HostError is why the host could not be read. If it is set, the fields below are unreliable.
	HostError string
	BootID    string
	Record    store.Record
	Host      host.Status
	Guard     store.Guard
	Trial     trial.Status
	// BootedID and StagedID are those images' IDs. Each is empty unless Kiln built the image and it is checked out.
	BootedID, StagedID string
	// Live is the image that is applied on top of the booted one, if any.
	Live imageref.Ref
	// StagedHasLive says that a live update is still recorded for the staged image, from an
	// earlier time that the node ran it. Booting the image would apply that update again.
	StagedHasLive bool
	// Drift and MissingArguments are how the node differs from the image that it runs.
	Drift, MissingArguments []string
	// SettledDrift is the part of Drift that the desired image ends: it has those paths as the node does, or
	// leaves them out. It is only known once the image is on the node.
	SettledDrift []string
	// ShuttingDown says that the host is still on its way down, although the time for that is over.
	ShuttingDown bool
	// Inhibitor describes a lock that blocks a shutdown. It is looked for while the node waits for its turn.
	Inhibitor string
	// FinalizationError is why the host did not switch deployments at the last shutdown, if it recorded that.
	FinalizationError string
	// Preflight is what the checks before a drain found.
	Preflight Problem
	// Lacks is what the node runs pods with, and would lose with the desired image. It is only known once that is staged.
	Lacks Problem
	// Upgrade is what keeps the desired image from changing the node's Kubernetes safely. It is only known once that is on the node.
	Upgrade Problem
	// NewerKubelet says that kubeadm set the node up, and must run before the desired image's kubelet does.
	NewerKubelet bool
	// NoReturn says that the desired image's configs bring a newer etcd or API server, which the guard must not take back.
	NoReturn bool
	// KubeadmCommand is what to run if NeedsKubeadm, and KubeadmResult is what became of the run if AwaitsKubeadm.
	KubeadmCommand string
	KubeadmResult  kubeadm.Result
	// LiveLayered is set while the node depends on a deployment that somebody else staged.
	LiveLayered Problem
	// RivalsUp says that the host's own updaters run, or could start. RunningRivals names those that run.
	RivalsUp      bool
	RunningRivals []string
	// Disruption and Actions are what switching to the desired image takes, once it is on the node.
	Disruption mcv1.Disruption
	Actions    []mcv1.DisruptionAction
	// Copied says that the desired image's configuration has been copied for a live update.
	Copied bool

	Memory
}

// Memory is what a daemon forgets when it restarts.
type Memory struct {
	Started time.Time
	// Downloading is when the running download began. It is zero if none runs.
	Downloading time.Time
	// RebootRequested says that the host has accepted this daemon's request to reboot.
	RebootRequested bool
	// GuardFired is when the daemon first saw that the guard had fired.
	GuardFired time.Time
	Backoffs   map[Step]Backoff
	// PullCheck is the result of the last CheckPull.
	PullCheck PullCheck
	// Kept is what the last KeepImages was given.
	Kept Kept
}

// Kept describes a request to keep images.
type Kept struct {
	Images []digest.Digest
	// LiveStaged says that the live image had a deployment then. Without one, the host may have had nothing to keep.
	LiveStaged bool
}

// PullCheck is whether a node that booted a target can still pull.
type PullCheck struct {
	Target store.Target
	// CutOff is why it cannot, if the image's settings are the cause.
	CutOff string
}

// Problem is a status reason with its message.
type Problem struct{ Reason, Message string }

// sameImage compares digests, so that an image stays the same when it moves to another repository.
func sameImage(a, b imageref.Ref) bool { return !a.IsZero() && a.Digest() == b.Digest() }

// Runs says whether the node's configuration is the image's, booted or applied live.
func (f *Facts) Runs(image imageref.Ref) bool { return f.RunsDigest(image.Digest()) }

// RunsDigest is Runs for an image of which only the digest is known.
func (f *Facts) RunsDigest(sum digest.Digest) bool {
	if !f.Live.IsZero() {
		return f.Live.Digest() == sum
	}
	return f.Host.Booted.HasDigest(sum)
}

// Rebooted says that the daemon began a reboot in an earlier boot, and has not verified the result yet.
func (f *Facts) Rebooted() bool { return f.Record.Boot.From != "" && f.Record.Boot.From != f.BootID }

// ShutdownOverdue says that the host was told to reboot, by the daemon or the guard, and should be down by now.
func (f *Facts) ShutdownOverdue() bool {
	since := f.GuardFired
	if f.Record.Boot.From == f.BootID {
		since = f.Record.Boot.RequestedAt
	}
	return !since.IsZero() && f.Now.After(since.Add(shutdownTimeout))
}

// UnsettledDrift is the drift that holds an update up.
func (f *Facts) UnsettledDrift() []string {
	return slices.DeleteFunc(slices.Clone(f.Drift), func(entry string) bool { return slices.Contains(f.SettledDrift, entry) })
}
