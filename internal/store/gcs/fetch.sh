# shellcheck shell=sh disable=SC2006
# Backquotes, since Vertex AI itself expands a dollar that parentheses follow.
# get URL HEADER prints what is there, with whichever tool the machine has. It gives up after 20 s of silence.
get() {
	if command -v curl >/dev/null; then
		curl -fsS --connect-timeout 10 --speed-limit 1 --speed-time 20 --max-time 600 -H "$2" "$1"
	elif command -v wget >/dev/null; then
		# A BusyBox that was built without -T crashes on it.
		limit=`wget --help 2>&1 | sed -n 's/^[[:space:]]*-T[ ,].*/-T20/p'`
		wget -q ${limit:+"$limit"} -O - --header "$2" "$1"
	else
		"`command -v python3 || echo python`" -c 'import sys, urllib.request as r
sys.stdout.buffer.write(r.urlopen(r.Request(sys.argv[1], headers=dict([sys.argv[2].split(": ")])), timeout=20).read())' "$1" "$2"
	fi
}
# authorization prints the header that names the machine's account.
authorization() {
	get "http://${GCE_METADATA_HOST:-metadata.google.internal}/computeMetadata/v1/instance/service-accounts/default/token" 'Metadata-Flavor: Google' |
		sed -n 's/.*"access_token" *: *"\([^"]*\)".*/Authorization: Bearer \1/p'
}
# persist COMMAND... tries for about two minutes.
persist() {
	for pause in 1 1 2 4 8 15 30 60; do
		"$@" && return
		sleep $pause
	done
	"$@"
}
# download URL FILE
download() { get "$1" "`authorization`" >"$2"; }
