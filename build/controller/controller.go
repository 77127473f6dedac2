// Package controller builds an image for each pool whenever its inputs change.
package controller

import (
	"context"
	"errors"
	"fmt"

	"github.com/opencontainers/go-digest"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/tools/events"
	ctrlbuilder "sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	kilnv1 "github.com/nodekiln/kiln/api/kiln/v1alpha1"
	mcv1 "github.com/nodekiln/kiln/api/machineconfiguration/v1"
	"github.com/nodekiln/kiln/internal/history"
	"github.com/nodekiln/kiln/internal/kubeapi"
)

// Options says how the controller runs package stages.
type Options struct {
	// Local runs buildah as the controller's own child, which needs privileges. The default is a Job.
	Local bool
	// JobImage is Kiln's own image, which a Job runs.
	JobImage string
	// JobHostNetwork puts Jobs on their node's network.
	JobHostNetwork bool
}

// controller gives each pool a worker for as long as the pool's inputs stay the same.
// Only workers contact registries, so no pool waits for another, but for the budget of large configs.
type controller struct {
	client  client.Client
	live    client.Reader
	cache   cache.Informers
	events  events.EventRecorder
	options Options
	stages  stageRunner
	workers *workers
	budget  *budget
	keys    keyCache
}

// Setup adds the controllers that build images, drop old records and keep the nodes' registry access.
func Setup(mgr manager.Manager, options Options) error {
	c := &controller{
		client: mgr.GetClient(), live: mgr.GetAPIReader(), cache: mgr.GetCache(), events: mgr.GetEventRecorder("kiln-build"),
		options: options, workers: newWorkers(), budget: newBudget(budgetBytes),
	}
	everyPool := handler.EnqueueRequestsFromMapFunc(c.everyPool)
	changed := ctrlbuilder.WithPredicates(predicate.GenerationChangedPredicate{})
	watches := ctrlbuilder.ControllerManagedBy(mgr).Named("build").
		For(&mcv1.MachineConfigPool{}, ctrlbuilder.WithPredicates(
			predicate.Or[client.Object](predicate.GenerationChangedPredicate{}, predicate.AnnotationChangedPredicate{},
				predicate.Funcs{UpdateFunc: mayBuildChanged}))).
		Watches(&mcv1.MachineOSConfig{}, &handler.EnqueueRequestForObject{}, ctrlbuilder.WithPredicates(
			predicate.Or[client.Object](predicate.GenerationChangedPredicate{}, predicate.AnnotationChangedPredicate{}))).
		Watches(&mcv1.MachineConfig{}, everyPool, ctrlbuilder.WithPredicates(predicate.NewPredicateFuncs(isRendered))).
		Watches(&kilnv1.KilnConfig{}, everyPool, changed).
		Watches(&corev1.Secret{}, everyPool)
	if options.Local {
		c.stages = newLocalRunner(c.workers)
	} else {
		changes, err := watchJobs(mgr, watches)
		if err != nil {
			return err
		}
		c.stages = &jobRunner{client: c.client, live: c.live, options: options, changes: changes}
		watches = watches.Watches(&corev1.Node{}, everyPool, ctrlbuilder.WithPredicates(
			predicate.LabelChangedPredicate{}, predicate.Funcs{DeleteFunc: func(event.DeleteEvent) bool { return false }}))
	}
	return errors.Join(mgr.Add(c.workers), watches.Complete(c), c.setupRetention(mgr), c.setupNodeAccess(mgr))
}

func isRendered(config client.Object) bool { return mcv1.IsRenderedConfig(config) }

func mayBuildChanged(update event.UpdateEvent) bool {
	before, after := update.ObjectOld.(*mcv1.MachineConfigPool), update.ObjectNew.(*mcv1.MachineConfigPool)
	return before.UID != after.UID || kubeapi.HistoryLoaded(before) != kubeapi.HistoryLoaded(after) || renderPending(before) != renderPending(after) ||
		history.Pin(before) != history.Pin(after)
}

func (c *controller) everyPool(ctx context.Context, _ client.Object) []reconcile.Request {
	var pools mcv1.MachineConfigPoolList
	_ = c.client.List(ctx, &pools, client.UnsafeDisableDeepCopy) // a cache that has started cannot fail
	requests := make([]reconcile.Request, len(pools.Items))
	for i := range pools.Items {
		requests[i].Name = pools.Items[i].Name
	}
	return requests
}

// Reconcile replaces a pool's worker if its inputs have changed.
func (c *controller) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	pool := &mcv1.MachineConfigPool{}
	if err := c.client.Get(ctx, request.NamespacedName, pool); apierrors.IsNotFound(err) {
		c.workers.stop(request.Name)
		return reconcile.Result{}, c.stages.keepOnly(ctx, request.Name, nil)
	} else if err != nil {
		return reconcile.Result{}, err
	}
	if !kubeapi.HistoryLoaded(pool) {
		c.workers.stop(pool.Name)
		return reconcile.Result{}, nil
	}
	in, err := c.readInputs(ctx, pool)
	if err != nil {
		return reconcile.Result{}, err
	}
	c.workers.ensure(pool.Name, in.version, (&worker{controller: c, inputs: in}).run)
	return reconcile.Result{}, nil
}

// hash identifies a list of values, none of which may be secret.
func hash(values ...any) string { return digest.FromString(fmt.Sprintf("%q", values)).Encoded() }
