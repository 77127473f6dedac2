package main

import (
	"context"
	"errors"
	"fmt"
	"slices"

	mcv1 "github.com/nodekiln/kiln/api/machineconfiguration/v1"
	"github.com/nodekiln/kiln/build"
	"github.com/nodekiln/kiln/build/registry"
	"github.com/nodekiln/kiln/internal/access"
)

// restartOnNewBase has a new controller build every pool at once. meanwhile runs while there is none.
func (c *cluster) restartOnNewBase(ctx context.Context, meanwhile func() error) error {
	before, err := c.awaitPools(ctx, "the pools", func(*mcv1.MachineConfigPool) bool { return true })
	if err != nil {
		return err
	}
	c.stopController()
	if err := errors.Join(meanwhile(), c.pushBase(ctx, "second"), c.startController(ctx)); err != nil {
		return err
	}
	_, err = c.awaitPools(ctx, "the new base", func(pool *mcv1.MachineConfigPool) bool {
		return pool.Status.Image.Latest != before[pool.Name].Status.Image.Latest
	})
	return err
}

// checkImages waits for each pool's image of its second config, and counts the files in it.
func (c *cluster) checkImages(ctx context.Context, want int) error {
	built, err := c.awaitPools(ctx, "the images", func(pool *mcv1.MachineConfigPool) bool {
		config := pool.Spec.Configuration
		return len(config.Source) == 2 && slices.ContainsFunc(pool.Status.Image.History, func(record mcv1.ImageRecord) bool {
			return record.Image == pool.Status.Image.Latest && record.Config == config.Name
		})
	})
	if err != nil {
		return err
	}
	for name, pool := range built {
		image, err := build.Describe(ctx, pool.Status.Image.Latest, registry.Settings{Access: &access.Access{Insecure: []string{c.registry.Host}}})
		if err != nil {
			return err
		}
		if files := len(image.Config.Files); files != want {
			return fmt.Errorf("the image of %s has %d of its %d files", name, files, want)
		}
	}
	return nil
}
