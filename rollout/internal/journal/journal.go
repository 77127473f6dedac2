// Package journal writes a rollout's Events in bounded memory.
//
// client-go's recorder keeps every Event for 6 to 12 minutes in case it is repeated, and a goroutine
// for each that is not yet written. A rollout has about eight Events for a node, and repeats one
// only when it tries a failed write again.
package journal

import (
	"context"
	"os"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	eventsv1 "k8s.io/api/events/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	eventsclient "k8s.io/client-go/kubernetes/typed/events/v1"
	"k8s.io/client-go/tools/record/util"
	"k8s.io/utils/lru"
	"sigs.k8s.io/controller-runtime/pkg/log"
)

const (
	// Backlog is how many Events may wait to be written.
	Backlog = 4096
	// remembered is how many of the latest Events a repeat is looked for among.
	remembered = 1024
	// writers keep up with a rollout even when the API server takes half a second for each Event.
	writers        = 32
	requestTimeout = 30 * time.Second
)

// retries outlast about two minutes of outage.
var retries = wait.Backoff{Steps: 10, Duration: 250 * time.Millisecond, Factor: 2, Jitter: 0.1}

// Journal is safe for concurrent use. It writes nothing until Start.
type Journal struct {
	events               eventsclient.EventInterface
	controller, instance string
	waiting              chan *eventsv1.Event
	latest               *lru.Cache
}

// occurrence tells Events apart. The subject's version is part of it.
type occurrence struct {
	subject      corev1.ObjectReference
	reason, note string
}

// New returns a Journal for Events about objects that have no namespace.
func New(client eventsclient.EventsGetter, controller string) *Journal {
	host, _ := os.Hostname()
	return &Journal{
		events: client.Events(metav1.NamespaceDefault), controller: controller, instance: controller + "-" + host,
		waiting: make(chan *eventsv1.Event, Backlog), latest: lru.New(remembered),
	}
}

// Add never waits. It leaves out a repeat, and returns false if the backlog had no room for the Event.
func (j *Journal) Add(subject corev1.ObjectReference, eventType, reason, note string) bool {
	key := occurrence{subject, reason, note}
	if _, repeated := j.latest.Get(key); repeated {
		return true
	}
	now := time.Now()
	select {
	case j.waiting <- &eventsv1.Event{
		ObjectMeta: metav1.ObjectMeta{Name: util.GenerateEventName(subject.Name, now.UnixNano())},
		EventTime:  metav1.NewMicroTime(now), ReportingController: j.controller, ReportingInstance: j.instance,
		Regarding: subject, Type: eventType, Action: "Rollout", Reason: reason, Note: note,
	}:
		j.latest.Add(key, nil)
		return true
	default:
		return false
	}
}

// Start writes Events until the context ends.
func (j *Journal) Start(ctx context.Context) error {
	var running sync.WaitGroup
	for range writers {
		running.Go(func() {
			for {
				select {
				case <-ctx.Done():
					return
				case event := <-j.waiting:
					j.write(ctx, event)
				}
			}
		})
	}
	running.Wait()
	return nil
}

func (j *Journal) write(ctx context.Context, event *eventsv1.Event) {
	var err error
	_ = wait.ExponentialBackoffWithContext(ctx, retries, func(ctx context.Context) (bool, error) {
		ctx, cancel := context.WithTimeout(ctx, requestTimeout)
		defer cancel()
		_, err = j.events.Create(ctx, event, metav1.CreateOptions{})
		return err == nil || isFinal(err), nil
	})
	// An Event exists already if only the answer to an earlier try was lost.
	if err != nil && !apierrors.IsAlreadyExists(err) && ctx.Err() == nil {
		log.FromContext(ctx).Error(err, "An Event was not written", "reason", event.Reason, event.Regarding.Kind, event.Regarding.Name)
	}
}

// isFinal tells a refusal from an outage.
func isFinal(err error) bool {
	return apierrors.IsAlreadyExists(err) || apierrors.IsInvalid(err) || apierrors.IsBadRequest(err) ||
		apierrors.IsForbidden(err) || apierrors.IsNotFound(err)
}
