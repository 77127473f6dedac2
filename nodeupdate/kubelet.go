package nodeupdate

import (
	"context"
	"log/slog"
	"regexp"
	"time"

	"github.com/opencontainers/go-digest"
)

const kubeletTimeout = 30 * time.Second

var (
	kubeletPaths   = []string{"/usr/bin/kubelet", "/usr/sbin/kubelet", "/usr/local/bin/kubelet", "/opt/bin/kubelet"}
	kubeletVersion = regexp.MustCompile(`(?m)^Kubernetes (v[0-9]+\.[0-9]+\.[0-9][[:graph:]]{0,50})`)
)

// imageKubelet is the version of an image's kubelet.
type imageKubelet struct {
	image   digest.Digest
	version string
}

// stagedKubelet is the version of the kubelet in the desired image, once the daemon has staged that.
// It is empty if the image has none. The kubelet's own builds leave the version out of Go's build information.
func (d *daemon) stagedKubelet(ctx context.Context, seen *observation) (string, error) {
	image, staging := seen.Target.Image, seen.Record.Staging
	if !staging.Complete || staging.Image.Digest() != image.Digest() || !seen.Host.Staged.Holds(image) || seen.Host.Staged.Tree == "" {
		return "", nil
	}
	if d.kubelet.image != image.Digest() {
		version, err := d.askKubelet(ctx, seen.Host.Staged.Tree, true)
		if err != nil {
			slog.Warn("the image's kubelet does not tell its version", "image", image, "error", err)
			return "", err
		}
		d.kubelet = imageKubelet{image.Digest(), version}
	}
	return d.kubelet.version, nil
}

// askKubelet gives the version of the kubelet in a tree. A staged one may need newer libraries than the host has,
// which takes systemd, and a folder has none.
func (d *daemon) askKubelet(ctx context.Context, tree string, staged bool) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, kubeletTimeout)
	defer cancel()
	program, err := d.machine.Find(tree, kubeletPaths...)
	if program == "" {
		return "", err
	}
	var output []byte
	if staged && d.machine.Sysroot == "" {
		output, err = d.kubeadm().Output(ctx, tree, kubeletTimeout, program, "--version")
	} else {
		output, err = d.run(ctx, program, "--version")
	}
	if match := kubeletVersion.FindSubmatch(output); match != nil {
		return string(match[1]), nil
	}
	return "", err
}
