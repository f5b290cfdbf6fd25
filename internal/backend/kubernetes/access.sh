# shellcheck shell=sh
# The access pod's command. It ends once no session has been open for three minutes.
trap 'exit 0' TERM
idle=0
while [ "$idle" -lt 180 ]; do
	sleep 5 &
	wait $! || exit
	idle=$((idle + 5))
	for session in /tmp/sessions.*; do
		[ -e "$session" ] || continue
		idle=0
		kill -0 "${session##*.}" 2>/dev/null || rm -f "$session"
	done
done
