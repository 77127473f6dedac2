#!/bin/sh
# The host's part of a trial: GRUB starts a new image at most twice, and then the previous one.
#
#   prepare GRUB-DIR HOOK-FILE   kilnd, before the reboot
#   arm                          kiln-trial.service, at shutdown, after ostree has written the boot menu
#   settle                       kiln-trial.service, at boot
#   cancel                       kilnd
#   remove                       kilnd, once Kiln no longer manages the node
#
# The state is in an environment block of its own, beside grubenv. GRUB's script is in /boot/loader, which ostree
# replaces with the menu. So a script never outlives the entries that it names.
# shellcheck disable=SC2016 # these variables are GRUB's
set -eu

root=${KILN_ROOT:-}
boot=$root/boot
verb=$1
if [ "$verb" = prepare ]; then
	env=$root$2/kiln-trial.env
else
	env=$boot/grub2/kiln-trial.env
	[ -e "$env" ] || env=$boot/grub/kiln-trial.env
fi

# Every boot and shutdown waits for this, so it starts no program.
state='' prepared_in='' from='' to=''
if [ -e "$env" ]; then
	while IFS='=' read -r key value; do
		case $key in
		kiln_trial) state=$value ;;
		kiln_boot) prepared_in=$value ;;
		kiln_from) from=$value ;;
		kiln_to) to=$value ;;
		esac
	done <"$env"
fi
read -r boot_id <"$root/proc/sys/kernel/random/boot_id"

# save STATE overwrites the block in place. GRUB replays no journal, and after a power cut might not find a new file.
save() {
	text="# GRUB Environment Block
kiln_trial=$1
kiln_boot=$prepared_in
kiln_from=$from
kiln_to=$to
"
	printf '%s%s' "$text" "$(printf "%$((1024 - ${#text}))s" '' | tr ' ' '#')" 1<>"$env"
	sync "$env" "${env%/*}"
}

finish() {
	save "$1"
	rm -f "$boot/loader/kiln-trial.cfg" "$boot/loader/kiln-trial-entry.cfg"
}

# booted prints the booted deployment as OS/CHECKSUM.SERIAL.
booted() {
	ostree admin status | sed -n -E 's|^\* ([^ ]+) ([0-9a-f]{64}\.[0-9]+).*|\1/\2|p' | grep .
}

# read_entry FILE sets $title, $linux, $options, $initrd and $devicetree, and $deployment as OS/CHECKSUM.SERIAL.
# It needs no program, as one may fail late in a shutdown, and the node is out of service meanwhile.
read_entry() {
	title='' linux='' options='' initrd='' devicetree='' deployment=''
	while IFS= read -r line || [ -n "$line" ]; do
		case $line in
		'title '*) title=${line#* } ;;
		'linux '*) linux=${line#* } ;;
		'options '*) options=${line#* } ;;
		'initrd '*) initrd="$initrd ${line#* }" ;;
		'devicetree '*) devicetree=${line#* } ;;
		esac
	done <"$1"
	link=" $options" && link=${link##* ostree=}
	if [ "$link" != " $options" ] && directory=$(cd -P "$root/sysroot${link%% *}" && pwd); then
		os=${directory%/deploy/*} && deployment=${os##*/}/${directory##*/}
	fi
}

# first_entry prints the file of the entry that boots by default. ostree ends each title with its place.
first_entry() { grep -l '^title .*(ostree.*:0)$' "$boot"/loader/entries/*.conf; }

# quote TEXT makes one word of it for GRUB.
quote() { printf "'%s'" "$(printf %s "$1" | sed "s/'/'\\\\''/g")"; }

# add_hook FILE appends to the owner's file, in one step. The lines do nothing without a trial.
add_hook() {
	file=$(readlink -f "$1")
	! grep -qs '^if .*/loader/kiln-trial\.cfg' "$file" || return 0
	rm -f "$file.kiln"
	[ ! -e "$file" ] || cp -p "$file" "$file.kiln"
	cat >>"$file.kiln" <<'HOOK'

# Added by Kiln, which tries the first boot of an image.
if [ -f "$prefix/../loader/kiln-trial.cfg" ]; then source "$prefix/../loader/kiln-trial.cfg"; fi
HOOK
	sync "$file.kiln"
	mv "$file.kiln" "$file"
}

# remove_hook FILE takes out what add_hook added, and deletes a file that held nothing else.
remove_hook() {
	grep -qs '^# Added by Kiln' "$1" || return 0
	file=$(readlink -f "$1") hook='\n# Added by Kiln[^\n]*\nif [^\n]*/loader/kiln-trial\.cfg[^\n]*\n'
	cp -p "$file" "$file.kiln"
	sed -z -e "s|$hook\$||" -e "s|$hook|\\n|" "$file" >"$file.kiln"
	sync "$file.kiln"
	mv "$file.kiln" "$file"
	[ -s "$file" ] || rm "$file"
}

# load_commands prints what GRUB does for the entry that was read, and adds the arguments that reset a machine whose kernel
# or initramfs gives up. One that the entry has stays as it is. As in the entry, GRUB expands variables in the values.
load_commands() {
	reset=
	for argument in panic=10 rd.shell=0 rd.emergency=reboot rd.timeout=300; do
		case " $options " in
		*" ${argument%=*}="* | *" ${argument%=*} "*) ;;
		*) reset="$reset$argument " ;;
		esac
	done
	printf '%s\n' load_video 'set gfxpayload=keep' 'insmod gzio' "if linux (\$root)$linux ${reset}kiln.trial $options" 'then'
	ends='fi'
	for command in ${initrd:+"initrd$initrd"} ${devicetree:+"devicetree $devicetree"}; do
		printf '%s\n' "if $command" 'then'
		ends="$ends; fi"
	done
	# Fedora's GRUB gives an entry without a device tree the one that grubenv names, and boots whether or not that loads.
	if [ -z "$devicetree" ]; then
		printf 'if [ -n "$devicetree" ]; then devicetree "%s/$devicetree"; fi\n' "${linux%/*}"
	fi
	printf '%s\n' boot "$ends"
}

arm() {
	previous=
	for entry in "$boot"/loader/entries/*.conf; do
		read_entry "$entry"
		[ "$deployment" != "$from" ] || previous=$title
	done
	entry=$(first_entry)
	read_entry "$entry"
	to=$deployment
	# Finalization has failed, or the deployment was locked.
	[ "$to" != "$from" ] || return 0
	if [ -z "$previous" ]; then
		echo "the boot menu has no entry for $from" >&2
		return 1
	fi
	load_commands >"$boot/loader/kiln-trial-entry.cfg"
	{
		printf 'set kiln_kernel=%s\n' "$(quote "$linux")"
		# To GRUB a single > leads into a submenu.
		printf 'set kiln_previous=%s\n' "$(quote "$(printf %s "$previous" | sed 's/>/>>/g')")"
		cat "$root/var/lib/kiln/trial/grub.cfg"
	} >"$boot/loader/kiln-trial.cfg"
	sync -f "$boot/loader/kiln-trial.cfg"
	save armed
}

settle() {
	now=$(booted)
	if [ "$now" != "$from" ]; then
		case $state in
		prepared | armed) finish skipped ;;
		*) finish off ;;
		esac
	elif [ -e "$boot/loader/kiln-trial.cfg" ] && entry=$(first_entry) && read_entry "$entry" && [ "$deployment" = "$to" ]; then
		# In other states a person or greenboot chose this deployment, and the trial goes on at the next boot.
		case $state in
		# Unlike a change of order, this replaces /boot/loader, and so ends the trial in the same step. The state stays for kilnd.
		failed | unloadable) ostree admin undeploy 0 ;;
		esac
	else
		case $state in
		failed | unloadable) finish "$state" ;;
		*) finish off ;;
		esac
	fi
}

case $verb:$state in
prepare:* | remove:*) ;;
*: | *:off | *:skipped) exit 0 ;;
arm:prepared) [ "$prepared_in" = "$boot_id" ] || exit 0 ;;
arm:*) exit 0 ;;
settle:*) [ "$prepared_in" != "$boot_id" ] || exit 0 ;;
esac

# As for ostree, a read-only /boot becomes writable in a mount namespace of the script's own.
if [ ! -w "$boot" ] && [ -z "${KILN_REMOUNTED:-}" ]; then
	exec unshare --mount sh -c 'mount -o remount,rw "$1" && shift && KILN_REMOUNTED=1 exec sh "$@"' sh "$boot" "$0" "$@"
fi
umask 077

case $verb in
prepare)
	from=$(booted)
	to='' prepared_in=$boot_id
	# The block is there before the hook, so that "remove" finds both.
	[ -e "$env" ] || save off
	add_hook "$root$2/$3"
	finish prepared
	;;
arm) arm ;;
settle) settle ;;
cancel) finish off ;;
remove)
	[ -e "$env" ] || exit 0
	finish off
	remove_hook "${env%/*}/custom.cfg"
	remove_hook "${env%/*}/user.cfg"
	rm "$env"
	;;
esac
