package plan_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/util/intstr"

	mcv1 "github.com/nodekiln/kiln/api/machineconfiguration/v1"
	"github.com/nodekiln/kiln/internal/kubeversion"
	"github.com/nodekiln/kiln/rollout/internal/plan"
)

// startKubernetes makes the world's present base that of a cluster at 1.33.
func (w *world) startKubernetes() {
	w.kubelets = map[string]kubeversion.Minor{w.base.hash: 33}
	for i := range w.upgraded {
		w.upgraded[i] = 33
	}
}

func (w *world) newKubelet(version kubeversion.Minor, does behaviour) {
	w.newBase(does)
	w.kubelets[w.base.hash] = version
}

func (w *world) allow(version kubeversion.Minor) {
	w.allowed = version
	w.touch()
}

// kubeadmCluster is settledCluster at Kubernetes 1.33.
func kubeadmCluster(t *testing.T) scenario {
	s := settledCluster(t)
	s.startKubernetes()
	s.wait(time.Minute)
	return s
}

func upgradedCluster(t *testing.T) (s scenario, before [len(poolNames)]string) {
	s = kubeadmCluster(t)
	for p := range before {
		before[p] = digestOf(s.pool(p).Status.Image.Target)
	}
	s.allow(34)
	s.newKubelet(34, boots)
	s.untilNewest(allPools...)
	s.switches = nil
	return s, before
}

func TestAnUpgradeIsHeldUntilItIsAllowed(t *testing.T) {
	for _, c := range []struct {
		image, allowed kubeversion.Minor
		says           string
	}{
		{34, 0, `set spec.kubernetesVersion to "1.34" in the KilnConfig`},
		{34, 33, `set spec.kubernetesVersion to "1.34"`},
		{34, 32, `set spec.kubernetesVersion to "1.34"`},
		{34, 35, "kubernetesVersion is 1.35, and an upgrade from 1.33 to 1.35 would skip a minor version"},
		{35, 35, "from 1.33 to 1.35 would skip a minor version; go to 1.34 first"},
		{35, 34, "from 1.33 to 1.35 would skip a minor version"},
	} {
		s := kubeadmCluster(t)
		s.allow(c.allowed)
		s.newKubelet(c.image, boots)
		s.wait(10 * time.Minute)
		for _, p := range allPools {
			s.wantWaiting(p, "VersionSkew", c.says)
		}
		s.wantSwitches()
	}
}

func TestTheControlPlaneIsUpgradedFirst(t *testing.T) {
	for name, prepare := range map[string]func(scenario){
		"by default":                   func(scenario) {},
		"although it is after workers": func(s scenario) { s.setAfter(masterPool, "worker", 24*time.Hour) },
		"although a worker is silent":  func(s scenario) { s.hosts[0].daemonDown = true },
		"in a pool with a worker":      func(s scenario) { s.changeNode(3, func(node *nodeObject) { node.selectedBy = masterPool }) },
	} {
		t.Run(name, func(t *testing.T) {
			s := kubeadmCluster(t)
			prepare(s)
			s.wait(10 * time.Minute)
			s.switches = nil
			s.allow(34)
			s.newKubelet(34, boots)
			if took := s.until("the first kubeadm", func() bool { return len(s.kubeadmRuns) > 0 }); took > time.Minute {
				t.Errorf("it began after %s", took)
			}
			s.wait(5 * time.Minute)
			s.wantWaiting(infraPool, "WaitingForControlPlane", "its node n4 of pool master has 1.33")
			s.wantWaiting(masterPool, s.updating(masterPool).Reason, "node n4 is Rebooting: RunningKubeadm")
			s.endFaults()
			s.untilNewest(allPools...)
			if len(s.kubeadmRuns) != 6 || !slices.Equal(s.kubeadmRuns[:2], []string{"n4", "n5"}) || s.tally["ImageRejected"] > 0 {
				t.Errorf("kubeadm ran on %v, with the Events %v", s.kubeadmRuns, s.tally)
			}
		})
	}
}

func TestANewImageInMidUpgradeWaitsForNoWorker(t *testing.T) {
	for _, change := range []func(scenario){
		func(s scenario) { s.applyConfig("shared", boots, allPools...) },
		func(s scenario) { s.applyConfig("own", boots, masterPool) },
		func(s scenario) { s.newKubelet(34, boots) },
	} {
		s := kubeadmCluster(t)
		s.setAfter(masterPool, "worker", 0)
		s.allow(34)
		s.newKubelet(34, boots)
		s.until("the first member", func() bool { return s.node(4).Kubelet == 34 })
		change(s)
		s.untilNewest(allPools...)
	}
}

func TestNoRebootFollowsKubeadmIfAnotherMemberHasGoneDown(t *testing.T) {
	s := kubeadmCluster(t)
	reboots := s.countReboots()
	s.allow(34)
	s.newKubelet(34, boots)
	s.until("kubeadm", func() bool { return len(s.kubeadmRuns) > 0 })
	s.wait(time.Minute)
	s.hosts[5].etcdDue = s.now.Add(2 * time.Hour)
	s.wait(time.Hour)
	reboots(0, 0, 0, 0, 0) // the member that is down may go
	s.untilNewest(allPools...)
}

func TestAPoolOfTheControlPlaneStillWaitsForAnother(t *testing.T) {
	s := kubeadmCluster(t)
	for _, i := range []int{2, 3} {
		s.changeNode(i, func(node *nodeObject) { node.ControlPlane = true })
	}
	s.setAfter(masterPool, "infra", time.Hour)
	s.allow(34)
	s.newKubelet(34, boots)
	s.untilNewest(infraPool)
	s.wait(50 * time.Minute)
	s.wantSwitches("n2", "n3")
	s.untilNewest(allPools...)
}

func TestWorkersFollowAControlPlaneThatWasUpgradedByHand(t *testing.T) {
	s := kubeadmCluster(t)
	s.upgraded[4], s.upgraded[5] = 34, 34
	s.newKubelet(34, boots)
	if s.untilNewest(allPools...); len(s.kubeadmRuns) != 6 {
		t.Errorf("kubeadm ran on %v", s.kubeadmRuns)
	}
}

func TestAControlPlaneThatKilnCannotUpgradeIsWaitedFor(t *testing.T) {
	s := kubeadmCluster(t)
	s.planner = func(in plan.Input) (plan.Plan, error) {
		for _, n := range slices.Concat(in.Nodes, in.ControlPlane.Members) {
			n.Kubeadm = !n.ControlPlane
		}
		return plan.Next(in)
	}
	s.allow(34)
	s.newKubelet(34, boots)
	s.wait(10 * time.Minute)
	s.wantWaiting(masterPool, "VersionSkew", "upgrade the control plane first")
	s.wantSwitches()
	s.upgraded[4], s.upgraded[5], s.allowed = 34, 34, 0
	if s.untilNewest(allPools...); len(s.kubeadmRuns) != 4 {
		t.Errorf("kubeadm ran on %v", s.kubeadmRuns)
	}
}

func TestThePackageTellsTheVersionWhereTheDaemonCannot(t *testing.T) {
	s := kubeadmCluster(t)
	s.planner = func(in plan.Input) (plan.Plan, error) {
		in.Pool = in.Pool.DeepCopy()
		for _, record := range in.Pool.Status.Image.History {
			record.Platforms[0].Packages.Kubelet = s.kubeletOf(record.Image).String() + ".3-150500.1.1"
		}
		for _, n := range in.Nodes {
			n.StagedKubelet = 0
		}
		return plan.Next(in)
	}
	s.newKubelet(34, boots)
	s.wait(10 * time.Minute)
	s.wantWaiting(workerPool, "VersionSkew", "kubernetesVersion")
	s.wantSwitches()
}

func TestAFailureOfKubeadmStopsTheUpgradeUntilARetry(t *testing.T) {
	for failing, p := range map[int]int{4: masterPool, 5: masterPool, 0: workerPool} {
		s := kubeadmCluster(t)
		s.kubeadmFails[failing] = true
		s.changePool(workerPool, func(pool *mcv1.MachineConfigPool) { pool.Spec.MaxUnavailable = new(intstr.FromString("100%")) })
		s.allow(34)
		s.newKubelet(34, boots)
		s.until("the failure", func() bool { return s.tally["UpdateFailed"] > 0 })
		s.wait(time.Hour)
		s.wantWaiting(p, mcv1.NodeReasonKubeadmFailed, "kiln retry "+poolNames[p]+", as kubeadm failed on node "+nodeName(failing))
		later := s.kubeadmRuns[slices.Index(s.kubeadmRuns, nodeName(failing))+1:]
		if p == workerPool {
			later = slices.DeleteFunc(slices.Clone(later), func(name string) bool { return s.node(indexOf(name)).selectedBy != p })
		}
		conditions := s.pool(p).Status.Conditions
		if len(later) > 0 || s.tally["ImageRejected"] > 0 || s.node(failing).Cordoned ||
			!meta.IsStatusConditionTrue(conditions, mcv1.PoolRolloutDegraded) || meta.IsStatusConditionTrue(conditions, mcv1.PoolUpdating) {
			t.Fatalf("kubeadm failed on n%d, and ran on %v, with the Events %v and %v", failing, s.kubeadmRuns, s.tally, conditions)
		}
		s.kubeadmFails[failing] = false
		s.retry(p)
		s.untilNewest(allPools...)
	}
}

func TestAFailureOfKubeadmStopsAnImageThatCameWhileItRan(t *testing.T) {
	s := kubeadmCluster(t)
	s.kubeadmFails[4] = true
	s.allow(34)
	s.newKubelet(34, boots)
	s.until("kubeadm", func() bool { return len(s.kubeadmRuns) > 0 })
	s.applyConfig("shared", boots, allPools...)
	s.wait(2 * time.Hour)
	s.wantWaiting(masterPool, mcv1.NodeReasonKubeadmFailed, "kubeadm failed on node n4")
	if len(s.kubeadmRuns) != 1 || s.tally["ImageRejected"] > 0 || s.node(4).Cordoned {
		t.Fatalf("kubeadm ran on %v, with the Events %v", s.kubeadmRuns, s.tally)
	}
	s.kubeadmFails[4] = false
	s.retry(masterPool)
	s.untilNewest(allPools...)
}

func TestAFailureOfKubeadmStopsTheControlPlaneOfOtherPools(t *testing.T) {
	s := kubeadmCluster(t)
	s.changeNode(2, func(node *nodeObject) { node.ControlPlane = true })
	s.kubeadmFails[4] = true
	s.allow(34)
	s.newKubelet(34, boots)
	s.wait(time.Hour)
	s.wantWaiting(infraPool, "WaitingForControlPlane", "node n4 of pool master, on which kubeadm failed")
	s.wantSwitches("n4")
}

func TestWorkersGoBackAndTheControlPlaneDoesNot(t *testing.T) {
	s, before := upgradedCluster(t)
	for p, image := range before {
		s.pin(p, image)
	}
	s.wait(time.Hour)
	s.wantWaiting(masterPool, "VersionSkew", "a control plane cannot be downgraded from 1.34 to 1.33")
	slices.Sort(s.switches)
	s.wantSwitches("n0", "n1", "n2", "n3")
}

func TestAnAutomaticRollbackTakesBackOnlyTheBrokenMember(t *testing.T) {
	s := kubeadmCluster(t)
	s.allow(34)
	s.newKubelet(34, boots)
	s.until("the second member", func() bool { return len(s.kubeadmRuns) == 2 })
	s.world.images[digestOf(s.pool(masterPool).Status.Image.Target)] = failsVerification
	s.wait(2 * time.Hour)
	s.wantWaiting(masterPool, "VersionSkew", "cannot be downgraded")
	s.wantSwitches("n4", "n5", "n5")
	if s.node(4).Kubelet != 34 || s.node(5).Kubelet != 33 || s.node(5).Cordoned {
		t.Errorf("the members are %+v and %+v", s.node(4), s.node(5))
	}
	s.newKubelet(34, boots)
	s.untilNewest(allPools...)
}

// Where the API server may be in the image, not even a broken node goes back.
func TestOnlyKubeadmLetsABrokenMemberGoBack(t *testing.T) {
	for _, kubeadm := range []bool{true, false} {
		s, before := upgradedCluster(t)
		s.planner = func(in plan.Input) (plan.Plan, error) {
			for _, n := range in.Nodes {
				n.Kubeadm = kubeadm
			}
			return plan.Next(in)
		}
		s.hosts[5].kubeletDown = true
		s.pin(masterPool, before[masterPool])
		s.wait(10 * time.Minute)
		if went := slices.Equal(s.switches, []string{"n5"}); went != kubeadm || !went && len(s.switches) > 0 {
			t.Errorf("with kubeadm %t, the nodes switched in the order %v", kubeadm, s.switches)
		}
	}
}

// simulateUpgrade upgrades a random cluster through stale caches, new leaders, new configs, pauses and failures of kubeadm.
func simulateUpgrade(w *world) {
	beginCluster(w)
	w.startKubernetes()
	if w.oneIn(2) {
		scenario{world: w}.setAfter(masterPool, poolNames[workerPool], time.Minute)
	}
	w.runWithNewLeaders()
	w.newKubelet(34, boots)
	for range 12 {
		switch p := pick(w, allPools...); w.random.IntN(8) {
		case 0:
			w.applyConfig("shared", boots, allPools...)
		case 1:
			w.kubeadmFails[w.random.IntN(maxNodes)] = true
		case 2:
			w.retry(p)
		case 3:
			w.changePool(p, func(pool *mcv1.MachineConfigPool) { pool.Spec.Paused = !pool.Spec.Paused })
		default:
			w.allow(34)
		}
		w.runWithNewLeaders()
	}
	w.allow(34)
	w.runUntil(time.Hour, func() bool { return w.running == [maxNodes]plan.DesiredState{} })
	w.kubeadmFails = [maxNodes]bool{}
	for _, p := range allPools {
		w.changePool(p, func(pool *mcv1.MachineConfigPool) { pool.Spec.Paused = false })
		w.retry(p)
	}
	// The plans made while kubeadm runs on a few members use up the ticks of one run.
	for range maxNodes {
		if w.runUntil(timeToConverge, w.settled) {
			return
		}
	}
	w.violate("for ever: %s", w.unsettled())
}

func TestUpgradeSimulation(t *testing.T) {
	runHistories(t, max(*histories/40, 1), simulateUpgrade)
}

func TestUpgradeSimulationCatchesPlantedBugs(t *testing.T) {
	for name, distort := range map[string]func(*plan.Input){
		"needs no permission": func(in *plan.Input) { in.KubernetesVersion = 34 },
		"goes by the newest API server": func(in *plan.Input) {
			in.ControlPlane.OldestAPIServer = in.ControlPlane.NewestAPIServer
			for _, member := range in.ControlPlane.Members {
				member.Kubelet, member.Annotations.Held = 34, false
			}
		},
		"runs no kubeadm on workers": func(in *plan.Input) {
			for _, n := range in.Nodes {
				n.Kubeadm = n.ControlPlane
			}
		},
	} {
		if !slices.ContainsFunc([]uint64{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11}, func(seed uint64) bool {
			w := newWorld(seed, plan.Next)
			withWrongInput(distort)(w)
			simulateUpgrade(w)
			return strings.HasPrefix(w.violation, "upgrade:")
		}) {
			t.Errorf("no history caught a planner that %s", name)
		}
	}
}
