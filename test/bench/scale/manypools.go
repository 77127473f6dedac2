package main

import (
	"context"
	"fmt"

	"github.com/nodekiln/kiln/operator"
)

const manyPools = 40

// poolsPart gives many pools one MachineConfig that is small until it is unpacked, so that all want to build at once.
func poolsPart(ctx context.Context, o options, t *table) error {
	c := &cluster{name: "pools", profiles: o.profiles}
	for i := range manyPools {
		c.pools = append(c.pools, fmt.Sprint("pool", i))
	}
	share := func(ctx context.Context) error {
		config, _, err := configOf("50-bulky", "worker", bulkyFile())
		if err != nil {
			return err
		}
		return c.create(ctx, config)
	}
	check := func(ctx context.Context) error { return c.checkImages(ctx, 1) }
	restart := func(ctx context.Context) error { return c.restartOnNewBase(ctx, func() error { return nil }) }
	if err := c.run(ctx, []step{
		{"sharing a config", share}, {"building", check}, {"restarting the controller", restart}, {"checking the result", check},
	}); err != nil {
		return err
	}
	shipped := operator.ControllerContainer().Resources
	t.within(fmt.Sprintf("Controller, %d pools that share a config of 30 MiB", manyPools), "limit", usage{c.memory, shipped.Limits.Memory().Value()})
	return nil
}
