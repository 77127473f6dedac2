package kubeadm

import (
	"context"
	_ "embed"
	"errors"
	"strings"

	mcv1 "github.com/nodekiln/kiln/api/machineconfiguration/v1"
	"github.com/nodekiln/kiln/nodeupdate/internal/host"
)

// Unit has one name, so systemd lets one upgrade run at a time. It stays with its result, for whichever daemon asks.
const Unit = "kiln-kubeadm.service"

//go:embed upgrade.sh
var upgradeScript string

// State is how far a run has come.
type State string

// Values of State.
const (
	// Absent is a run that never started, or whose unit somebody has stopped.
	Absent    State = "Absent"
	Running   State = "Running"
	Succeeded State = "Succeeded"
	Failed    State = "Failed"
)

// Result is what systemd knows of a run. It is zero if systemd did not say.
type Result struct {
	State State
	// Words are the last that a run which failed wrote.
	Words string
}

// Start starts a command of a deployment's kubeadm, as the run with the given ID, in place of one that has ended.
func (h Host) Start(ctx context.Context, tree, id, command string) error {
	program, err := h.program(tree)
	if err != nil {
		return err
	}
	argv := append([]string{"/bin/sh", "-c", upgradeScript, "sh", program}, strings.Fields(command)...)
	if command != UpgradeNode {
		argv = append(argv, "--yes")
	}
	// The image's config comes first, so that it can arrive with the upgrade that needs it.
	if config, _ := h.Machine.Find(tree, "/usr"+ConfigPath); config != "" {
		argv = append(argv, "--config="+config)
	} else if h.Machine.Has(ConfigPath) {
		argv = append(argv, "--config="+h.Machine.CommandPath(h.Machine.Path(ConfigPath)))
	}
	if err := h.forgetRun(ctx); err != nil {
		return err
	}
	flags := []string{"--unit=" + Unit, "--description=kubeadm " + command, "--remain-after-exit"}
	return h.start(ctx, tree, identifierOf(id), mcv1.KubeadmTimeout, flags, argv)
}

func identifierOf(id string) string { return "kiln-kubeadm-" + id }

func (h Host) forgetRun(ctx context.Context) error {
	state, _, err := h.show(ctx)
	switch state {
	case Running:
		err = errors.New(Unit + " is still running")
	case Succeeded:
		_, err = h.Run(ctx, "systemctl", "stop", Unit)
	case Failed:
		_, err = h.Run(ctx, "systemctl", "reset-failed", Unit)
	}
	return err
}

// Result reads the result of the run with the given ID. While any run goes on, it is Running.
func (h Host) Result(ctx context.Context, id string) (Result, error) {
	switch state, properties, err := h.show(ctx); {
	case err != nil:
		return Result{}, err
	case state != Running && properties[".SyslogIdentifier"] != identifierOf(id):
		return Result{State: Absent}, nil
	case state == Failed:
		output := h.journal(ctx, identifierOf(id))
		if result := properties[".Result"]; result == "timeout" {
			output += "\nit was stopped after " + mcv1.KubeadmTimeout.String()
		} else if result != "exit-code" || output == "" {
			output += "\nits unit's result is " + result
		}
		return Result{Failed, lastWords(output)}, nil
	default:
		return Result{State: state}, nil
	}
}

func (h Host) show(ctx context.Context) (State, map[string]string, error) {
	output, err := h.Run(ctx, "systemctl", "show", "--property=SubState,Result,SyslogIdentifier", Unit)
	if err != nil {
		return "", nil, err
	}
	properties := host.ParseKeyFile(string(output))
	switch properties[".SubState"] {
	case "dead":
		return Absent, properties, nil
	case "exited":
		return Succeeded, properties, nil
	case "failed":
		return Failed, properties, nil
	}
	return Running, properties, nil
}
