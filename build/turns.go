package build

import (
	"context"
	"sync"
)

// turns lets one holder at a time have each name. The zero value is ready for use.
type turns struct {
	// held has, for each name that is taken, a channel that closes when it is given back.
	held sync.Map
}

// take waits for the name.
func (t *turns) take(ctx context.Context, name string) (giveBack func(), err error) {
	over := make(chan struct{})
	for {
		other, taken := t.held.LoadOrStore(name, over)
		if !taken {
			return func() {
				t.held.Delete(name)
				close(over)
			}, nil
		}
		select {
		case <-other.(chan struct{}):
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}
