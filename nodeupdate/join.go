package nodeupdate

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/opencontainers/go-digest"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/nodekiln/kiln/internal/firstimage"
	"github.com/nodekiln/kiln/internal/text"
	"github.com/nodekiln/kiln/nodeupdate/internal/host"
	"github.com/nodekiln/kiln/nodeupdate/internal/kubeadm"
	"github.com/nodekiln/kiln/nodeupdate/internal/store"
)

const (
	joinUnitLink = "/etc/systemd/system/multi-user.target.wants/" + firstimage.JoinUnit
	kubeletPatch = "/run/kiln/join-patches/kubeletconfiguration+merge.json"
	// kubeletPatience is how long a kubelet may take to be Ready before the machine says so.
	kubeletPatience = 2 * time.Minute
	// earlierAttempt names kubeadm's checks that an attempt which failed late would trip.
	earlierAttempt = "FileAvailable--etc-kubernetes-kubelet.conf,FileAvailable--etc-kubernetes-bootstrap-kubelet.conf," +
		"FileAvailable--etc-kubernetes-pki-ca.crt,Port-10250"
)

// kubeadmsOwn are the files that kubeadm writes and the server does not. A machine with one has its own way to join.
var kubeadmsOwn = []string{kubeadm.FlagsPath, "/var/lib/kubelet/instance-config.yaml", "/etc/kubernetes/kubelet.conf"}

// prepareJoin decides, on the pool's image and before its kubelet starts, who does the join. For kubeadm it takes the
// served files away, so that the kubelet cannot join ahead of it. It can be repeated.
func prepareJoin(ctx context.Context, machine host.Machine) error {
	join, err := store.LoadJoin(machine.Path(firstimage.JoinPath))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	if !join.Kubeadm {
		states, err := machine.Run(ctx, "systemctl", "show", "--property=LoadState", "--value", "kubelet.service", firstimage.JoinUnit)
		if err != nil {
			return err
		}
		if !machine.Has(joinUnitLink) || slices.ContainsFunc(strings.Fields(string(states)), func(state string) bool { return state != "loaded" }) {
			return machine.RemoveFile(firstimage.JoinPath) // such as k3s, or a unit that was turned off
		}
		if join.Kubeadm = suitsKubeadm(machine, join); !join.Kubeadm {
			return nil
		}
		if err := store.SaveJoin(machine.Path(firstimage.JoinPath), join); err != nil {
			return err
		}
	}
	for served := range join.Served {
		if err := machine.RemoveFile(served); err != nil {
			return err
		}
	}
	return nil
}

func suitsKubeadm(machine host.Machine, join firstimage.Join) bool {
	for served, want := range join.Served {
		if contents, err := os.ReadFile(machine.Path(served)); err != nil || digest.FromBytes(contents) != want {
			return false
		}
	}
	return len(join.Served) > 0 && machine.HasProgram("kubeadm") && !slices.ContainsFunc(kubeadmsOwn, machine.Has)
}

// Join runs "kubeadm join", with further arguments, until the machine's Node is Ready. Where the kubelet joins by
// itself, it only reports on that.
func Join(ctx context.Context, options Options, kubeadmArguments []string) error {
	machine := host.Machine{Root: options.Root, Sysroot: options.Sysroot, Enter: options.EnterHost}
	join, err := store.LoadJoin(machine.Path(firstimage.JoinPath))
	if err != nil {
		return err
	}
	if err := keepTrying(ctx, "this machine has not joined the cluster", func() error {
		err := checkJoined(ctx, machine)
		if err == nil {
			return nil
		}
		// kubeadm restarts the kubelet, which would cut short one that has registered and pulls the network add-on.
		if join.Kubeadm && !errors.Is(err, errNotReady) {
			if err := kubeadmJoin(ctx, machine, join, kubeadmArguments); err != nil {
				return err
			}
		}
		return awaitJoined(ctx, machine)
	}); err != nil {
		return err
	}
	slog.Info("this machine has joined the cluster")
	syscall.Sync() // the kubelet's certificate must outlast a power cut, as the token will not
	if join.Kubeadm {
		// A kubeadm that was cut short has left its copy of the token there.
		if err := machine.RemoveFile(firstimage.KubeconfigLink); err != nil {
			return err
		}
	}
	forgetFirstBoot(machine)
	if err := machine.RemoveFile(firstimage.JoinPath); err != nil {
		return err
	}
	removePrograms(machine)
	return nil
}

// kubeadmJoin passes kubeadm's output on. kubeadm finds the runtime's socket itself, and stops no kubelet whose Node is Ready.
func kubeadmJoin(ctx context.Context, machine host.Machine, join firstimage.Join, arguments []string) error {
	argv := []string{"kubeadm", "join", "--discovery-file=" + firstimage.KubeconfigPath}
	if !strings.Contains(strings.Join(arguments, "="), "--ignore-preflight-errors=all") { // kubeadm takes no name beside "all"
		argv = append(argv, "--ignore-preflight-errors="+earlierAttempt)
	}
	if len(join.KubeletPatch) > 0 {
		if err := machine.WriteFile(kubeletPatch, join.KubeletPatch, 0o644); err != nil {
			return err
		}
		argv = append(argv, "--patches="+path.Dir(kubeletPatch))
	}
	command := machine.Command(ctx, append(argv, arguments...)...)
	command.Stdout, command.Stderr = os.Stdout, os.Stderr
	if err := command.Run(); err != nil {
		// kubeadm writes this file just before it starts the kubelet. Until then the kubelet's failures mean nothing.
		if machine.Has(kubeadm.FlagsPath) {
			showKubeletLog(ctx, machine)
		}
		return fmt.Errorf("kubeadm join: %w, for the reason above", err)
	}
	return nil
}

func awaitJoined(ctx context.Context, machine host.Machine) error {
	problem := errNoCertificate
	if wait.PollUntilContextTimeout(ctx, time.Second, kubeletPatience, true, func(context.Context) (bool, error) {
		problem = checkJoined(ctx, machine)
		return problem == nil, nil
	}) == nil {
		return nil
	}
	showKubeletLog(ctx, machine)
	return fmt.Errorf("%w; the end of the kubelet's log is above", problem)
}

func showKubeletLog(ctx context.Context, machine host.Machine) {
	if lines, err := machine.Run(ctx, "journalctl", "--boot", "--unit=kubelet.service", "--lines=10", "--quiet", "--no-hostname"); err == nil {
		fmt.Fprint(os.Stderr, text.Printable(string(lines)))
	}
}
