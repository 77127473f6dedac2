# shellcheck shell=sh disable=SC2030,SC2031,SC2034,SC2154
# Part of apply: finds the few lines of the list that need a handler.
#
# A handler starts several programs, and a shell reads a byte at a time. So the whole list goes only through
# grep, sort and the like. Whatever fails here leaves more lines to the handlers, and never fewer.

# sorted keeps to memory, as /tmp is read-only early in a boot.
sorted() { sort -S 64M "$@"; }

# listed LINES prints those of the lines that the list has, in its order.
listed() { show "$1" | select_lines -xFf - "$list"; }

# unpaired FIELD prints the zone's lines, of the list and of standard input, that no other line equals from FIELD on.
unpaired() {
	lines=$({ sorted -k "$1" - "$list" && echo "~ $zone end"; } | uniq -u -f $(($1 - 1)) | grep "^[^ ]* $zone ")
	case $lines in *"~ $zone end") show "${lines%~*}" ;; *) return 1 ;; esac
}

# compare_records prints the records that the list lacks, and the lines of the list that are not recorded.
compare_records() { grep -rh '' "$state/placed" | unpaired 1; }

# dropped prints the records whose paths the list no longer has, the deepest first.
dropped() {
	[ -n "$unequal" ] || return 0
	lines=$(listed "$unequal") && lines=$(show "$unequal" "$lines" | sorted) && lines=$(show "$lines" | uniq -u -w 32) &&
		show "$lines" | sorted -r -k 8
}

# values_of PATH... prints "VALUE  PATH" for those that have $kind, $mode and $owner.
values_of() {
	set -- "$@" -maxdepth 0 -uid "${owner%:*}" -gid "${owner#*:}"
	case $kind in
	file) find "$@" -type f -perm "$mode" -exec sha256sum {} + ;;
	directory) find "$@" -type d -perm "$mode" -printf '-  %p\n' ;;
	symlink) find "$@" -type l ! -lname '*[![:graph:]]*' -printf '%l  %p\n' ;;
	esac
}

# look_at ROOT COMMAND... takes the lines that the command prints. For each path below ROOT that has its line's kind, mode
# and owner, it prints a line that ends in "VALUE PATH". Paths that share all three go together, and a lone one costs
# its handler less. Names that need decoding are also left to the handler.
look_at() (
	cd "$1/" && shift || exit
	"$@" | cut -d ' ' -f 2-6 | sorted | uniq -d | while read -r line_zone kind mode user group; do
		case $line_zone:$kind in "$zone":file | "$zone":directory | "$zone":symlink) ;; *) continue ;; esac
		# shellcheck disable=SC2046 # the paths are words
		(find_owner && values_of $("$@" | grep -F " $zone $kind $mode $user $group " | grep -v '[\]' | cut -d ' ' -f 8 | cut -c 2-))
	done | sed 's|  | /|; s|^|~ ~ ~ ~ ~ ~ |'
) 2>/dev/null

# true_below ROOT LINES prints those of the lines that are true there.
true_below() { { show "$2" && look_at "$1" show "$2"; } | sorted -k 7 | uniq -d -f 6; }

# other_deployments prints the /etc of each deployment but the booted one.
other_deployments() (
	cd "$root/" && booted_etc=$(stat -c %d:%i etc) || exit
	set +f
	for etc in sysroot/ostree/deploy/*/deploy/*/etc; do
		if [ -d "$etc" ] && [ "$(stat -c %d:%i "$etc")" != "$booted_etc" ]; then show "$etc"; fi
	done
)

# needs_only_a_record tells whether take_path would keep nothing for $id at $path, which holds what its line says,
# and came with the image or from Ignition.
needs_only_a_record() {
	if exists "$state/node/placed/$id" || exists "$state/original/$id.displaced"; then return 1; fi
	# What was kept when the path was first taken stays, as long as its kind does.
	if exists "$state/placed/$id"; then
		IFS=' ' read -r _ _ was _ <"$state/placed/$id" && [ "${line#"$id $zone $was "}" != "$line" ]
		return
	fi
	if exists "$state/original/$id" || exists "$state/original/$id.parent"; then return 1; fi
	for etc in $others; do
		if exists "$root/$etc${path#/etc}" && [ ! -e "$root/$etc/.kiln/placed/$id" ]; then return 1; fi
	done
	if [ "${path%/*}" != "$directory" ]; then
		directory=${path%/*}
		parent=$(enter "$directory" 2>/dev/null && own_parent) || parent=unknown
	fi
	[ -z "$parent" ]
}

# record_arrivals records, with one sync for all, the new and changed files and links that are in place already.
# It fails if there are none.
record_arrivals() (
	[ -n "$unequal" ] && arrivals=$(listed "$unequal" | grep -E '^[^ ]* [a-z]* (file|symlink) ') || exit
	# A single one is left to its handler.
	case $arrivals in *"$newline"*) ;; *) exit 1 ;; esac
	if [ -z "$installing" ]; then
		[ "$zone" = etc ] && arrivals=$(true_below "$root/usr" "$arrivals") || exit
	fi
	arrivals=$(true_below "$root" "$arrivals" | sorted -k 8) && [ -n "$arrivals" ] || exit
	others=$(other_deployments) && rm -rf "$state/arrivals" && mkdir "$state/arrivals" || exit
	IFS=$newline directory='' kind='file'
	for line in $arrivals; do
		id=${line%% *} path=${line##* }
		if needs_only_a_record; then show "$line" >"$state/arrivals/$id" || exit; fi
	done
	sync -f "$state" && find "$state/arrivals" -type f -exec mv -t "$state/placed" {} + && rmdir "$state/arrivals" && sync "$state/placed"
)

# tidy_directories removes what a run that was cut short left beside the zone's paths.
tidy_directories() {
	for directory in $(grep "^[^ ]* $zone " "$list" | cut -d ' ' -f 8 | xargs -r -d '\n' dirname | uniq); do
		if exists "$root$directory/.kiln-new"; then (enter "$directory"); fi
	done
}

# behind_links LINES prints the list's lines below each directory among these whose place a link has taken.
# They were looked at through that link, which the directory's handler may replace.
behind_links() {
	for directory in $(show "$1" | grep '^[^ ]* [a-z]* directory ' | cut -d ' ' -f 8); do
		if [ -L "$root$directory" ]; then grep -F " $directory/" "$list"; fi
	done
}

# unsettled prints the zone's lines, but for those that are recorded and true.
unsettled() {
	[ "$me" = 0 ] && [ -n "$compared" ] || return
	if record_arrivals; then unequal=$(compare_records) || return; fi
	untrue=$(look_at "$root" cat "$list" | unpaired 7) || return
	tidy_directories
	# Two passwords may end alike.
	listed "$(show "$unequal" "$untrue" "$(behind_links "$untrue")" && grep "^[^ ]* $zone password " "$list")"
}
