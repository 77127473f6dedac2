package firstboot

import (
	"context"
	"fmt"
	"sync"
	"time"

	"golang.org/x/sync/singleflight"
	"k8s.io/utils/lru"

	"github.com/nodekiln/kiln/build"
	"github.com/nodekiln/kiln/internal/firstorder"
	"github.com/nodekiln/kiln/internal/trust"
)

const (
	keptImages   = 16
	keptBytes    = 64 << 20
	imageTimeout = 2 * time.Minute
)

// images reads configs from the images that hold them, so that it does not matter whether a
// rendered config still exists. A whole rack that boots at once causes one read.
type images struct {
	known   *lru.Cache
	reading singleflight.Group

	keeping sync.Mutex
	bytes   int
}

func newImages() *images {
	i := &images{}
	i.known = lru.NewWithEvictionFunc(keptImages, func(_ lru.Key, description any) { i.bytes -= fileBytes(description.(*build.Description)) })
	return i
}

// keep makes room by dropping the images that were asked for longest ago.
func (i *images) keep(key string, description *build.Description) {
	i.keeping.Lock()
	defer i.keeping.Unlock()
	i.known.Add(key, description)
	i.bytes += fileBytes(description)
	for i.bytes > keptBytes && i.known.Len() > 1 {
		i.known.RemoveOldest()
	}
}

func fileBytes(description *build.Description) (total int) {
	for _, file := range description.Config.Files {
		total += len(file.Contents)
	}
	return total
}

// read refuses an image that nodes would refuse, as Ignition writes its files all the same.
func (i *images) read(ctx context.Context, order firstorder.Order) (*build.Description, error) {
	key := order.Image + " " + order.PublicKey
	description, err, _ := i.reading.Do(key, func() (any, error) {
		if description, known := i.known.Get(key); known {
			return description, nil
		}
		// Ignition hangs up after 10 s and asks again. The read goes on for that next request.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), imageTimeout)
		defer cancel()
		if order.PublicKey != "" {
			if err := trust.Verify(ctx, order.Image, order.PublicKey, order.Access, ""); err != nil {
				return nil, err
			}
		}
		description, err := build.Describe(ctx, order.Image, build.Registries{Access: &order.Access})
		if err == nil {
			i.keep(key, description)
		}
		return description, err
	})
	if err != nil {
		return nil, fmt.Errorf("reading %s: %w", order.Image, err)
	}
	return description.(*build.Description), nil
}
