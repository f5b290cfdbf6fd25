# shellcheck shell=sh
# Starts JupyterLab on a node, unless it runs there already, and prints its own record of where it listens.
# It is left running, so that its kernels outlast a broken connection.

runtime=$SORTIE_SCRATCH/jupyter
mkdir -p "$runtime"
is_running() { kill -0 "$(cat "$runtime/pid" 2>/dev/null)" 2>/dev/null; }
recorded() { grep -qs "$1" "$runtime"/jpserver-*.json; }

if ! is_running; then
	command -v jupyter-lab >/dev/null || exit 127
	rm -f "$runtime"/jpserver-*
	JUPYTER_RUNTIME_DIR=$runtime jupyter-lab --no-browser --allow-root --ip=127.0.0.1 --ServerApp.root_dir="$PWD" \
		</dev/null >"$runtime/log" 2>&1 &
	echo $! >"$runtime/pid"
fi

until recorded '^}'; do
	if ! is_running; then
		cat "$runtime/log" >&2
		exit 1
	fi
	sleep 0.2
done

# Other users of the node can reach its loopback.
if recorded '"token": ""' && recorded '"password": false'; then
	kill "$(cat "$runtime/pid")"
	echo "its settings ask for neither a token nor a password, which would let in every user of the node" >&2
	exit 1
fi
cat "$runtime"/jpserver-*.json
