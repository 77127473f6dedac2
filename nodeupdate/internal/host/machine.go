package host

import (
	"bytes"
	"context"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/nodekiln/kiln/internal/text"
)

// Machine reaches the host's files and programs.
type Machine struct {
	// Root is where the daemon sees the host's root directory.
	Root string
	// Sysroot is an ostree sysroot in a folder. It is empty on a booted host.
	Sysroot string
	// Enter makes commands run in the namespaces of the host's first process, as a pod must.
	Enter bool
}

// hostEnvironment replaces the pod's, whose PATH is not the host's and whose
// "container" variable makes bootc refuse to work.
var hostEnvironment = []string{"PATH=/usr/sbin:/usr/bin:/sbin:/bin", "LC_ALL=C.UTF-8"}

// fullReboot keeps "systemctl reboot" from becoming a kexec or a soft reboot. Neither goes through the boot loader,
// so neither follows the boot order.
var fullReboot = []string{"SYSTEMCTL_SKIP_AUTO_KEXEC=1", "SYSTEMCTL_SKIP_AUTO_SOFT_REBOOT=1"}

const (
	// outputLimit is how much of a failed program's output an error holds.
	outputLimit = 2000
	// pipeTimeout bounds the wait for a program's children to close its output.
	pipeTimeout = 10 * time.Second
)

// Path is where the daemon sees the host's absolute path.
func (m Machine) Path(hostPath string) string {
	return filepath.Join(m.Root, hostPath)
}

// CommandPath is how the host's programs see a path of the daemon's.
func (m Machine) CommandPath(path string) string {
	if relative, err := filepath.Rel(m.Path("/"), path); m.Enter && err == nil {
		return filepath.Join("/", relative)
	}
	return path
}

// Command prepares a program of the host, for callers that need its input or a stream of its output.
func (m Machine) Command(ctx context.Context, argv ...string) *exec.Cmd {
	if m.Enter {
		argv = append([]string{"/usr/bin/nsenter", "--target=1", "--mount", "--uts", "--ipc", "--net", "--"}, argv...)
	}
	command := exec.CommandContext(ctx, argv[0], argv[1:]...)
	command.WaitDelay = pipeTimeout
	if m.Enter {
		// nsenter is the host's own, so Kiln's image needs to hold nothing but kilnd.
		command.SysProcAttr = &syscall.SysProcAttr{Chroot: m.Path("/")}
		command.Dir = "/"
		command.Env = hostEnvironment
	}
	command.Env = append(command.Environ(), fullReboot...)
	return command
}

// Run runs a program of the host and returns its standard output. An error holds its standard error.
func (m Machine) Run(ctx context.Context, argv ...string) ([]byte, error) {
	var stderr bytes.Buffer
	command := m.Command(ctx, argv...)
	command.Stderr = &stderr
	stdout, err := command.Output()
	if err != nil {
		return stdout, failure(ctx, argv[0], err, stderr.String())
	}
	return stdout, nil
}

// failure describes a program's failure by the end of its output, where the cause is.
func failure(ctx context.Context, program string, err error, output string) error {
	if ctx.Err() != nil {
		err = ctx.Err()
	}
	output = strings.TrimSpace(output)
	if output == "" {
		return fmt.Errorf("%s: %w", program, err)
	}
	if excess := len(output) - outputLimit; excess > 0 {
		output = "…" + strings.ToValidUTF8(output[excess:], "")
	}
	return fmt.Errorf("%s: %w: %s", program, err, text.Printable(output))
}
