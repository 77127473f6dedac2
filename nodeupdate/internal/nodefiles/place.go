package nodefiles

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"os"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/nodekiln/kiln/layering/format"
	"github.com/nodekiln/kiln/nodeupdate/internal/catrust"
)

var (
	//go:embed place.sh
	script string
	//go:embed kiln-node-config.service
	unit    []byte
	unitSum = format.Sum(unit)
)

const (
	unitName     = "kiln-node-config.service"
	placeTimeout = 5 * time.Minute
	// kindSecret is a file of which the script keeps no copy. Only its list has this kind.
	kindSecret format.Kind = "secret"
)

// bootPaths run the script at each boot. They are placed like the files, and so work with every image.
var bootPaths = []format.Path{
	{Path: "/etc/systemd/system/" + unitName, Kind: format.KindFile, Mode: 0o644, SHA256: unitSum},
	{Path: "/etc/systemd/system/sysinit.target.wants/" + unitName, Kind: format.KindSymlink, Target: "../" + unitName},
}

// list is the script's work list, in the form of an image's.
func list(files []file) []byte {
	var image format.Image
	for _, f := range files {
		managed := f.managed()
		if !f.Template {
			managed.Kind = kindSecret
		}
		image.Paths = append(image.Paths, managed)
	}
	if len(files) > 0 {
		image.Paths = append(image.Paths, bootPaths...)
	}
	return image.List()
}

// Place restores the files in every deployment. On a node that has none, it does nothing.
func (n *Node) Place(ctx context.Context) error {
	n.disk.Lock()
	defer n.disk.Unlock()
	r, err := n.store.load()
	if err != nil || len(r.files(every)) == 0 {
		return err
	}
	return errors.Join(n.place(ctx, r))
}

// place makes the node's files equal the record's. The other deployments go first: wherever the power is cut, none
// of them has an older secret than the booted one. The caller holds n.disk.
func (n *Node) place(ctx context.Context, r *record) (bootedErr, othersErr error) {
	ctx, cancel := context.WithTimeout(ctx, placeTimeout)
	defer cancel()
	_, err := n.store.put(unit)
	if err := errors.Join(err, n.store.write("place", format.ScriptWith(script))); err != nil {
		return err, nil
	}
	if err := n.store.write("list", list(r.files(every))); err != nil {
		return err, nil
	}
	command := []string{"sh", n.hostPath(Dir + "/place"), n.hostPath("/")}
	if err := n.placeInOthers(ctx, command); err != nil {
		othersErr = fmt.Errorf("another deployment does not have the files: %w", err)
	}
	_, bootedErr = n.machine.Run(ctx, command...)
	if tree := n.imageThatManages(r.Dropped); bootedErr == nil && tree != "" {
		_, applyErr := n.machine.Run(ctx, "sh", n.hostPath(path.Join(tree, format.ApplyPath)), "--root", n.hostPath("/"), "--from", n.hostPath(tree))
		_, err := n.machine.Run(ctx, command...) // an image of format 1 has also taken the paths that it shares
		bootedErr = errors.Join(applyErr, err)
	}
	return errors.Join(bootedErr, catrust.Update(ctx, n.machine)), othersErr
}

func (n *Node) placeInOthers(ctx context.Context, command []string) error {
	if _, err := os.Stat(n.machine.Path("/sysroot/ostree")); errors.Is(err, os.ErrNotExist) {
		return nil
	}
	if n.machine.Sysroot == "" {
		command = slices.Concat([]string{"unshare", "--mount", "sh", "-c", `mount -o remount,bind,rw /sysroot && exec "$@"`, "sh"}, command)
	}
	_, err := n.machine.Run(ctx, slices.Concat(command, []string{"others"})...)
	return err
}

// imageThatManages returns the tree of the image that the node runs, if its config has one of the paths.
func (n *Node) imageThatManages(paths []string) string {
	id, err := os.ReadFile(n.machine.Path(format.IDPath))
	if err != nil || len(paths) == 0 {
		return ""
	}
	for _, tree := range []string{path.Join(format.LiveDir, strings.TrimSpace(string(id))), "/"} {
		if image, err := format.ReadImage(n.machine.Path(tree)); err == nil {
			if slices.ContainsFunc(image.Paths, func(p format.Path) bool { return slices.Contains(paths, p.Path) }) {
				return tree
			}
			break
		}
	}
	return ""
}

// hostPath is a path of the node as the host's programs see it.
func (n *Node) hostPath(name string) string {
	return n.machine.CommandPath(n.machine.Path(name))
}
