# shellcheck shell=sh disable=SC2154
# The script that the remote sh reads from ssh. The client sets $runner, $root_bin, $kind,
# $root, $cache and $sortie_debug before it, and wraps it all in braces: the shell must have
# read all of it before the runner's bytes follow on the same stream.

say() { printf '\n%s\n' "sortie-bootstrap $*"; }

serve_from() {
	if "$1/$runner" runner probe >/dev/null 2>&1 </dev/null; then
		say ready
		[ "$sortie_debug" = false ] || export SORTIE_DEBUG=1
		exec "$1/$runner" runner serve --over-ssh --kind "$kind" --root "$root" --cache "$cache"
	fi
}

install_in() {
	temp=$1/.sortie-tmp-$$
	(umask 077 && mkdir -p "$1" && : >"$temp") || return
	say send "$arch" "$unpack"
	read -r sent size || exit
	# Whatever becomes of the file, all of its bytes must leave the stream.
	head -c "$sent" | { "$unpack" >"$temp" || cat >/dev/null; }
	# shellcheck disable=SC2046
	[ $(wc -c <"$temp") -eq "$size" ] && chmod 700 "$temp" && mv -f "$temp" "$1/$runner" && serve_from "$1"
	rm -f "$temp" "$1/$runner"
}

case $(uname -s)/$(uname -m) in
Linux/x86_64) arch=amd64 ;;
Linux/aarch64 | Linux/arm64) arch=arm64 ;;
*)
	say unsupported "$(uname -s)/$(uname -m)"
	exit
	;;
esac
runner=$runner-$arch
unpack="cat"
! command -v gunzip >/dev/null || unpack=gunzip

# The later folders let a check report a root that is unwritable or full.
cache_bin=$HOME/.cache/sortie/bin
[ -z "$root_bin" ] || serve_from "$root_bin"
serve_from "$cache_bin"
[ -z "$root_bin" ] || install_in "$root_bin"
install_in "$cache_bin"
private=${TMPDIR:-/tmp}/sortie-$(id -u)
# shellcheck disable=SC3067
if (umask 077 && mkdir -p "$private") && [ -O "$private" ] && [ ! -L "$private" ]; then
	serve_from "$private"
	install_in "$private"
fi
say nowhere
exit
