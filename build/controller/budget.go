package controller

import (
	"context"
	"sync"

	"golang.org/x/sync/semaphore"

	mcv1 "github.com/nodekiln/kiln/api/machineconfiguration/v1"
	"github.com/nodekiln/kiln/layering/format"
	"github.com/nodekiln/kiln/render"
)

const (
	// budgetBytes is four of the largest config. A build takes a few times its config.
	budgetBytes = 128 << 20
	// smallConfigBytes is about what the cache holds of each rendered config anyway. Such a config never waits.
	smallConfigBytes = 2 << 20
)

// budget bounds the decompressed files that all workers hold, as one small MachineConfig can be large in every pool.
type budget struct {
	decoding sync.Mutex
	bytes    *semaphore.Weighted
}

func newBudget(bytes int64) *budget { return &budget{bytes: semaphore.NewWeighted(bytes)} }

// decode returns a config once there is room for it. release gives that back, and may be called again.
func (b *budget) decode(ctx context.Context, rendered *mcv1.MachineConfig) (config format.Config, release func(), err error) {
	b.decoding.Lock()
	config, err = render.Decode(rendered)
	b.decoding.Unlock()
	var size int64
	for _, file := range config.Files {
		size += int64(len(file.Contents))
	}
	if size <= smallConfigBytes {
		return config, func() {}, err
	}
	if !b.bytes.TryAcquire(size) {
		// Only decoding tells the size, and the files are not kept during the wait.
		if err := b.bytes.Acquire(ctx, size); err != nil {
			return format.Config{}, func() {}, err
		}
		config, err = render.Decode(rendered)
	}
	return config, sync.OnceFunc(func() { b.bytes.Release(size) }), err
}
