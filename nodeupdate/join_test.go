package nodeupdate

import (
	"context"
	"errors"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/opencontainers/go-digest"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"sigs.k8s.io/controller-runtime/pkg/envtest"

	"github.com/nodekiln/kiln/internal/firstimage"
	"github.com/nodekiln/kiln/nodeupdate/internal/host"
	"github.com/nodekiln/kiln/nodeupdate/internal/kubeadm"
	"github.com/nodekiln/kiln/nodeupdate/internal/store"
	"github.com/nodekiln/kiln/test/kit/await"
)

const (
	servedConfig = "/var/lib/kubelet/config.yaml"
	firstProgram = firstimage.ProgramPrefix + "x86-64"
	// standInKubeadm fails once, and then brings the certificate. The VM scenario "join" runs the real one.
	standInKubeadm = `#!/bin/sh
echo "$*" >>"$0.calls"
[ -e "$0.failed" ] || { : >"$0.failed"; exit 1; }
/bin/ln -sf "${0%/usr/bin/*}"` + issuedCertificate + ` "${0%/usr/bin/*}"` + kubeletCertificate + `
`
	issuedCertificate = "/var/lib/kubelet/pki/issued"
	firstBootID       = "first"
)

// newMachine has just booted its image, which holds stand-ins for kubeadm and systemctl. Empty contents remove a file.
// report sets its Node's status, as a kubelet does.
func newMachine(t *testing.T, changes map[string]string) (machine host.Machine, report func(bootID string, ready corev1.ConditionStatus)) {
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{GenerateName: "joining-"}}
	check(t, server.Client.Create(t.Context(), node))
	// This API server has no Node authorizer.
	kubelet := must(server.Env.AddUser(envtest.User{Name: "system:node:" + node.Name, Groups: []string{"system:masters"}}, nil)).Config()
	served := must(clientcmd.Write(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{"cluster": {Server: kubelet.Host, CertificateAuthorityData: kubelet.CAData}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{"bootstrap": {Token: "abcdef.0123456789abcdef"}},
		Contexts:       map[string]*clientcmdapi.Context{"bootstrap": {Cluster: "cluster", AuthInfo: "bootstrap"}},
		CurrentContext: "bootstrap",
	}))
	machine = host.Machine{Root: t.TempDir()}
	t.Setenv("PATH", machine.Path("/usr/bin"))
	for _, files := range []map[string]string{{
		"/usr/bin/kubeadm": standInKubeadm, "/usr/bin/systemctl": "#!/bin/sh\nprintf 'loaded\\n\\nloaded\\n'",
		firstimage.Path: "{}", joinUnitLink: "enabled", firstProgram: "kilnd", servedConfig: "served",
		firstimage.KubeconfigPath: string(served), issuedCertificate: string(kubelet.CertData) + string(kubelet.KeyData),
		"/proc/sys/kernel/random/boot_id": firstBootID + "\n",
	}, changes} {
		for path, contents := range files {
			if check(t, machine.WriteFile(path, []byte(contents), 0o755)); contents == "" {
				check(t, machine.RemoveFile(path))
			}
		}
	}
	check(t, store.SaveJoin(machine.Path(firstimage.JoinPath), firstimage.Join{
		Served: map[string]digest.Digest{servedConfig: digest.FromString("served")}, KubeletPatch: []byte(`{"a":1}`),
	}))
	return machine, func(bootID string, ready corev1.ConditionStatus) {
		node.Status.NodeInfo.BootID = bootID
		node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: ready, Message: "the kubelet's words"}}
		check(t, server.Client.Status().Update(t.Context(), node))
	}
}

func issueCertificate(t *testing.T, machine host.Machine) {
	check(t, os.Link(machine.Path(issuedCertificate), machine.Path(kubeletCertificate)))
}

func TestKubeadmIsRunUntilTheMachineHasJoined(t *testing.T) {
	machine, report := newMachine(t, map[string]string{firstimage.KubeconfigLink: "left by kubeadm"})
	report(firstBootID, corev1.ConditionTrue)
	for range 2 { // as after a power cut
		check(t, endFirstBoot(t.Context(), machine))
	}
	if machine.Has(servedConfig) || !machine.Has(firstProgram) {
		t.Fatal("the kubelet can join ahead of kubeadm, or kilnd is gone")
	}
	check(t, Join(t.Context(), Options{Root: machine.Root}, []string{"--ignore-preflight-errors", "all"}))
	want := strings.Repeat("join --discovery-file=/var/lib/kiln/bootstrap-kubelet.conf --patches=/run/kiln/join-patches --ignore-preflight-errors all\n", 2)
	if calls := string(must(os.ReadFile(machine.Path("/usr/bin/kubeadm.calls")))); calls != want {
		t.Errorf("got the calls %q, want %q", calls, want)
	}
	for _, path := range []string{firstimage.KubeconfigPath, firstimage.KubeconfigLink, firstimage.JoinPath, firstProgram} {
		if machine.Has(path) {
			t.Errorf("%s is still there", path)
		}
	}
}

func TestACertificateIsNoJoin(t *testing.T) {
	machine, report := newMachine(t, nil)
	check(t, endFirstBoot(t.Context(), machine))
	expect := func(want error) {
		t.Helper()
		if err := checkJoined(t.Context(), machine); !errors.Is(err, want) {
			t.Fatalf("got %v, want %v", err, want)
		}
	}
	expect(errNoCertificate)
	issueCertificate(t, machine)
	expect(errNotRegistered)
	report("that of a machine with the same name", corev1.ConditionTrue)
	expect(errNotRegistered)
	report(firstBootID, corev1.ConditionFalse)
	expect(errNotReady)

	ctx, cancel := context.WithTimeout(t.Context(), time.Second)
	defer cancel()
	if err := Join(ctx, Options{Root: machine.Root}, nil); err == nil {
		t.Error("the join has ended")
	}
	if machine.Has("/usr/bin/kubeadm.calls") || !machine.Has(firstimage.KubeconfigPath) || !machine.Has(firstimage.JoinPath) {
		t.Error("kubeadm restarted a kubelet that has registered, or the machine cannot try again")
	}
	if err := checkJoined(t.Context(), machine); !strings.Contains(err.Error(), "the kubelet's words") {
		t.Errorf("got %v, which does not say why", err)
	}
	report(firstBootID, corev1.ConditionTrue)
	expect(nil)
}

func TestKubeadmIsRunAgainForAKubeletThatNeverReports(t *testing.T) {
	machine, report := newMachine(t, nil)
	check(t, endFirstBoot(t.Context(), machine))
	issueCertificate(t, machine)
	joined := make(chan error, 1)
	go func() { joined <- Join(t.Context(), Options{Root: machine.Root}, nil) }()
	await.Until(t, func() error {
		_, err := os.Stat(machine.Path("/usr/bin/kubeadm.calls"))
		return err
	})
	report(firstBootID, corev1.ConditionTrue)
	check(t, <-joined)
}

func TestKubeadmLeavesANodeAloneWhoseDaemonHasRun(t *testing.T) {
	machine, _ := newMachine(t, nil)
	check(t, endFirstBoot(t.Context(), machine))
	forgetFirstBoot(machine)
	check(t, Join(t.Context(), Options{Root: machine.Root}, nil))
	if machine.Has("/usr/bin/kubeadm.calls") || machine.Has(firstimage.JoinPath) {
		t.Error("the join goes on")
	}
}

func TestAMachineWithItsOwnWayToJoinKeepsIt(t *testing.T) {
	for name, changes := range map[string]map[string]string{
		"no kubeadm":      {"/usr/bin/kubeadm": ""},
		"its own config":  {servedConfig: "own"},
		"its own flags":   {kubeadm.FlagsPath: "own"},
		"k3s":             {"/usr/bin/systemctl": "#!/bin/sh\nprintf 'not-found\\n\\nloaded\\n'"},
		"a disabled unit": {joinUnitLink: ""},
		"a masked unit":   {"/usr/bin/systemctl": "#!/bin/sh\nprintf 'loaded\\n\\nmasked\\n'"},
	} {
		machine, report := newMachine(t, changes)
		check(t, endFirstBoot(t.Context(), machine))
		if !machine.Has(servedConfig) || !machine.Has(firstimage.KubeconfigPath) {
			t.Errorf("%s: the kubelet lost a file", name)
		}
		if watched := changes["/usr/bin/systemctl"] == "" && machine.Has(joinUnitLink); machine.Has(firstimage.JoinPath) != watched {
			t.Errorf("%s: the unit should run: %t", name, watched)
		} else if watched {
			issueCertificate(t, machine)
			report(firstBootID, corev1.ConditionTrue)
			check(t, Join(t.Context(), Options{Root: machine.Root}, nil))
		}
		if machine.Has("/usr/bin/kubeadm.calls") || machine.Has(firstProgram) || !machine.Has(servedConfig) {
			t.Errorf("%s: kubeadm ran, kilnd stayed, or the kubelet lost its config", name)
		}
	}
}
