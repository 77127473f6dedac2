package firstboot

import (
	"testing"

	"github.com/nodekiln/kiln/build"
	"github.com/nodekiln/kiln/internal/machine"
)

func TestKeptImagesAreBoundedByTheirFiles(t *testing.T) {
	kept := newImages()
	keep := func(key string, size, want int) {
		t.Helper()
		kept.keep(key, &build.Description{Config: &machine.Config{Files: []machine.File{{Contents: make([]byte, size)}}}})
		if _, known := kept.known.Get(key); !known || kept.known.Len() != want {
			t.Errorf("after %s, %d are kept, want %d; it is among them: %t", key, kept.known.Len(), want, known)
		}
	}
	keep("one half", keptBytes/2, 1)
	keep("the other half", keptBytes/2, 2)
	keep("a byte more", 1, 2)
	keep("another byte", 1, 3)
	keep("too much", keptBytes+1, 1)
}
