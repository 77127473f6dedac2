package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	kilnv1 "github.com/nodekiln/kiln/api/kiln/v1alpha1"
	mcv1 "github.com/nodekiln/kiln/api/machineconfiguration/v1"
	"github.com/nodekiln/kiln/internal/kube"
	"github.com/nodekiln/kiln/operator"
	"github.com/nodekiln/kiln/test/kit/gitserver"
)

// limits is a cluster in which each of four GitSources, at its limits, brings a pool the largest config.
type limits struct {
	cluster
	git *gitserver.Server
}

func limitsPart(ctx context.Context, o options, t *table) error {
	l := &limits{cluster: cluster{name: "limits", pools: []string{"pool0", "pool1", "pool2", "pool3"}, profiles: o.profiles}}
	defer func() {
		if l.git != nil {
			l.git.Close()
		}
	}()
	check := func(ctx context.Context) error { return l.checkImages(ctx, poolFiles+2) }
	if err := l.run(ctx, []step{
		{"writing the repository", l.serveRepository}, {"syncing", l.sync}, {"building", check},
		{"restarting the controller", l.restart}, {"checking the result", check},
	}); err != nil {
		return err
	}
	shipped := operator.ControllerContainer().Resources
	t.within("Controller, four pools of the largest config and four full GitSources", "limit", usage{l.memory, shipped.Limits.Memory().Value()})
	return nil
}

func (l *limits) serveRepository(ctx context.Context) (err error) {
	if err := writeRepository(ctx, l.path("repository"), l.pools); err != nil {
		return err
	}
	if l.git, err = gitserver.Serve(l.path("repository")); err != nil {
		return err
	}
	const name = "config-maps"
	return l.create(ctx,
		&corev1.Secret{ObjectMeta: own("git"), Data: l.git.Secret},
		&rbacv1.Role{ObjectMeta: own(name), Rules: []rbacv1.PolicyRule{
			{APIGroups: []string{""}, Resources: []string{"configmaps"}, Verbs: []string{"get", "list", "create", "patch", "delete"}},
		}},
		&rbacv1.RoleBinding{
			ObjectMeta: own(name), RoleRef: rbacv1.RoleRef{Kind: "Role", Name: name},
			Subjects: []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: kube.Namespace, Name: "kiln-git"}},
		})
}

func (l *limits) sync(ctx context.Context) error {
	for _, pool := range l.pools {
		if err := l.create(ctx, &kilnv1.GitSource{ObjectMeta: metav1.ObjectMeta{Name: pool}, Spec: kilnv1.GitSourceSpec{
			URL: l.git.URL, Path: pool, SecretRef: &mcv1.NameReference{Name: "git"}, Interval: &metav1.Duration{Duration: timeLimit},
		}}); err != nil {
			return err
		}
	}
	return l.awaitSources(ctx)
}

func (l *limits) awaitSources(ctx context.Context) error {
	for waiting := slices.Clone(l.pools); len(waiting) > 0; time.Sleep(time.Second) {
		var source kilnv1.GitSource
		if err := errors.Join(l.checkController(), l.api.Client.Get(ctx, client.ObjectKey{Name: waiting[0]}, &source)); err != nil {
			return err
		}
		status := &source.Status
		if err := stalled(status.Conditions); err != nil {
			return fmt.Errorf("the GitSource %s: %w", source.Name, err)
		}
		if status.ObservedGeneration != source.Generation || !meta.IsStatusConditionTrue(status.Conditions, mcv1.ConditionReady) {
			continue
		}
		if want := spareConfigs + configMaps + 1; len(status.Inventory) != want {
			return fmt.Errorf("the GitSource %s holds %d of its %d objects", source.Name, len(status.Inventory), want)
		}
		waiting = waiting[1:]
	}
	return nil
}

// restart has one process do all at once: it syncs every source, renders every pool, and builds it on a new base.
func (l *limits) restart(ctx context.Context) error {
	if err := l.restartOnNewBase(ctx, func() (err error) {
		for _, pool := range l.pools {
			// A source's status follows its spec only once it has been synced again.
			err = errors.Join(err, l.patch(ctx, &kilnv1.GitSource{ObjectMeta: metav1.ObjectMeta{Name: pool}}, `{"spec": {"ref": {"branch": "main"}}}`))
		}
		return err
	}); err != nil {
		return err
	}
	return l.awaitSources(ctx)
}
