package rollout

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/log"

	mcv1 "github.com/nodekiln/kiln/api/machineconfiguration/v1"
	"github.com/nodekiln/kiln/internal/text"
	"github.com/nodekiln/kiln/rollout/internal/inventory"
	"github.com/nodekiln/kiln/rollout/internal/plan"
)

const (
	parallelRequests = 8
	// maxWrites bounds one pass's writes of each kind, so that enrolling a large pool does not keep
	// its slots waiting. Theirs come first in a plan.
	maxWrites = 100
	// echoTimeout is how long a write's own watch event is waited for.
	echoTimeout = 3 * time.Second
	// maxNote is the API's limit on an Event's text.
	maxNote = 1024
)

// echoes remembers which versions of objects were just overwritten, so that a plan made before the
// watch has caught up does not repeat the write. That only saves requests: the repeat would be refused.
type echoes struct {
	mutex sync.Mutex
	// Entries move from young to old, and then out, every echoTimeout.
	young, old map[echoKey]echo
	turned     time.Time
}

type echoKey struct{ kind, name string }

type echo struct {
	version string
	until   time.Time
}

func (e *echoes) expect(kind schema.GroupVersionKind, name, overwritten string) {
	e.mutex.Lock()
	defer e.mutex.Unlock()
	now := time.Now()
	if now.Sub(e.turned) > echoTimeout {
		e.young, e.old, e.turned = map[echoKey]echo{}, e.young, now
	}
	e.young[echoKey{kind.Kind, name}] = echo{overwritten, now.Add(echoTimeout)}
}

func (e *echoes) find(kind schema.GroupVersionKind, name string) (echo, bool) {
	e.mutex.Lock()
	defer e.mutex.Unlock()
	found, ok := e.young[echoKey{kind.Kind, name}]
	if !ok {
		found = e.old[echoKey{kind.Kind, name}]
	}
	return found, time.Now().Before(found.until)
}

// recent reports whether the object was just written, and if so sets the alarm for when that is over.
func (e *echoes) recent(kind schema.GroupVersionKind, name string, next *alarm) bool {
	found, recent := e.find(kind, name)
	if recent {
		next.set(found.until)
	}
	return recent
}

// awaited is recent for an object that is still seen in the version which was overwritten.
func (e *echoes) awaited(kind schema.GroupVersionKind, name, seen string, next *alarm) bool {
	found, recent := e.find(kind, name)
	if recent = recent && found.version == seen; recent {
		next.set(found.until)
	}
	return recent
}

// dropRepeats takes from a plan the writes that were just made.
func (r *reconciler) dropRepeats(steps *plan.Plan, next *alarm) {
	steps.Orders = slices.DeleteFunc(steps.Orders, func(w plan.OrderWrite) bool {
		return r.echoes.awaited(inventory.OrdersKind, w.Node.Name, w.Node.DaemonVersion, next)
	})
	steps.Marks = slices.DeleteFunc(steps.Marks, func(w plan.MarkWrite) bool {
		return r.echoes.awaited(inventory.NodeKind, w.Node.Name, w.Node.NodeVersion, next)
	})
}

// carryOut makes a plan's writes to Nodes and MachineConfigNodes.
func (r *reconciler) carryOut(ctx context.Context, steps *plan.Plan, terms mcv1.NodeOrder, next *alarm) error {
	if len(steps.Marks) > maxWrites || len(steps.Orders) > maxWrites {
		next.set(time.Now())
	}
	var writes []func() error
	made := func(err error, kind schema.GroupVersionKind, name, version string, event plan.Event) error {
		if err == nil {
			r.echoes.expect(kind, name, version)
			r.emit(ctx, nil, event)
		}
		return err
	}
	for _, w := range steps.Marks[:min(len(steps.Marks), maxWrites)] {
		writes = append(writes, func() error {
			return made(r.writer.Mark(ctx, w), inventory.NodeKind, w.Node.Name, w.Node.NodeVersion, w.Event)
		})
	}
	for _, w := range steps.Orders[:min(len(steps.Orders), maxWrites)] {
		writes = append(writes, func() error {
			return made(r.writer.Order(ctx, w, terms), inventory.OrdersKind, w.Node.Name, w.Node.DaemonVersion, w.Event)
		})
	}
	return inParallel(writes)
}

// inParallel makes all the requests. It returns a real error in preference to inventory.ErrStale.
func inParallel(requests []func() error) error {
	errs := make([]error, len(requests))
	var group errgroup.Group
	group.SetLimit(parallelRequests)
	for i, request := range requests {
		group.Go(func() error {
			errs[i] = request()
			return errs[i]
		})
	}
	first := group.Wait()
	if i := slices.IndexFunc(errs, func(err error) bool { return err != nil && !errors.Is(err, inventory.ErrStale) }); i >= 0 {
		return errs[i]
	}
	return first
}

// emit records and logs an Event about its node or, if it has none, about the pool.
func (r *reconciler) emit(ctx context.Context, pool *mcv1.MachineConfigPool, event plan.Event) {
	if event.Reason == "" {
		return
	}
	var subject corev1.ObjectReference
	if n := event.Node; n != nil {
		subject = corev1.ObjectReference{APIVersion: "v1", Kind: "Node", Name: n.Name, UID: n.UID, ResourceVersion: n.NodeVersion}
	} else {
		subject = corev1.ObjectReference{
			APIVersion: mcv1.GroupVersion.String(), Kind: inventory.PoolKind.Kind, Name: pool.Name, UID: pool.UID, ResourceVersion: pool.ResourceVersion,
		}
	}
	eventType := corev1.EventTypeNormal
	if event.Warning {
		eventType = corev1.EventTypeWarning
	}
	note := text.Cut(text.Line(event.Message), maxNote)
	logger := log.FromContext(ctx)
	if !r.journal.Add(subject, eventType, event.Reason, note) {
		logger = logger.WithValues("event", "dropped, as too many wait for the API server")
	}
	logger.Info(note, "reason", event.Reason, subject.Kind, subject.Name)
}
