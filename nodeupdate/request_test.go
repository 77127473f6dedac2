package nodeupdate

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	mcv1 "github.com/nodekiln/kiln/api/machineconfiguration/v1"
	"github.com/nodekiln/kiln/nodeupdate/internal/host"
	"github.com/nodekiln/kiln/test/kit/tools"
)

func (s *sim) approveReboot() {
	s.edit(func(object *mcv1.MachineConfigNode) {
		object.Spec.Reboot = mcv1.RebootApproval{BootID: s.bootID, CordonID: s.cordonID}
	})
}

func TestARequestedRebootHappensOnceAndChangesNoImage(t *testing.T) {
	t.Parallel()
	for phase, prepare := range map[mcv1.NodePhase]func(*sim){
		mcv1.PhaseIdle:   func(*sim) {},
		mcv1.PhaseDone:   func(s *sim) { s.desire(imageOne, mcv1.ActionStage) },
		mcv1.PhaseStaged: func(s *sim) { s.desire(imageTwo, mcv1.ActionStage) },
	} {
		s := newSim(t, imageOne)
		prepare(s)
		s.approveReboot()
		s.expect(phase, "") // it is not cordoned
		s.cordonAs("kubectl", true)
		s.expect(phase, "")
		s.cordon(false)
		s.cordonID = "second"
		s.cordon(true)
		s.expect(phase, "")
		s.wantUntouched()

		s.approveReboot()
		s.expect(mcv1.PhaseRebooting, "", "as requested")
		s.restart()
		s.expect(mcv1.PhaseRebooting, "")
		s.reboot()
		s.write("proc/stat", "cpu 1 2 3\nbtime 1780000000\nprocesses 9\n")
		s.recreate(s.get().Spec)
		status := s.expect(phase, "")
		s.wantUntouched()
		s.wantFiles(imageOne)
		if status.LastFailure != nil || status.BootedAt.Unix() != 1780000000 {
			t.Errorf("%s: the status is %+v", phase, status)
		}
	}
}

func TestARefusedRebootCanBeWithdrawn(t *testing.T) {
	t.Parallel()
	s := newSim(t, imageOne)
	s.faults["systemctl reboot"] = errors.New("access denied")
	s.cordon(true)
	s.approveReboot()
	s.expect(mcv1.PhaseBlocked, mcv1.NodeReasonRebootFailed, "access denied")
	s.edit(func(object *mcv1.MachineConfigNode) { object.Spec.Reboot = mcv1.RebootApproval{} })
	clear(s.faults)
	s.pass(time.Hour)
	s.expect(mcv1.PhaseIdle, "")
	s.wantUntouched()
}

func TestTheVersionOfAnImagesKubelet(t *testing.T) {
	t.Parallel()
	machine := host.Machine{Root: "/"}
	tree, d := t.TempDir(), &daemon{machine: machine, run: machine.Run}
	if version, err := d.askKubelet(t.Context(), tree, false); version != "" || err != nil {
		t.Errorf("a tree with no kubelet gives %q, %v", version, err)
	}
	// The link's target is the image's, and not the host's.
	check(t, os.MkdirAll(filepath.Join(tree, "usr/bin"), 0o755))
	check(t, os.Symlink("/usr/kubelet-real", filepath.Join(tree, "usr/bin/kubelet")))
	tools.Run(t, "cp", "--dereference", must(tools.Find("kubelet")), filepath.Join(tree, "usr/kubelet-real"))
	want := strings.Fields(tools.Run(t, "kubelet", "--version"))[1]
	if version, err := d.askKubelet(t.Context(), tree, false); version != want || err != nil {
		t.Errorf("got %q, %v; want %s", version, err, want)
	}

	s := newSim(t, imageOne)
	staged := deployment(imageTwo)
	s.desire(imageTwo, mcv1.ActionStage)
	s.expect(mcv1.PhaseStaged, "")
	staged.Tree, s.status.Staged = tree, staged
	s.restart()
	if got := s.expect(mcv1.PhaseStaged, "").StagedKubeletVersion; got != want {
		t.Errorf("the status has the version %q, want %s", got, want)
	}
}
