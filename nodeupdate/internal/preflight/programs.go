package preflight

import (
	"fmt"
	"os"
	"path"
	"slices"
	"strings"
	"sync"

	securejoin "github.com/cyphar/filepath-securejoin"

	mcv1 "github.com/nodekiln/kiln/api/machineconfiguration/v1"
	"github.com/nodekiln/kiln/layering/format"
	"github.com/nodekiln/kiln/nodeupdate/internal/host"
	"github.com/nodekiln/kiln/nodeupdate/internal/plan"
)

// essentials are what a node runs pods with, and the programs that can be each.
var essentials = []struct {
	name     string
	programs []string
}{
	{"kubelet", []string{"kubelet", "k3s", "rke2", "k0s"}},
	{"container runtime", []string{"crio", "containerd", "k3s", "rke2", "k0s"}},
}

var programDirs = []string{"/usr/bin", "/usr/sbin", "/usr/local/bin", "/opt/bin"}

// Lacks says which essential programs the booted deployment brings, and the node would not have with the staged one.
func (c Checker) Lacks(status host.Status) plan.Problem {
	var lost []string
	booted, staged := filesOf(status.Booted.Tree), filesOf(status.Staged.Tree)
	for _, essential := range essentials {
		var gone []string
		var remains bool
		for _, program := range essential.programs {
			var had, has bool
			for _, dir := range programDirs {
				name := path.Join(dir, program)
				brought := booted.brings(name)
				had, has = had || brought, has || staged.brings(name) || !brought && c.inVar(name)
			}
			if remains = remains || has; had && !has {
				gone = append(gone, program)
			}
		}
		switch {
		case len(gone) > 0 && !remains:
			lost = append(lost, essential.name)
		// CoreOS has containerd, which does not replace the CRI-O that somebody layered on it.
		case len(status.LayeredPackages) > 0:
			lost = append(lost, gone...)
		}
	}
	what := strings.Join(lost, " and no ")
	switch {
	case len(lost) == 0:
		return plan.Problem{}
	case len(status.LayeredPackages) > 0:
		return plan.Problem{Reason: mcv1.NodeReasonLayeredPackages, Message: fmt.Sprintf(
			"the image has no %s, and would undo the changes to packages that were made on the node (%s); put them in the base", what, plan.List(status.LayeredPackages))}
	}
	return plan.Problem{Reason: mcv1.NodeReasonNoKubelet, Message: fmt.Sprintf("the image has no %s, unlike the one that the node runs; put that in the base", what)}
}

// LiveLayered says that the node runs an essential program which only the staged deployment has, as after "rpm-ostree
// install --apply-live". Staging an image would drop that deployment, and leave the guard none that can rejoin.
func (c Checker) LiveLayered(status host.Status) plan.Problem {
	if status.Staged == nil || status.Staged.Tree == "" || len(host.ReadOrigin(status.Staged.Tree).LayeredPackages()) == 0 {
		return plan.Problem{}
	}
	booted, staged := filesOf(status.Booted.Tree), filesOf(status.Staged.Tree)
	for _, essential := range essentials {
		for _, program := range essential.programs {
			for _, dir := range programDirs {
				name := path.Join(dir, program)
				if _, runs := lookUp(c.Machine.Path("/"), name); runs && staged.brings(name) && !booted.brings(name) {
					return plan.Problem{Reason: mcv1.NodeReasonLayeredPackages, Message: name +
						" was layered live, and no deployment that the node could return to has it; reboot the node once"}
				}
			}
		}
	}
	return plan.Problem{}
}

// files are a deployment's. The list of its managed paths may be long, and is read at most once.
type files struct {
	tree  string
	image func() (*format.Image, error)
}

func filesOf(tree string) files {
	return files{tree, sync.OnceValues(func() (*format.Image, error) { return format.ReadImage(tree) })}
}

// brings says whether the deployment has a file, or has a config that puts it under /var.
func (f files) brings(name string) bool {
	resolved, exists := lookUp(f.tree, name)
	if exists || !strings.HasPrefix(resolved, "/var/") {
		return exists
	}
	image, err := f.image()
	return err == nil && slices.ContainsFunc(image.Paths, func(managed format.Path) bool { return managed.Path == resolved })
}

// inVar says whether the node has a file in the part that all deployments share.
func (c Checker) inVar(name string) bool {
	resolved, exists := lookUp(c.Machine.Path("/"), name)
	return exists && strings.HasPrefix(resolved, "/var/")
}

// lookUp follows the links to a file's directory within root. The file itself may be a link that leads nowhere yet.
func lookUp(root, name string) (resolved string, exists bool) {
	dir, err := securejoin.SecureJoin(root, path.Dir(name))
	if err != nil {
		return "", false
	}
	local := path.Join(dir, path.Base(name))
	_, err = os.Lstat(local)
	return path.Join("/", strings.TrimPrefix(local, path.Clean(root))), err == nil
}
