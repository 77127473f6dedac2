#!/bin/sh
# Returns a node to its previous deployment if it does not rejoin its cluster on a new image.
#
# Before the reboot, kilnd writes the file "armed". Its first line holds a format version,
# the new image's ID and a time in seconds; the others hold the kernel arguments to return to.
# kilnd removes the file once the node has rejoined. This script takes it by renaming it, so
# only one of the two has its way:
#
#   armed -> expired -> returned (the previous deployment boots next) or stuck
#
# Nothing acts on the last two, so the node goes back at most once.
set -u

root=${KILN_ROOT:-}
dir=$root/var/lib/kiln/guard
sysroot=${OSTREE_SYSROOT:-}
max_boots=3
max_tries=3
own_id=$(cat "$root/usr/lib/kiln/id")

# names_this_image FILE also sets $timeout.
names_this_image() {
	{ read -r version id timeout <"$1"; } 2>/dev/null &&
		[ "$version" = 1 ] && [ "$id" = "$own_id" ]
}

# count NAME adds one to a counter that outlasts a power cut, and prints it.
# On a full disk it prints what it could not write.
count() {
	before=$(cat "$dir/$1" 2>/dev/null)
	printf x >>"$dir/$1" && sync "$dir/$1" "$dir"
	echo $((${#before} + 1))
}

# expires waits for kilnd. It succeeds, with $reason set, if that takes too long.
expires() {
	names_this_image "$dir/armed" || return 1
	# A panic must end in a boot that is counted. The kubelet sets the same, but only once it runs.
	panic=$root/proc/sys/kernel/panic
	[ "$(cat "$panic" 2>/dev/null)" != 0 ] || echo 10 >"$panic"
	if [ "$(count boots)" -gt "$max_boots" ]; then
		reason="the node booted the image $max_boots times and never rejoined"
		return 0
	fi
	# Seconds are counted, because the clock may be set at any time during a boot.
	left=$timeout
	while [ "$left" -gt 0 ]; do
		pause=$((left < 5 ? left : 5)) # each starts a program, while the node is still booting
		sleep "$pause"
		left=$((left - pause))
		names_this_image "$dir/armed" || return 1
	done
	reason="the node did not rejoin within ${timeout}s of booting the image"
}

describe_units() {
	kubelet=$(systemctl is-active kubelet.service)
	enablement=$(systemctl is-enabled kubelet.service)
	echo "kubelet.service was ${kubelet:-unknown} (${enablement:-unknown})"
	systemctl list-units --failed --plain --no-legend | while read -r unit _; do
		echo "$unit had failed"
	done
}

# deployments prints "STATE OS CHECKSUM.SERIAL" for each deployment, in boot order.
deployments() {
	ostree admin status | sed -n -E \
		-e 's/^\* ([^ ]+ [0-9a-f]{64}\.[0-9]+).*/booted \1/p' \
		-e 's/^  ([^ ]+ [0-9a-f]{64}\.[0-9]+).*\((staged|finalization locked)\).*/staged \1/p' \
		-e 's/^  ([^ ]+ [0-9a-f]{64}\.[0-9]+).*/other \1/p'
}

# redeploy OS CHECKSUM.SERIAL is for ostree before 2023.6, which cannot reorder deployments.
redeploy() {
	os=$1 deployment=$2
	set --
	{
		read -r _
		while IFS= read -r argument; do set -- "$@" "--karg-append=$argument"; done
	} <"$dir/expired"
	ostree admin deploy "--os=$os" "--origin-file=$sysroot/ostree/deploy/$os/deploy/$deployment.origin" \
		--karg-none "$@" "${deployment%.*}"
}

# ostree's own command needs no D-Bus, so it works in emergency mode too. Hosts with
# rpm-ostree or bootc have it, and both read the boot order from it.
return_to_previous() {
	case $(deployments) in staged*) ostree admin undeploy 0 || return ;; esac
	list=$(deployments)
	# Another deployment is first already, as after a try that did its work and then failed.
	case $list in other*booted\ *) return 0 ;; esac
	previous=$(echo "$list" | sed -n '2s/^other //p')
	if [ -z "$previous" ]; then
		echo "there is no previous deployment" >&2
		return 1
	fi
	if ostree admin --help | grep -q set-default; then
		ostree admin set-default 1
	elif command -v rpm-ostree >/dev/null; then
		rpm-ostree rollback
	else
		redeploy "${previous% *}" "${previous#* }"
	fi || return
	# A system that Kiln did not build would leave this image's files and keys in /var.
	if [ ! -e "$sysroot/ostree/deploy/${previous% *}/deploy/${previous#* }/usr/lib/kiln/apply" ]; then
		sh "$root/usr/lib/kiln/apply" --root "$root/" --release-var || true
	fi
}

if expires; then
	mv "$dir/armed" "$dir/expired" || exit 0
	# kilnd may have armed the guard for another image at this very moment.
	names_this_image "$dir/expired" || exec mv "$dir/expired" "$dir/armed"
	{ echo "$reason" && describe_units; } >"$dir/reason"
	echo "$reason; returning to the previous deployment"
fi

# This is also where a boot goes on after a power cut in the steps below.
names_this_image "$dir/expired" || exit 0
# ostree needs /boot, which may be mounted late, or in emergency mode not at all. Waiting for it costs no try.
[ -d "$sysroot/boot/loader" ] || systemctl start boot.mount
error="it was interrupted $max_tries times"
for _ in $(seq "$max_tries"); do
	[ "$(count tries)" -le "$max_tries" ] || break
	if error=$(return_to_previous 2>&1); then
		mv "$dir/expired" "$dir/returned"
		sync
		# Only a reboot through the boot loader follows the new boot order.
		export SYSTEMCTL_SKIP_AUTO_KEXEC=1 SYSTEMCTL_SKIP_AUTO_SOFT_REBOOT=1
		systemctl reboot || systemctl reboot --force
		exit
	fi
	sleep 1
done
echo "returning to the previous deployment failed: $error" | tee -a "$dir/reason"
mv "$dir/expired" "$dir/stuck"
exit 1
