package store

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/nodekiln/kiln/layering/format"
	"github.com/nodekiln/kiln/test/kit/baseimage"
)

// These tests run the real guard script on the files that Store writes. Its programs are stand-ins,
// since only a booted host marks a deployment as booted or staged. nodeupdate runs it on real ostree.

var (
	booted   = "* os " + strings.Repeat("b", 64) + ".0\n    origin: <unknown origin type>\n"
	previous = "  os " + strings.Repeat("a", 64) + ".1 (rollback)\n"
	staged   = "  os " + strings.Repeat("c", 64) + ".0 (finalization locked)\n"
)

// program logs its call, lets the test's hook act, and answers as the real one would.
const program = `#!/bin/sh
call="${0##*/} $*"
echo "$call" >>"$KILN_ROOT/calls"
. "$KILN_ROOT/hook"
case $call in
"ostree admin status") cat "$KILN_ROOT/status" ;;
"ostree admin --help") cat "$KILN_ROOT/help" ;;
"ostree admin undeploy 0") sed -i 1d "$KILN_ROOT/status" ;;
"systemctl is-active"*) echo inactive ;;
"systemctl is-enabled"*) echo masked ;;
"systemctl list-units"*) echo "NetworkManager.service loaded failed failed Network Manager" ;;
esac
`

type guardedHost struct {
	t    *testing.T
	root string
	Store
}

func newGuardedHost(t *testing.T) *guardedHost {
	t.Parallel()
	h := &guardedHost{t: t, root: t.TempDir()}
	h.Store = Store(filepath.Join(h.root, Dir))
	for _, file := range format.BootFiles() {
		if file.Path == format.Dir+"/guard" {
			h.write(file.Path, string(file.Contents))
		}
	}
	h.write(format.IDPath, "new\n")
	h.write(format.ApplyPath, `echo "apply $3" >>"$KILN_ROOT/calls"`)
	h.write("ostree/deploy/os/deploy/"+strings.Repeat("a", 64)+".1"+format.ApplyPath, "")
	h.write("boot/loader/entries/ostree-1.conf", "")
	h.write("status", booted+previous)
	h.write("help", "  set-default  Make deployment at INDEX the default")
	h.write("hook", "")
	for _, name := range []string{"ostree", "systemctl", "sleep", "sync"} {
		h.install(name)
	}
	h.check(h.Save(Record{}))
	h.check(h.Arm("new", 7500*time.Millisecond, []string{"rw", `note="a $b"`}))
	return h
}

func (h *guardedHost) check(err error) {
	h.t.Helper()
	if err != nil {
		h.t.Fatal(err)
	}
}

func (h *guardedHost) write(path, content string) {
	path = filepath.Join(h.root, path)
	h.check(errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(content), 0o644)))
}

// install writes through a child process: a file that this one had open could not be run by a parallel test.
func (h *guardedHost) install(name string) {
	h.write("program", program)
	h.check(exec.Command("install", "-D", filepath.Join(h.root, "program"), filepath.Join(h.root, "bin", name)).Run())
}

// boot runs the guard, and checks all that it did to the host, its waits aside.
func (h *guardedHost) boot(want ...string) (seconds int) {
	h.t.Helper()
	h.write("calls", "")
	// Only these of the machine's programs are within its reach.
	for _, name := range []string{"sh", "cat", "mv", "sed", "grep", "seq", "tee", "rm"} {
		path, err := exec.LookPath(name)
		h.check(err)
		_ = os.Symlink(path, filepath.Join(h.root, "bin", name)) // it exists after the first boot
	}
	command := exec.CommandContext(h.t.Context(), "sh", filepath.Join(h.root, format.Dir, "guard"))
	command.Env = []string{"KILN_ROOT=" + h.root, "OSTREE_SYSROOT=" + h.root, "PATH=" + filepath.Join(h.root, "bin")}
	output, _ := command.CombinedOutput()
	log, err := os.ReadFile(filepath.Join(h.root, "calls"))
	h.check(err)
	var calls []string
	for call := range strings.Lines(strings.ReplaceAll(string(log), h.root, "")) {
		looks := func(prefix string) bool { return strings.HasPrefix(call, prefix) }
		if pause, sleeps := strings.CutPrefix(strings.TrimSpace(call), "sleep "); sleeps {
			slept, err := strconv.Atoi(pause)
			h.check(err)
			seconds += slept
		} else if !slices.ContainsFunc([]string{"sync", "systemctl is-", "systemctl list-", "ostree admin status", "ostree admin --help"}, looks) {
			calls = append(calls, strings.TrimSpace(call))
		}
	}
	if !slices.Equal(calls, want) {
		h.t.Fatalf("the guard ran %q, not %q: %s", calls, want, output)
	}
	return seconds
}

func (h *guardedHost) want(stage GuardStage, inReason ...string) {
	h.t.Helper()
	guard, err := h.Guard()
	h.check(err)
	if guard.Stage != stage || slices.ContainsFunc(inReason, func(part string) bool { return !strings.Contains(guard.Reason, part) }) {
		h.t.Fatalf("the guard is %+v, not %s with %q", guard, stage, inReason)
	}
}

// cutPowerAt ends the guard when it runs a command.
func (h *guardedHost) cutPowerAt(pattern string) {
	h.write("hook", `case $call in `+pattern+`) kill -9 "$(cat "$KILN_ROOT/pid")" $PPID; exit 1 ;; esac`)
	script, err := os.ReadFile(filepath.Join(h.root, format.Dir, "guard"))
	h.check(err)
	h.write(format.Dir+"/guard", "echo $$ >\"$KILN_ROOT/pid\"\n"+string(script))
}

const setDefault, reboot = "ostree admin set-default 1", "systemctl reboot"

func TestGuardReturnsOnceAndSaysWhy(t *testing.T) {
	h := newGuardedHost(t)
	if seconds := h.boot(setDefault, reboot); seconds != 8 {
		t.Errorf("it waited %d s for 7.5 s", seconds)
	}
	h.want(GuardReturned, "within 8s", "kubelet.service was inactive (masked)", "NetworkManager.service had failed")
	h.boot() // as if the boot loader had chosen the new image again
}

func TestAFiredGuardOfEitherFormatReturnsAtOnce(t *testing.T) {
	for _, old := range []bool{true, false} {
		t.Run(fmt.Sprint("format 1: ", old), func(t *testing.T) {
			h := newGuardedHost(t)
			if old {
				h.write(format.Dir+"/guard", baseimage.Format1("one").File(format.Dir+"/guard"))
			}
			h.check(h.FireGuard("the node cannot pull"))
			if seconds := h.boot(setDefault, reboot); seconds != 0 {
				t.Errorf("it waited %d s", seconds)
			}
			h.want(GuardReturned, "the node cannot pull")
		})
	}
}

func TestGuardLeavesAConfirmedImageAlone(t *testing.T) {
	h := newGuardedHost(t)
	h.check(h.Disarm())
	h.boot()
	h.want("")
}

func TestGuardStopsWhenConfirmedWhileItWaits(t *testing.T) {
	h := newGuardedHost(t)
	h.write("hook", `case $call in sleep*) rm -f "$KILN_ROOT/var/lib/kiln/guard/armed" ;; esac`)
	if seconds := h.boot(); seconds != 5 {
		t.Errorf("it waited %d s", seconds)
	}
	h.want("")
}

func TestGuardLeavesAnotherImageAlone(t *testing.T) {
	h := newGuardedHost(t)
	h.write(format.IDPath, "old\n")
	h.boot()
	h.want(GuardArmed)
}

func TestGuardOnHostsWithoutSetDefault(t *testing.T) {
	t.Run("rpm-ostree", func(t *testing.T) {
		h := newGuardedHost(t)
		h.write("help", "")
		h.install("rpm-ostree")
		h.boot("rpm-ostree rollback", reboot)
	})
	t.Run("ostree", func(t *testing.T) {
		h := newGuardedHost(t)
		h.write("help", "")
		commit := strings.Repeat("a", 64)
		h.boot("ostree admin deploy --os=os --origin-file=/ostree/deploy/os/deploy/"+commit+`.1.origin --karg-none --karg-append=rw --karg-append=note="a $b" `+commit, reboot)
	})
}

func TestGuardDropsAStagedDeploymentFirst(t *testing.T) {
	h := newGuardedHost(t)
	h.write("status", staged+booted+previous)
	h.boot("ostree admin undeploy 0", setDefault, reboot)
}

func TestGuardGivesBackVarToASystemThatKilnDidNotBuild(t *testing.T) {
	h := newGuardedHost(t)
	h.check(os.RemoveAll(filepath.Join(h.root, "ostree")))
	h.boot(setDefault, "apply --release-var", reboot)
}

func TestGuardThatCannotReturnDoesNotReboot(t *testing.T) {
	t.Run("ostree fails", func(t *testing.T) {
		h := newGuardedHost(t)
		h.write("hook", `case $call in *set-default*) echo "error: read-only" >&2; exit 1 ;; esac`)
		h.boot(setDefault, setDefault, setDefault)
		h.want(GuardStuck, "error: read-only")
		h.boot()
	})
	t.Run("no previous deployment", func(t *testing.T) {
		h := newGuardedHost(t)
		h.write("status", booted)
		h.boot()
		h.want(GuardStuck, "no previous deployment")
	})
}

func TestGuardWaitsForALateBootPartition(t *testing.T) {
	h := newGuardedHost(t)
	h.check(os.Rename(filepath.Join(h.root, "boot"), filepath.Join(h.root, "unmounted")))
	h.write("hook", `case $call in
"systemctl start boot.mount") mv "$KILN_ROOT/unmounted" "$KILN_ROOT/boot" ;;
ostree*) [ -d "$KILN_ROOT/boot" ] || exit 1 ;;
esac`)
	h.check(h.FireGuard("the node cannot pull"))
	h.boot("systemctl start boot.mount", setDefault, reboot)
	h.want(GuardReturned)
}

func TestAPanicResetsAGuardedBoot(t *testing.T) {
	for before, want := range map[string]string{"0\n": "10\n", "60\n": "60\n"} {
		t.Run(strings.TrimSpace(before), func(t *testing.T) {
			h := newGuardedHost(t)
			h.write("proc/sys/kernel/panic", before)
			h.boot(setDefault, reboot)
			if got, err := os.ReadFile(filepath.Join(h.root, "proc/sys/kernel/panic")); string(got) != want {
				t.Errorf("kernel.panic is %q: %v", got, err)
			}
		})
	}
}

func TestGuardNeverSwapsTwice(t *testing.T) {
	h := newGuardedHost(t)
	h.write("status", previous+booted)
	h.boot(reboot)
}

func TestGuardEndsACrashLoop(t *testing.T) {
	h := newGuardedHost(t)
	h.cutPowerAt("sleep*")
	for range 3 {
		h.boot()
		h.want(GuardArmed)
	}
	h.boot(setDefault, reboot)
	h.want(GuardReturned, "3 times")
}

func TestGuardGoesOnAfterAPowerCut(t *testing.T) {
	h := newGuardedHost(t)
	h.cutPowerAt("*set-default*")
	h.boot(setDefault)
	h.want(GuardExpired)
	h.write("hook", "")
	h.boot(setDefault, reboot)
}

func TestGuardGivesUpOnWhatKeepsCuttingItShort(t *testing.T) {
	h := newGuardedHost(t)
	h.cutPowerAt("*set-default*")
	for range 3 {
		h.boot(setDefault)
	}
	h.boot()
	h.want(GuardStuck, "interrupted 3 times")
}

func TestTheGuardRebootsThroughTheBootLoader(t *testing.T) {
	h := newGuardedHost(t)
	h.write("hook", `[ "$call" != "systemctl reboot" ] || echo "skips $SYSTEMCTL_SKIP_AUTO_KEXEC$SYSTEMCTL_SKIP_AUTO_SOFT_REBOOT" >>"$KILN_ROOT/calls"`)
	h.boot(setDefault, reboot, "skips 11")
}
