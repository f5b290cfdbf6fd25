# shellcheck shell=sh disable=SC2154
# Writes $file from the signed URL in the file $address. The URL stays off command lines, where others could read it.
[ ! -s "$authority" ] || export CURL_CA_BUNDLE="$authority" SSL_CERT_FILE="$authority"
read -r url <"$address"

# BusyBox's wget takes a URL only as an argument, and checks no certificate, so it is the last choice.
get() {
	if command -v curl >/dev/null; then
		printf 'url = "%s"\n' "$url" | curl -fsS --connect-timeout 20 --speed-limit 1 --speed-time 60 --config -
	elif command -v python3 >/dev/null; then
		python3 -c 'import sys, urllib.request as r
sys.stdout.buffer.write(r.urlopen(input(), timeout=60).read())' <"$address"
	else
		# A BusyBox that was built without -T crashes on it.
		limit=$(wget --help 2>&1 | sed -n 's/^[[:space:]]*-T[ ,].*/-T60/p')
		wget -q ${limit:+"$limit"} -O - "$url"
	fi
}

for pause in 1 2 4 8 15 30 end; do
	get >"$file" && break
	if [ $pause = end ]; then
		echo "sortie: the pod cannot fetch the runner from the bucket. It must reach the server, as the target's" \
			"pod_endpoint says; the target's image needs curl, python3 or wget; and the address lasts for seven days" >&2
		exit 1
	fi
	sleep $pause
done
