package nodeupdate

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	mcv1 "github.com/nodekiln/kiln/api/machineconfiguration/v1"
	"github.com/nodekiln/kiln/layering/format"
	"github.com/nodekiln/kiln/nodeupdate/internal/kubeadm"
)

const (
	apiServerManifest = "/etc/kubernetes/manifests/kube-apiserver.yaml"
	etcdManifest      = "/etc/kubernetes/manifests/etcd.yaml"
	applyCommand      = "upgrade apply v1.34.3 --yes"
	pullCommand       = "upgrade apply phase preflight v1.34.3 --yes --ignore-preflight-errors=all"
)

// upgradingKubeadm fails with the words in /failure, if there are any. The VM scenario kubernetes-upgrade runs the real one.
const upgradingKubeadm = `#!/bin/sh
[ "$1" != version ] || exec echo %s
[ "$3" != phase ] || exit 0
mkdir -p "$KILN_ROOT/etc/kubernetes/tmp/kubeadm-backup-etcd-1"
! cat "$KILN_ROOT/failure" 2>/dev/null
`

func manifestOf(image string) string { return "spec: {containers: [{image: '" + image + "'}]}" }

func kubernetesImage(name, kubelet, kubeadm string, files ...format.File) *testImage {
	program := func(name, script string) format.File {
		return format.File{Path: "/usr/bin/" + name, Mode: 0o755, Contents: []byte(script)}
	}
	files = append(files, program("kubelet", "#!/bin/sh\necho Kubernetes "+kubelet+"\n"))
	if kubeadm != "" {
		files = append(files, program("kubeadm", fmt.Sprintf(upgradingKubeadm, kubeadm)))
	}
	return bake(name, &format.Config{Files: files})
}

func withEtcd(version string) format.File {
	return format.File{Path: etcdManifest, Mode: 0o600, Contents: []byte(manifestOf("registry.invalid:5000/etcd:" + version))}
}

var (
	image133       = kubernetesImage("1.33", "v1.33.4", "v1.33.4")
	image134       = kubernetesImage("1.34", "v1.34.3", "v1.34.3")
	patchRelease   = kubernetesImage("patch", "v1.33.5", "")
	withoutKubeadm = kubernetesImage("no-kubeadm", "v1.34.3", "")
	oldKubeadm     = kubernetesImage("old-kubeadm", "v1.34.3", "v1.33.4")
	withConfig     = kubernetesImage("config", "v1.34.3", "v1.34.3", format.File{Path: kubeadm.ConfigPath, Mode: 0o644, Contents: []byte("{}")})
	ownEtcd134     = kubernetesImage("own-etcd", "v1.34.3", "v1.34.3", withEtcd("3.6.5-0"))
	olderEtcd      = kubernetesImage("older-etcd", "v1.33.4", "v1.33.4", withEtcd("3.5.16-0"))
	newerEtcd      = kubernetesImage("newer-etcd", "v1.33.4", "v1.33.4", withEtcd("3.6.5-0"))
	ownConfig133   = kubernetesImage("own-config-1.33", "v1.33.4", "", kubeletConfig)
	ownConfig134   = kubernetesImage("own-config-1.34", "v1.34.3", "", kubeletConfig)
	ownConfig135   = kubernetesImage("own-config-1.35", "v1.35.1", "", kubeletConfig)
	newerLibc      = kubernetesImage("newer-libc", `v1.33.5 ${STAGED_LIBRARIES:?GLIBC_2.99 not found}`, "")

	kubeletConfig = format.File{Path: "/var/lib/kubelet/config.yaml", Mode: 0o644, Contents: []byte("{}")}

	kubernetesImages = []*testImage{
		image133, image134, patchRelease, withoutKubeadm, oldKubeadm, withConfig, ownEtcd134, olderEtcd, newerEtcd,
		ownConfig133, ownConfig134, ownConfig135, newerLibc,
	}
)

// simUnits stands in for the systemd that runs kubeadm. The unit of an upgrade runs when the test says so.
type simUnits struct {
	state, identifier string
	argv              []string
	journal           map[string]string
	// started holds the arguments of each kubeadm that was asked for more than its version.
	started []string
}

// runUnit answers a command that is about kubeadm's units.
func (s *sim) runUnit(argv []string) (output string, handled bool, err error) {
	units, last := &s.units, argv[len(argv)-1]
	switch {
	case argv[0] == "systemd-run":
		fault := s.change("systemd-run", func() { err = s.startUnit(argv) })
		return "", true, errors.Join(fault, err)
	case argv[0] == "journalctl" && strings.HasPrefix(last, "--identifier="):
		return units.journal[strings.TrimPrefix(last, "--identifier=")], true, nil
	case last != kubeadm.Unit:
		return "", false, nil
	case argv[1] == "show" && units.state == "":
		return "SubState=dead\n", true, s.faults["show"]
	case argv[1] == "show":
		return fmt.Sprintf("SubState=%s\nResult=exit-code\nSyslogIdentifier=%s\n", units.state, units.identifier), true, s.faults["show"]
	case units.state == "running":
		s.t.Errorf("%q while kubeadm runs", argv)
	case (argv[1] == "reset-failed") == (units.state == "failed"):
		units.state = ""
	}
	return "", true, nil
}

func (s *sim) startUnit(argv []string) error {
	units := &s.units
	_, identifier, _ := strings.Cut(argv[slices.IndexFunc(argv, func(a string) bool { return strings.Contains(a, "SyslogIdentifier") })], "Identifier=")
	command := argv[slices.Index(argv, "--")+1:]
	if !slices.Contains(argv, "--property=BindReadOnlyPaths="+filepath.Join(s.status.Staged.Tree, "usr")+":/usr /usr/lib/modules") {
		s.t.Errorf("%q lacks the staged libraries", argv)
	}
	if fault := s.faults[command[0]]; fault != nil {
		return fault
	}
	if program := slices.Index(command, filepath.Join(s.status.Staged.Tree, "usr/bin/kubeadm")); program >= 0 && command[program+1] != "version" {
		units.started = append(units.started, strings.Join(command[program+1:], " "))
	}
	if slices.Contains(argv, "--wait") {
		return s.execute(identifier, command)
	}
	if status := s.get().Status; units.state != "" || !s.cordoned || status.Reason != mcv1.NodeReasonRunningKubeadm || s.status.Activated {
		s.t.Errorf("kubeadm was started with its unit %q, cordon %t, activated %t and the status %+v", units.state, s.cordoned, s.status.Activated, status)
	}
	units.state, units.identifier, units.argv = "running", identifier, command
	return nil
}

func (s *sim) execute(identifier string, argv []string) error {
	command := exec.Command(argv[0])
	for _, argument := range argv[1:] {
		command.Args = append(command.Args, strings.ReplaceAll(argument, "$$", "$"))
	}
	command.Env = append(os.Environ(), "KILN_ROOT="+s.root, "STAGED_LIBRARIES=yes")
	output, err := command.CombinedOutput()
	s.units.journal = map[string]string{identifier: string(output)}
	return err
}

func (s *sim) finishKubeadm() {
	s.t.Helper()
	if s.units.state != "running" {
		s.t.Fatalf("kubeadm's unit is %q", s.units.state)
	}
	if s.units.state = "exited"; s.execute(s.units.identifier, s.units.argv) != nil {
		s.units.state = "failed"
	}
}

func (s *sim) wantKubeadm(commands ...string) {
	s.t.Helper()
	if !slices.Equal(s.units.started, commands) {
		s.t.Fatalf("kubeadm ran with %q, want %q", s.units.started, commands)
	}
}

func newWorker(t *testing.T, image *testImage) *sim {
	s := newSim(t, image)
	check(t, os.MkdirAll(s.path("/var/lib/kubelet"), 0o755))
	s.write(kubeadm.FlagsPath, "")
	return s
}

func newControlPlane(t *testing.T) *sim {
	s := newWorker(t, image133)
	check(t, os.MkdirAll(s.path(filepath.Dir(etcdManifest)), 0o755))
	s.write(apiServerManifest, manifestOf("registry.invalid/kube-apiserver:v1.33.4"))
	s.write(etcdManifest, manifestOf("registry.invalid/etcd:3.5.21-0"))
	return s
}

// setClusterVersion changes an object that all sims share, so its callers do not run in parallel.
func setClusterVersion(t *testing.T, version string) {
	config := &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Namespace: "kube-system", Name: "kubeadm-config"},
		Data:       map[string]string{"ClusterConfiguration": "kubernetesVersion: " + version},
	}
	check(t, client.IgnoreNotFound(server.Client.Delete(t.Context(), config)))
	check(t, server.Client.Create(t.Context(), config))
}

func upgrade(order *mcv1.NodeOrder) { order.KubernetesVersion = "1.34" }

func liveEverywhere(order *mcv1.NodeOrder) {
	none := []mcv1.DisruptionAction{{Type: mcv1.DisruptionActionNone}}
	order.DisruptionPolicy.Files = []mcv1.FileDisruption{{Path: "/etc", Actions: none}, {Path: "/usr", Actions: none}}
}

// approveUpgrade takes the node as far as a running kubeadm.
func (s *sim) approveUpgrade(image *testImage, options ...desiredOption) {
	s.t.Helper()
	s.desire(image, mcv1.ActionStage, options...)
	s.expect(mcv1.PhaseStaged, "")
	s.cordon(true)
	s.desire(image, mcv1.ActionBoot, append(options, upgrade)...)
	s.expect(mcv1.PhaseRebooting, mcv1.NodeReasonRunningKubeadm, "running kubeadm upgrade")
	s.wantUntouched()
}

func TestKubeadmRunsAfterTheDrainAndBeforeTheReboot(t *testing.T) {
	t.Parallel()
	s := newWorker(t, image133)
	s.desire(image134, mcv1.ActionStage, liveEverywhere)
	if status := s.expect(mcv1.PhaseStaged, ""); !status.Kubeadm || status.Disruption != mcv1.DisruptionReboot {
		t.Errorf("the status is %+v", status)
	}
	s.desire(image134, mcv1.ActionBoot, upgrade)
	s.expect(mcv1.PhaseStaged, mcv1.NodeReasonNotCordoned)
	s.cordon(true)
	s.desire(image134, mcv1.ActionBoot)
	s.expect(mcv1.PhaseStaged, mcv1.NodeReasonApprovalStale, "names no kubernetesVersion")
	s.wantUntouched()
	s.wantKubeadm()

	s.approveUpgrade(image134)
	s.finishKubeadm()
	s.expect(mcv1.PhaseRebooting, "", "rebooting into")
	s.reboot()
	s.kubeletReady(s.bootID)
	s.expect(mcv1.PhaseDone, "")
	s.wantKubeadm("upgrade node")
	if machine := s.daemon.machine; machine.Has("/etc/kubernetes/tmp/kubeadm-backup-etcd-1") || !machine.Has("/var/lib/kiln/kubeadm/kubeadm-backup-etcd-1") {
		t.Error("the backup of etcd was not moved out of /etc")
	}
	s.update(image133, recovery)
	s.wantKubeadm("upgrade node")
}

func TestAControlPlaneChoosesItsCommand(t *testing.T) {
	for cluster, want := range map[string]string{"v1.33.4": applyCommand, "v1.34.3": "upgrade node", "v1.34.9": "upgrade node"} {
		setClusterVersion(t, cluster)
		s := newControlPlane(t)
		s.desire(image134, mcv1.ActionStage)
		s.expect(mcv1.PhaseStaged, "")
		s.wantKubeadm(pullCommand)
		s.approveUpgrade(image134)
		s.wantKubeadm(pullCommand, want)
	}

	setClusterVersion(t, "latest")
	s := newControlPlane(t)
	s.cordon(true)
	s.desire(image134, mcv1.ActionBoot, upgrade)
	s.expect(mcv1.PhaseBlocked, mcv1.NodeReasonHostError, "kube-system/kubeadm-config", "kubernetesVersion")
	s.wantKubeadm(pullCommand)
}

func TestAnUnfinishedApplyIsRepeated(t *testing.T) {
	for cluster, want := range map[string]string{"v1.34.3": applyCommand, "v1.34.9": "upgrade node"} {
		setClusterVersion(t, "v1.33.4")
		s := newControlPlane(t)
		s.approveUpgrade(image134)
		setClusterVersion(t, cluster)
		s.cutPower()
		s.expect(mcv1.PhaseStaged, mcv1.NodeReasonApprovalStale)
		s.approveUpgrade(image134)
		s.wantKubeadm(pullCommand, applyCommand, pullCommand, want)
	}
}

func TestKubeadmsFailureStopsTheNodeUntilARetry(t *testing.T) {
	t.Parallel()
	s := newWorker(t, image133)
	s.write("failure", "[ERROR CreateJob]: \x1b[2Jtoken abcdef.0123456789abcdef\nerror: preflight checks failed\n")
	s.approveUpgrade(image134)
	s.finishKubeadm()
	for range 2 {
		s.expect(mcv1.PhaseFailed, mcv1.NodeReasonKubeadmFailed,
			`kubeadm upgrade node failed: [ERROR CreateJob]: \x1b[2Jtoken abcdef.**** error: preflight checks failed`)
		s.restart()
	}
	if s.wantUntouched(); s.status.Staged == nil || !s.daemon.machine.Has("/etc/kubernetes/tmp/kubeadm-backup-etcd-1") {
		t.Error("the staged image or the backup of etcd is gone")
	}
	s.wantKubeadm("upgrade node")

	check(t, os.Remove(s.path("failure")))
	s.approveUpgrade(image134, attempt("2"))
	s.finishKubeadm()
	s.expect(mcv1.PhaseRebooting, "", "rebooting into")
	s.wantKubeadm("upgrade node", "upgrade node")
}

func TestAnImageThatComesWhileKubeadmRunsDoesNotHideItsFailure(t *testing.T) {
	t.Parallel()
	for _, image := range []*testImage{withConfig, image133} {
		for _, offline := range []bool{false, true} {
			s := newWorker(t, image133)
			s.write("failure", "error: etcd cluster is not healthy")
			s.approveUpgrade(image134)
			s.offline = offline
			s.desire(image, mcv1.ActionStage)
			s.finishKubeadm()
			s.settle()
			s.offline = false
			for range 2 {
				s.expect(mcv1.PhaseFailed, mcv1.NodeReasonKubeadmFailed, "not healthy")
				s.restart()
			}
			s.desire(image134, mcv1.ActionStage, attempt("2"))
			s.expect(mcv1.PhaseStaged, "")
			s.wantKubeadm("upgrade node")
		}
	}
}

func TestARollbackGoesAheadOfKubeadmsFailure(t *testing.T) {
	t.Parallel()
	s := newWorker(t, image133)
	s.write("failure", "error: etcd cluster is not healthy")
	s.approveUpgrade(image134)
	s.desire(image133, mcv1.ActionStage, recovery)
	s.finishKubeadm()
	if failure := s.expect(mcv1.PhaseDone, "").LastFailure; failure == nil || !strings.Contains(failure.Message, "not healthy") {
		t.Errorf("the last failure is %+v", failure)
	}
}

func TestTheStagedKubeletHasItsOwnLibraries(t *testing.T) {
	t.Parallel()
	s := newWorker(t, image133)
	s.desire(newerLibc, mcv1.ActionStage)
	if got := s.expect(mcv1.PhaseStaged, "").StagedKubeletVersion; got != "v1.33.5" {
		t.Errorf("the staged kubelet is %q", got)
	}
}

func TestAFlagThatNoKubeadmWillRemoveBlocksTheKubeletThatRefusesIt(t *testing.T) {
	t.Parallel()
	s := newWorker(t, image133)
	s.write(kubeadm.FlagsPath, `KUBELET_KUBEADM_ARGS="--pod-infra-container-image=registry.invalid/pause:3.10"`)
	s.update(ownConfig133)
	s.update(ownConfig134)
	s.desire(ownConfig135, mcv1.ActionStage)
	s.expect(mcv1.PhaseBlocked, mcv1.NodeReasonKubeletFlags, "v1.35.1", "--pod-infra-container-image", kubeadm.FlagsPath)
	s.write(kubeadm.FlagsPath, `KUBELET_KUBEADM_ARGS=""`)
	s.update(ownConfig135)
	s.wantKubeadm()
}

func TestAKubeadmThatCannotStartFails(t *testing.T) {
	t.Parallel()
	s := newWorker(t, image133)
	s.desire(image134, mcv1.ActionStage)
	s.expect(mcv1.PhaseStaged, "")
	s.faults["systemd-run"] = errors.New("no memory")
	s.cordon(true)
	s.desire(image134, mcv1.ActionBoot, upgrade)
	for range 2 {
		s.expect(mcv1.PhaseRebooting, mcv1.NodeReasonRunningKubeadm, "no memory")
		s.pass(time.Minute)
	}
	s.expect(mcv1.PhaseFailed, mcv1.NodeReasonKubeadmFailed, "starting kubeadm: no memory")
	s.wantUntouched()
}

func TestNothingDisturbsARunningKubeadm(t *testing.T) {
	t.Parallel()
	s := newWorker(t, image133)
	s.approveUpgrade(image134)
	for _, event := range []func(){
		s.restart,
		func() { s.offline = true; s.settle(); s.offline = false },
		func() { s.faults["Status"] = errors.New("busy") },
		func() { s.faults["show"] = errors.New("busy") },
		func() { s.desire(patchRelease, mcv1.ActionStage) },
		func() { s.edit(func(object *mcv1.MachineConfigNode) { object.Spec.Order = nil }) },
	} {
		event()
		s.expect(mcv1.PhaseRebooting, mcv1.NodeReasonRunningKubeadm)
		if clear(s.faults); s.status.Staged == nil || s.status.Staged.Digest != image134.baked().Digest {
			t.Fatal("kubeadm's deployment is gone")
		}
	}
	s.finishKubeadm()
	s.expect(mcv1.PhaseIdle, "")
	s.wantUntouched()
	s.wantKubeadm("upgrade node")
}

// TestEveryInterruptionOfAnUpgrade ends the daemon at each change that it makes between the approval and the reboot.
func TestEveryInterruptionOfAnUpgrade(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"kill", "power cut"} {
		for _, point := range []string{"before systemd-run", "after systemd-run", "before Arm", "after Activate"} {
			t.Run(name+"/"+point, func(t *testing.T) {
				t.Parallel()
				s := newWorker(t, image133)
				s.desire(image134, mcv1.ActionStage)
				s.expect(mcv1.PhaseStaged, "")
				s.cordon(true)
				reached := false
				s.at = func(at string) {
					if at == point && !reached {
						reached, s.interrupted = true, true
						runtime.Goexit()
					}
				}
				for range 6 {
					s.desire(image134, mcv1.ActionBoot, upgrade)
					if s.settle(); s.interrupted {
						interruptions[name](s)
					} else if s.units.state == "running" {
						s.wantUntouched()
						s.finishKubeadm()
					}
				}
				if !reached || !s.rebootRequested || s.units.state != "exited" || name == "kill" && len(s.units.started) != 1 {
					t.Errorf("interrupted %t, reboot asked for %t, kubeadm %+v", reached, s.rebootRequested, s.units)
				}
			})
		}
	}
}

// TestKubeadmChangesOnlyTheDeploymentThatStays holds that no way back leads to an /etc which kubeadm has not changed.
func TestKubeadmChangesOnlyTheDeploymentThatStays(t *testing.T) {
	t.Parallel()
	s := newWorker(t, image133)
	s.bootInto(patchRelease)
	s.desire(image134, mcv1.ActionBoot, upgrade)
	s.expect(mcv1.PhaseVerifying, "", "kubeadm waits until this boot is confirmed")
	s.wantKubeadm()

	s.kubeletReady(s.bootID)
	s.status.Activated = true
	s.expect(mcv1.PhaseRebooting, mcv1.NodeReasonRunningKubeadm)
	s.wantUntouched()
}

func TestAnImageThatCannotUpgradeTheNodeIsBlockedBeforeTheDrain(t *testing.T) {
	t.Parallel()
	s := newControlPlane(t)
	for image, want := range map[*testImage][2]string{
		withoutKubeadm: {mcv1.NodeReasonNoKubeadm, "needs kubeadm 1.34 to upgrade: the image has no /usr/bin/kubeadm"},
		oldKubeadm:     {mcv1.NodeReasonNoKubeadm, "the image's is v1.33.4"},
		ownEtcd134:     {mcv1.NodeReasonStaticPods, "brings " + etcdManifest},
	} {
		s.desire(image, mcv1.ActionStage)
		s.expect(mcv1.PhaseBlocked, want[0], want[1])
	}
	s.update(patchRelease)
}

func TestConfigsBringNoOlderStaticPod(t *testing.T) {
	t.Parallel()
	s := newControlPlane(t)
	s.desire(newerEtcd, mcv1.ActionStage, liveEverywhere)
	if status := s.expect(mcv1.PhaseStaged, ""); status.Disruption != mcv1.DisruptionReboot {
		t.Errorf("a live update could take etcd back: %+v", status)
	}
	s.bootInto(newerEtcd)
	if guard := s.guard(); guard.Stage != "" {
		t.Errorf("the guard could take etcd back: %+v", guard)
	}
	s.kubeletReady(s.bootID)
	if s.expect(mcv1.PhaseDone, "").Kubeadm {
		t.Error("a node whose static pods come from configs counts as kubeadm's")
	}
	for _, action := range []mcv1.NodeAction{mcv1.ActionStage, mcv1.ActionApplyLive, mcv1.ActionBoot} {
		s.desire(olderEtcd, action, recovery)
		s.expect(mcv1.PhaseBlocked, mcv1.NodeReasonStaticPods, "names version 3.5.16, which must not run on the data of 3.6.5")
	}
	s.desire(image133, mcv1.ActionStage, recovery)
	s.expect(mcv1.PhaseBlocked, mcv1.NodeReasonStaticPods, "the node's own copy", "names version 3.5.21")

	s.write(format.OriginalInEtc(etcdManifest), s.read(etcdManifest))
	s.update(image133, recovery)
}

func TestAKubeletThatDoesNotTellItsVersionBlocks(t *testing.T) {
	t.Parallel()
	for _, image := range []*testImage{image133, image134} {
		s := newWorker(t, image133)
		s.faults[filepath.Join(deployment(image).Tree, "usr/bin/kubelet")] = errors.New("timed out")
		s.desire(image134, mcv1.ActionStage)
		s.expect(mcv1.PhaseBlocked, mcv1.NodeReasonHostError, "whether the image needs kubeadm: timed out")
		clear(s.faults)
		s.approveUpgrade(image134)
	}
}

func TestAnApprovalThatIsWithdrawnWhileKubeadmRuns(t *testing.T) {
	t.Parallel()
	for _, fails := range []bool{false, true} {
		s := newWorker(t, image133)
		s.approveUpgrade(image134)
		if fails {
			s.write("failure", "error: etcd cluster is not healthy")
		}
		s.offline = true
		s.desire(image134, mcv1.ActionStage)
		s.finishKubeadm()
		s.settle()
		if s.offline = false; fails {
			s.expect(mcv1.PhaseFailed, mcv1.NodeReasonKubeadmFailed, "not healthy")
			s.wantUntouched()
			continue
		}
		s.expect(mcv1.PhaseStaged, "")
		s.wantUntouched()
		s.desire(image134, mcv1.ActionBoot, upgrade)
		s.expect(mcv1.PhaseRebooting, "", "rebooting into")
		s.wantKubeadm("upgrade node")
	}
}

func TestOtherNodesRunNoKubeadm(t *testing.T) {
	t.Parallel()
	s := newSim(t, image133)
	if s.update(withoutKubeadm).Kubeadm {
		t.Error("the node counts as kubeadm's")
	}
	s.wantKubeadm()
}

func TestKubeadmTakesTheImagesConfigOrElseTheNodes(t *testing.T) {
	t.Parallel()
	for _, image := range []*testImage{image134, withConfig} {
		s := newWorker(t, image133)
		check(t, s.daemon.machine.WriteFile(kubeadm.ConfigPath, nil, 0o644))
		s.approveUpgrade(image)
		config := s.path(kubeadm.ConfigPath)
		if image == withConfig {
			config = filepath.Join(s.status.Staged.Tree, "usr", kubeadm.ConfigPath)
		}
		s.wantKubeadm("upgrade node --config=" + config)
	}
}
