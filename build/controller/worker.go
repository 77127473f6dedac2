package controller

import (
	"cmp"
	"context"
	"sync"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodekiln/kiln/api/imageref"
	mcv1 "github.com/nodekiln/kiln/api/machineconfiguration/v1"
	"github.com/nodekiln/kiln/build"
	"github.com/nodekiln/kiln/layering/format"
)

// worker brings a pool's image up to date with one version of its inputs. What it does next is decided by its state.
type worker struct {
	*controller
	*inputs
	// signedBase spares each poll the downloads for a base that has been verified. Every build verifies its base again.
	signedBase imageref.Ref
	// release gives back the budget that the config of the present attempt holds.
	release func()
}

func (w *worker) run(ctx context.Context) {
	var pin sync.WaitGroup
	defer pin.Wait()
	if !w.checkPin(ctx) {
		pin.Go(func() { w.retryPin(ctx) })
	}
	w.release = func() {}
	defer func() { w.release() }()
	for current := state(firstAttempt(failed{})); current != nil && ctx.Err() == nil; {
		current = w.step(ctx, current)
		if _, holdsConfig := current.(building); !holdsConfig {
			w.release()
		}
	}
}

// step runs a state and returns the next. A transition outside the table is shown and retried like any other error.
func (w *worker) step(ctx context.Context, current state) state {
	next := current.run(ctx, w)
	if next == nil {
		return nil
	}
	if err := transitions.Check(current.name(), next.name()); err != nil {
		return retrying{attempts: attempts{backoff: newBackoff()}, cause: err}
	}
	return next
}

func (s resolving) run(ctx context.Context, w *worker) state {
	if renderPending(w.pool) {
		return idle{}
	}
	if !w.builds() || w.rendered == nil {
		return w.orError(ctx, idle{}, s.attempts, nil, w.reportIdle(ctx))
	}
	request, repository, err := w.request(ctx)
	if err != nil {
		return w.afterError(ctx, s.attempts, nil, err)
	}
	if err := w.signHistory(ctx, request); err != nil {
		return w.afterError(ctx, s.attempts, nil, err)
	}
	base, err := w.resolveBase(ctx, request)
	if err != nil {
		return w.afterError(ctx, s.attempts, nil, err)
	}
	osBuild, err := w.ensureOSBuild(ctx, base.image, repository)
	if err != nil {
		return w.afterError(ctx, s.attempts, osBuild, err)
	}
	pool, err := w.readPool(ctx)
	if err != nil {
		return w.afterError(ctx, s.attempts, osBuild, err)
	}
	content := w.content(base.image)
	if kept, found := w.keptImage(ctx, pool, osBuild, content, repository); found {
		err = cmp.Or(w.stages.keepOnly(ctx, w.pool.Name, nil), w.signKept(ctx, request, osBuild, &pool.Status.Image, kept))
		if err == nil {
			err = w.reportKept(ctx, osBuild, &pool.Status.Image, kept, base.lookupErr)
		}
		if err == nil {
			w.completeSBOMs(ctx, request, repository)
		}
		return w.orError(ctx, built{}, s.attempts, osBuild, err)
	}
	if failure, found := s.knownFailure(w, osBuild, pool); found {
		return w.orError(ctx, failure, s.attempts, osBuild, w.reportDegraded(ctx, failure.cause))
	}
	if err := w.checkSecrets(request); err != nil {
		return w.afterError(ctx, s.attempts, osBuild, err)
	}
	request.RecordedResult, request.RecordIndex = w.recordedResult, w.recordIndex
	request.Base, request.To = "docker://"+base.image.String(), "docker://"+osBuild.Spec.RenderedImagePushSpec
	request.RunStages = func(ctx context.Context, stages []build.Stage) error { return w.runStages(ctx, osBuild, stages) }
	return w.orError(ctx, building{s.attempts, osBuild, request, content}, s.attempts, osBuild, base.lookupErr)
}

func (s resolving) knownFailure(w *worker, osBuild *mcv1.MachineOSBuild, pool *mcv1.MachineConfigPool) (failed, bool) {
	if s.attempts.lastFailed.osBuild == osBuild.Name {
		return s.attempts.lastFailed, true
	}
	return recordedFailure(w.inputs, osBuild, pool)
}

func (idle) run(context.Context, *worker) state { return nil }

func (s building) run(ctx context.Context, w *worker) state {
	// During a retry, the status goes on showing the last error.
	if s.attempts.failures == 0 || len(s.osBuild.Status.Conditions) == 0 {
		if err := w.reportStart(ctx, s.osBuild); err != nil {
			return w.afterError(ctx, s.attempts, s.osBuild, err)
		}
	}
	result, err := build.Run(ctx, s.request)
	if err != nil {
		return w.afterError(ctx, s.attempts, s.osBuild, err)
	}
	return w.orError(ctx, built{}, s.attempts, s.osBuild, w.reportSuccess(ctx, s.osBuild, result, s.content))
}

func (built) run(ctx context.Context, w *worker) state { return w.nextPoll(ctx, failed{}) }

func (s failed) run(ctx context.Context, w *worker) state { return w.nextPoll(ctx, s) }

func (s retrying) run(ctx context.Context, w *worker) state {
	next := s.attempts
	next.failures++
	delay := next.backoff.Step()
	w.reportRetry(ctx, s.osBuild, s.cause, next.failures, delay)
	sleep(ctx, delay)
	return resolving{next}
}

// nextPoll waits until the base's tag is to be looked up again. A base that is named by digest has no next poll.
func (w *worker) nextPoll(ctx context.Context, lastFailed failed) state {
	if !w.builds() || w.rendered == nil || !w.followsTag() {
		return nil
	}
	sleep(ctx, w.pollInterval())
	return firstAttempt(lastFailed)
}

// orError returns next, unless there is an error.
func (w *worker) orError(ctx context.Context, next state, tried attempts, osBuild *mcv1.MachineOSBuild, err error) state {
	if err != nil {
		return w.afterError(ctx, tried, osBuild, err)
	}
	return next
}

// afterError returns failed for an error in the inputs, once that is recorded, and otherwise retrying. osBuild may be nil.
func (w *worker) afterError(ctx context.Context, tried attempts, osBuild *mcv1.MachineOSBuild, cause error) state {
	if !build.IsInputError(cause) {
		return retrying{tried, osBuild, w.withPushAdvice(cause)}
	}
	if err := w.reportFailure(ctx, osBuild, cause); err != nil {
		return retrying{tried, osBuild, err}
	}
	if osBuild == nil {
		return failed{cause: cause}
	}
	return failed{osBuild: osBuild.Name, cause: cause}
}

// sleep ends early with the context.
func sleep(ctx context.Context, duration time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(duration):
	}
}

// request is the build that the inputs ask for, without its base and its tag.
func (w *worker) request(ctx context.Context) (request build.Request, repository string, err error) {
	request = build.Request{
		Pool: w.pool.Name, Config: new(format.Config), Containerfiles: w.osConfig.Spec.Containerfile, Extensions: w.config.Spec.Extensions,
		KeepTag: true, SBOM: true, StageArchitectures: w.inputs.architectures,
	}
	request.BasePolicy = build.BasePolicy(w.config.Spec.Signing)
	var problems [4]error
	repository, problems[0] = w.repository()
	request.Pull, problems[1] = w.pull()
	request.Push, problems[2] = w.push()
	request.SigningKey, problems[3] = w.keys.get(w.inputs)
	if err := cmp.Or(problems[:]...); err != nil {
		return request, "", build.InputError(err)
	}
	if *request.Config, w.release, err = w.budget.decode(ctx, w.rendered); err != nil {
		return request, "", cmp.Or(ctx.Err(), build.InputError(err))
	}
	return request, repository, nil
}

// readPool asks the API server, as the cache may not show this worker's last write yet.
func (w *worker) readPool(ctx context.Context) (*mcv1.MachineConfigPool, error) {
	pool := &mcv1.MachineConfigPool{}
	return pool, w.live.Get(ctx, client.ObjectKeyFromObject(w.pool), pool)
}
