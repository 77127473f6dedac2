package plan

import (
	"cmp"
	"hash/crc32"
	"slices"
	"strconv"
	"unique"

	"k8s.io/apimachinery/pkg/api/meta"

	mcv1 "github.com/nodekiln/kiln/api/machineconfiguration/v1"
)

// maxRejected bounds the list of rejected images; the oldest drops out.
const maxRejected = 200

// target is the image that nodes are moved to.
type target struct {
	image, digest, config string
	parts                 []part
	// proven says that the pool has run it well.
	proven bool
	// refused is the image that the pool would have, had it not been rejected.
	refused string
}

// part is the target for one architecture, or for any if that is empty.
type part struct{ architecture, image, digest string }

// partFor returns the part that the node can run, or nil.
func (t *target) partFor(n *Node) *part {
	for i := range t.parts {
		part := &t.parts[i]
		if part.architecture == n.Architecture || len(t.parts) == 1 && (part.architecture == "" || n.Architecture == "") {
			return part
		}
	}
	return nil
}

// updated reports whether the node was ordered to run the target, and does.
func (t *target) updated(n *Node) bool {
	part := t.partFor(n)
	return part != nil && n.Phase == mcv1.PhaseDone && n.Spec.Order.Image == part.image &&
		(n.Answered || n.Running.Digest == part.digest)
}

// aimed reports whether the node's order names the target.
func (t *target) aimed(n *Node) bool {
	part := t.partFor(n)
	return part != nil && n.Spec.Order.Image == part.image
}

// Intern returns a copy of s that equal strings share, until the next garbage collection starts a
// new one. Thousands of nodes hold the same few strings, and strings that share their bytes compare at once.
func Intern(s string) string { return unique.Make(s).Value() }

// takeRetry forgets rejections and deferrals when the retry annotation has changed.
func (p *planner) takeRetry() {
	p.images = images{&p.status.Image}
	rollout := &p.status.Rollout
	if value := p.Pool.Annotations[mcv1.RetryAnnotation]; value != "" && value != rollout.LastRetry {
		rollout.LastRetry, rollout.Deferred = value, nil
		p.images.Rejected = nil
		for i := range p.images.History {
			p.images.History[i].Rejection, p.images.History[i].RejectedManifest = "", ""
		}
		p.retried, p.out.Commit = true, true
		p.announce(nil, "Retry", "Trying rejected images and failed nodes again")
	}
	p.retryTag = strconv.FormatUint(uint64(crc32.ChecksumIEEE([]byte(rollout.LastRetry))), 36) + "-"
}

// chooseTarget takes the pin, else the latest image, else, if that was rejected, the last good one.
func (p *planner) chooseTarget() {
	record, frozen := p.wanted()
	if cause := p.images.rejectedPartOf(record); cause != nil {
		p.reject(record.Image, cause.RejectedManifest, cause.Rejection)
		p.out.Commit = true
	}
	refused := ""
	if record.Image != "" && p.images.isRejected(digestOf(record.Image)) {
		refused = record.Image
		switch {
		case p.Pool.Spec.Rollout.OnFailure == mcv1.FailureHalt:
			frozen = waitFor("Halted", "halted, as onFailure is Halt; change the config, pin another image, or retry")
		case p.images.LastGood == "":
			frozen = waitFor("Halted", "halted, as the pool has no last good image to return to; change the config or retry")
		default:
			record = p.images.record(p.images.LastGood)
		}
	}
	digest := digestOf(record.Image)
	p.frozen = frozen
	p.target = target{
		image: record.Image, digest: digest, config: Intern(record.Config),
		parts: partsOf(record), proven: p.images.ranWell(digest), refused: refused,
	}
	if digest != digestOf(p.images.Target) {
		p.startRollout()
	}
	p.images.Target = record.Image
}

// wanted is the image that the pool is asked to run. Without one, the target stays, and no node moves.
func (p *planner) wanted() (mcv1.ImageRecord, wait) {
	pin := p.Pool.Spec.Pin
	if pin == "" {
		if p.images.Latest == "" {
			return p.images.record(p.images.Target), waitFor("NoImage", "waiting for the pool's first image")
		}
		return p.images.record(p.images.Latest), wait{}
	}
	if record := p.images.find(pin); record != nil {
		return *record, wait{}
	}
	if record, found := reportedBy(p.Nodes, pin); found {
		return record, wait{}
	}
	why := "it is not in the pool's history or on any of its nodes"
	if degraded := meta.FindStatusCondition(p.status.Conditions, mcv1.PoolPinDegraded); degraded != nil && degraded.Status == "True" {
		why = cmp.Or(degraded.Message, why)
	}
	return p.images.record(p.images.Target), waitFor("PinUnavailable", "no node moves to the pin %s: %s", short(pin), why)
}

func partsOf(record mcv1.ImageRecord) []part {
	if record.Image == "" {
		return nil
	}
	if len(record.Platforms) == 0 {
		return []part{{image: record.Image, digest: digestOf(record.Image)}}
	}
	parts := make([]part, len(record.Platforms))
	for i, platform := range record.Platforms {
		parts[i] = part{platform.Architecture, Intern(repositoryOf(record.Image) + "@" + platform.Digest), Intern(platform.Digest)}
	}
	return parts
}

func (p *planner) startRollout() {
	rollout := &p.status.Rollout
	rollout.StartedAt, rollout.Returning = &p.stamp, p.target.proven
	rollout.CanariesPassed, rollout.Deferred = 0, nil
	clear(p.deferred)
	p.out.Commit = true
	if p.target.refused != "" && p.target.refused != p.target.image {
		p.warn(nil, "RollbackStarted", "Returning to the last good image %s", p.target.image)
	} else {
		p.announce(nil, "RolloutStarted", "Moving the pool to %s", p.target.image)
	}
}

// recovery reports whether the target comes from a pin or a way back, which drift does not block.
func (p *planner) recovery() bool { return p.Pool.Spec.Pin != "" || p.status.Rollout.Returning }

// reject records that one of an image's manifests broke a node.
func (p *planner) reject(image, manifest, why string) {
	rejected := append(p.images.Rejected, image)
	p.images.Rejected = rejected[max(len(rejected)-maxRejected, 0):]
	if record := p.images.find(digestOf(image)); record != nil {
		record.Rejection, record.RejectedManifest = why, manifest
	}
	p.warn(nil, "ImageRejected", "Rejected %s: %s", image, why)
}

// buildDue reports whether a newer image than the target is on its way.
func (p *planner) buildDue() bool {
	if p.Pool.Spec.Pin != "" || meta.IsStatusConditionTrue(p.status.Conditions, mcv1.PoolImageBuildDegraded) {
		return false
	}
	newest := p.Pool.Spec.Configuration.Name
	return meta.IsStatusConditionTrue(p.status.Conditions, mcv1.PoolBuilding) ||
		newest != "" && newest != p.images.record(p.images.Latest).Config
}

// complete makes the target the last good image once the pool runs it well. A minority of nodes
// that cannot be updated does not prevent that, or one dead node would keep the way back stale.
func (p *planner) complete() {
	if p.frozen.holds() || len(p.slots) > 0 || p.updatedNotReady > 0 ||
		p.updatedCount+p.excused < len(p.Nodes) || p.updatedCount <= p.excused {
		return
	}
	rollout := &p.status.Rollout
	// A node that has yet to go back keeps its exemptions from windows and drift.
	returning := rollout.Returning && slices.ContainsFunc(p.Nodes, func(n *Node) bool {
		return p.target.partFor(n) != nil && !p.target.updated(n)
	})
	if p.images.LastGood == p.target.image && rollout.Returning == returning {
		return
	}
	p.images.LastGood, rollout.Returning, rollout.CanariesPassed = p.target.image, returning, 0
	if record := p.images.find(p.target.digest); record != nil {
		record.CompletedAt = &p.stamp
	}
	p.out.Commit = true
	p.announce(nil, "RolloutCompleted", "%d of %d nodes run %s", p.updatedCount, len(p.Nodes), p.target.image)
}
