package nodeupdate

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/nodekiln/kiln/api/imageref"
	"github.com/nodekiln/kiln/layering/disruption"
	"github.com/nodekiln/kiln/layering/format"
	"github.com/nodekiln/kiln/nodeupdate/internal/catrust"
	"github.com/nodekiln/kiln/nodeupdate/internal/plan"
	"github.com/nodekiln/kiln/nodeupdate/internal/store"
)

// apply makes the node's managed paths equal those of the image in tree, and its CA trust store follow them.
func (d *daemon) apply(ctx context.Context, tree string) error {
	tree = d.machine.CommandPath(tree)
	_, err := d.run(ctx, "sh", filepath.Join(tree, format.ApplyPath), "--root", d.machine.CommandPath(d.machine.Path("/")), "--from", tree)
	d.placeNodeFiles(ctx)
	return errors.Join(err, catrust.Update(ctx, d.machine))
}

// copyConfig copies the parts of the staged image that the apply script reads, since the host may drop a staged
// deployment at any time.
func (d *daemon) copyConfig(ctx context.Context, seen *observation) error {
	return d.store.Copy(seen.Target.Image, func(tree string) error {
		if err := os.MkdirAll(filepath.Join(tree, "usr/lib"), 0o755); err != nil {
			return err
		}
		for _, part := range []string{format.Dir, "/usr/etc"} {
			from, to := filepath.Join(seen.Host.Staged.Tree, part), filepath.Join(tree, part)
			if _, err := d.run(ctx, "cp", "-a", "--reflink=auto", d.machine.CommandPath(from), d.machine.CommandPath(to)); err != nil {
				return err
			}
		}
		_, err := d.run(ctx, "sync", "-f", d.machine.CommandPath(tree))
		return err
	})
}

// applyLive carries out the recorded live update. The new image is recorded as live only when every part has
// succeeded; until then a reboot restores the old one.
func (d *daemon) applyLive(ctx context.Context, seen *observation) error {
	err := d.applyFilesAndActions(ctx, seen)
	if errors.Is(ctx.Err(), context.Canceled) {
		return err // the next daemon resumes the update
	}
	// A daemon that is killed before the result is recorded needs the settings again.
	defer func() { _ = d.savedSettings.Remove() }()
	if err == nil {
		err = d.store.SetLive(seen.BootedID, seen.Record.LiveUpdate.To)
	}
	return errors.Join(err, d.store.Change(func(s *store.Record) {
		if err == nil {
			s.LiveUpdate = store.LiveUpdate{}
		} else {
			s.LiveUpdate.Error, s.LiveUpdate.Tries = err.Error(), 0
		}
	}))
}

func (d *daemon) applyFilesAndActions(ctx context.Context, seen *observation) error {
	live := seen.Record.LiveUpdate
	tree := d.treeOf(seen, live.To)
	before := d.settingsBefore(live)
	if err := d.apply(ctx, tree); err != nil {
		return err
	}
	for done := live.Done; done < len(live.Actions); done++ {
		command := disruption.Command(live.Actions[done])
		if _, err := d.run(ctx, command...); err != nil {
			return fmt.Errorf("%s: %w", strings.Join(command[1:], " "), err)
		}
		if err := d.store.Change(func(s *store.Record) { s.LiveUpdate.Done = done + 1 }); err != nil {
			return err
		}
	}
	if !live.Recovery {
		if err := d.check(tree); err != nil {
			return err
		}
	}
	if !live.CheckPull {
		return nil
	}
	why, err := d.cutOff(ctx, before, live.Target.Image, outageTimeout)
	if why != "" {
		return errors.New(why)
	}
	return err
}

// check fails if the node differs from the image in tree.
func (d *daemon) check(tree string) error {
	image, err := format.ReadImage(tree)
	if err != nil {
		return err
	}
	if drift := sentences(d.drift(image)); len(drift) > 0 {
		return errors.New("afterwards, " + plan.DescribeDrift(drift))
	}
	return nil
}

// revertLive restores the old files and runs the update's actions again, going on after errors.
func (d *daemon) revertLive(ctx context.Context, seen *observation) error {
	live := seen.Record.LiveUpdate
	err := d.apply(ctx, seen.tree)
	for _, action := range live.Actions {
		_, actionErr := d.run(ctx, disruption.Command(action)...)
		err = errors.Join(err, actionErr)
	}
	if errors.Is(ctx.Err(), context.Canceled) {
		return err
	}
	return d.store.Change(func(s *store.Record) {
		s.LiveUpdate.Reverted = true
		if err != nil {
			s.LiveUpdate.Error += "; so did going back: " + err.Error()
		}
	})
}

func (d *daemon) removeLive(_ context.Context, seen *observation) error {
	return d.store.SetLive(seen.StagedID, imageref.Ref{})
}

// repair restores the managed paths from the image that the node runs, and from its NodeConfigs. It restarts nothing.
func (d *daemon) repair(ctx context.Context, seen *observation) error {
	var err error
	ofImage := seen.BootedID != ""
	if ofImage {
		err = d.apply(ctx, seen.tree)
	}
	if len(d.nodeConfigDrift()) > 0 {
		err = errors.Join(err, d.nodeFiles.Place(ctx))
	}
	if slices.ContainsFunc(seen.Drift, func(path string) bool { return strings.HasPrefix(path, "/etc/systemd/") }) {
		_, reloadErr := d.run(ctx, "systemctl", "daemon-reload")
		err = errors.Join(err, reloadErr)
	}
	if errors.Is(ctx.Err(), context.Canceled) {
		return err
	}
	if err == nil && ofImage {
		err = d.check(seen.tree)
	}
	return errors.Join(err, d.store.Change(func(s *store.Record) { s.LastRepair = seen.RepairRequest }))
}

// pruneLive removes the copies of live images that no boot can need. It waits while a boot is unconfirmed, since a
// rollback would need the previous image's copy.
func (d *daemon) pruneLive(seen *observation, current store.Record) {
	if current.Boot.From != "" || current.LiveUpdate.BootID != "" {
		return
	}
	if err := d.store.PruneLive(seen.BootedID, seen.Live, current.Staging.Image); err != nil {
		slog.Warn("removing old live updates", "error", err)
	}
}
