package kubeadm

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/version"

	"github.com/nodekiln/kiln/nodeupdate/internal/host"
)

const (
	versionTimeout = 2 * time.Minute
	pullTimeout    = 15 * time.Minute
)

// ErrMissing says that an image has no kubeadm.
var ErrMissing = errors.New("the image has no /usr/bin/kubeadm")

var versionLine = regexp.MustCompile(`(?m)^v[0-9][[:graph:]]*$`)

// Host runs kubeadm as a unit of the host's systemd, so that it outlives the daemon's pod and the API server.
type Host struct {
	Machine host.Machine
	// Run runs a program of the host.
	Run func(ctx context.Context, argv ...string) ([]byte, error)
}

// Version asks the kubeadm of a deployment, which also shows that it can run here.
func (h Host) Version(ctx context.Context, tree string) (*version.Version, error) {
	output, err := h.await(ctx, tree, versionTimeout, "version", "--output=short")
	if err != nil {
		return nil, err
	}
	return version.ParseSemantic(versionLine.FindString(output))
}

// PullImages pulls the images of a control plane. Only an upgrade's preflight knows them from the cluster's
// ClusterConfiguration. Its checks are left to the upgrade, as another node may be rebooting now.
func (h Host) PullImages(ctx context.Context, tree string, to *version.Version) error {
	_, err := h.await(ctx, tree, pullTimeout, "upgrade", "apply", "phase", "preflight", "v"+to.String(), "--yes", "--ignore-preflight-errors=all")
	return err
}

// await runs a command that changes nothing on the node, and returns its output.
func (h Host) await(ctx context.Context, tree string, timeout time.Duration, arguments ...string) (string, error) {
	program, err := h.program(tree)
	if err != nil {
		return "", err
	}
	output, err := h.Output(ctx, tree, timeout, append([]string{program}, arguments...)...)
	if err != nil {
		return "", fmt.Errorf("kubeadm %s: %w", strings.Join(arguments, " "), err)
	}
	return string(output), nil
}

// Output runs a program of a deployment with that deployment's libraries.
func (h Host) Output(ctx context.Context, tree string, timeout time.Duration, command ...string) ([]byte, error) {
	identifier := identifierOf(rand.Text()[:8])
	err := h.start(ctx, tree, identifier, timeout, []string{"--wait", "--collect"}, command)
	output := h.journal(ctx, identifier)
	if err != nil && output != "" {
		err = errors.New(lastWords(output))
	}
	return []byte(output), err
}

// start gives the program the deployment's /usr, for its libraries, and all else of the host. kubeadm checks the
// running kernel's config, which is among its modules.
func (h Host) start(ctx context.Context, tree, identifier string, timeout time.Duration, flags, command []string) error {
	argv := slices.Concat([]string{
		"systemd-run", "--quiet", "--service-type=exec", "--property=SyslogIdentifier=" + identifier,
		fmt.Sprintf("--property=RuntimeMaxSec=%.0f", timeout.Seconds()),
		"--property=BindReadOnlyPaths=" + h.Machine.CommandPath(filepath.Join(tree, "usr")) + ":/usr /usr/lib/modules",
	}, flags, []string{"--"})
	for _, argument := range command {
		argv = append(argv, strings.ReplaceAll(argument, "$", "$$")) // or systemd expands it
	}
	_, err := h.Run(ctx, argv...)
	return err
}

// journal is how output gets here, as SELinux keeps a container's pipes from systemd.
func (h Host) journal(ctx context.Context, identifier string) string {
	// A command's exit status stands without its output.
	_, _ = h.Run(ctx, "journalctl", "--sync")
	output, _ := h.Run(ctx, "journalctl", "--quiet", "--boot", "--all", "--output=cat", "--lines=50", "--identifier="+identifier)
	return string(output)
}

// program is a deployment's kubeadm.
func (h Host) program(tree string) (string, error) {
	program, err := h.Machine.Find(tree, "/usr/bin/kubeadm", "/usr/sbin/kubeadm")
	if program == "" {
		return "", cmp.Or(err, ErrMissing)
	}
	return program, nil
}
