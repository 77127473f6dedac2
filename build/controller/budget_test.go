package controller

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"testing/synctest"

	mcv1 "github.com/nodekiln/kiln/api/machineconfiguration/v1"
	"github.com/nodekiln/kiln/internal/dataurl"
)

func renderedOf(size int) *mcv1.MachineConfig {
	source, _ := dataurl.Pack(make([]byte, size))
	rendered := &mcv1.MachineConfig{}
	rendered.Name = "rendered"
	rendered.Spec.Config.Raw = fmt.Appendf(nil,
		`{"ignition":{"version":"3.5.0"},"storage":{"files":[{"path":"/etc/a","contents":{"compression":"gzip","source":%q}}]}}`, source)
	return rendered
}

func TestOnlyLargeConfigsWaitForTheBudget(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const large = smallConfigBytes + 1
		b := newBudget(2 * large)
		decode := func(size int) (release func()) {
			config, release, err := b.decode(t.Context(), renderedOf(size))
			if err != nil || len(config.Files[0].Contents) != size {
				t.Errorf("decoding %d bytes: %v", size, err)
			}
			return release
		}
		first := decode(large)
		decode(large)
		admitted := make(chan func(), 2)
		for range 2 {
			go func() { admitted <- decode(large) }()
		}
		synctest.Wait()
		if decode(smallConfigBytes); len(admitted) > 0 {
			t.Error("a config was admitted past the budget")
		}
		ended, cancel := context.WithCancel(t.Context())
		cancel()
		if _, _, err := b.decode(ended, renderedOf(large)); !errors.Is(err, context.Canceled) {
			t.Errorf("a worker that has ended got %v", err)
		}

		first()
		first()
		if synctest.Wait(); len(admitted) != 1 {
			t.Errorf("%d configs took the room of one", len(admitted))
		}
		(<-admitted)()
		<-admitted
	})
}
