// Package turns has locks by name, for which waiting can be cancelled.
package turns

import (
	"context"
	"sync"
)

// Set lets one holder at a time have each name. The zero value is ready for use.
type Set struct {
	// held has, for each name that is taken, a channel that closes when it is given back.
	held sync.Map
}

// Take waits for the name.
func (s *Set) Take(ctx context.Context, name string) (giveBack func(), err error) {
	over := make(chan struct{})
	for {
		other, taken := s.held.LoadOrStore(name, over)
		if !taken {
			return func() {
				s.held.Delete(name)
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
