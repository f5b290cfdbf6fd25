# shellcheck shell=sh disable=SC2154
# What a machine does from its start to its end. The sortie_* variables are set above.

is() { case " $sortie_traits " in *" $1 "*) ;; *) false ;; esac; }
has() { PATH=/opt/conda/bin:$PATH command -v "$1" >/dev/null; }
call() { curl -fsS --max-time 20 -H "$(authorization)" "$@" >/dev/null; }
# note tells the job's log what could not be done.
note() { export SORTIE_BOOT_NOTE="${SORTIE_BOOT_NOTE:+$SORTIE_BOOT_NOTE; }$*"; }

# Google may accept the call and then refuse, so only the machine's end stops this.
# A VM that cannot delete itself turns itself off, and then only its disk is billed. A TPU would be billed all the same.
end() {
	refusals=0
	while :; do
		call -X DELETE "$sortie_self" || refusals=$((refusals + 1))
		[ $refusals -lt 6 ] || is tpu || poweroff
		sleep 20
	done
}

# The system's own updates would hold apt's lock, and can replace NVIDIA's libraries under a running job.
stop_updates() { systemctl stop apt-daily.timer apt-daily-upgrade.timer; }

# At a shutdown systemd stops units in the reverse of this order, so a container lasts until the runner has saved.
order_shutdown() {
	folder=/run/systemd/system/google-shutdown-scripts.service.d
	mkdir -p $folder
	printf '[Unit]\nAfter=docker.service containerd.service\n' >$folder/sortie.conf
	systemctl daemon-reload
}

apt_get() { DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300 "$@"; }
install_once() { timeout 120 apt-get -qq update && apt_get install "$@"; }
# An update that began before stop_updates may still hold apt's lock.
install() {
	install_once "$@" || { sleep 5; install_once "$@"; } || { sleep 15; install_once "$@"; } ||
		note "apt could not install $*; with internal_ips, the subnet needs Cloud NAT"
}

install_packages() {
	set --
	python3 -c 'import pip, ensurepip' 2>/dev/null || set -- python3-pip python3-venv
	! is image || has docker || set -- "$@" docker.io
	! is display || has Xvfb || set -- "$@" xvfb
	! is r || has Rscript || set -- "$@" r-base r-base-dev
	[ $# = 0 ] || install "$@"
}

install_micromamba() {
	curl -fsSL --connect-timeout 10 --max-time 120 --retry 2 -o /run/micromamba \
		https://github.com/mamba-org/micromamba-releases/releases/latest/download/micromamba-linux-64 || return
	chmod 755 /run/micromamba
	mv /run/micromamba /usr/local/bin/
}

install_python_tools() {
	command -v python >/dev/null || ln -sf "$(command -v python3)" /usr/local/bin/python
	# The machine lasts for one run, so `pip install` may change its Python.
	rm -f /usr/lib/python3*/EXTERNALLY-MANAGED
	if is python && ! has "python$sortie_python" && ! has uv; then
		python3 -m pip install --quiet uv || note "pip could not install uv, which gets Python $sortie_python"
	fi
	if is conda && ! has micromamba && ! has mamba && ! has conda; then
		install_micromamba || note "could not download micromamba"
	fi
}

# The default image has NVIDIA's open kernel module, which cannot drive a V100.
install_closed_driver() {
	apt_get purge 'linux-modules-nvidia-*-open-*'
	install "linux-modules-nvidia-580-server-$(uname -r)"
	modprobe nvidia
}

prepare_for_job() {
	stop_updates
	install_packages
	install_python_tools
	! is image || order_shutdown
	! is volta || nvidia-smi || install_closed_driver
	# The image may still be installing its driver. If no GPU comes, the runner fails the job.
	! is gpus || persist nvidia-smi || persist nvidia-smi
}

add_user() {
	id sortie >/dev/null 2>&1 || useradd --create-home --shell /bin/bash sortie || return
	! getent group docker >/dev/null || usermod -aG docker sortie
	mkdir -p /etc/sudoers.d
	echo 'sortie ALL=(ALL) NOPASSWD: ALL' >/etc/sudoers.d/sortie
	chmod 440 /etc/sudoers.d/sortie
}

preempted() { get "http://${GCE_METADATA_HOST:-metadata.google.internal}/computeMetadata/v1/instance/preempted" 'Metadata-Flavor: Google'; }

# A Spot VM learns of its preemption two minutes before its shutdown script runs.
pass_notice_on() {
	until [ "$(preempted)" = TRUE ]; do sleep 1; done
	kill -TERM "$1"
}

start_runner() {
	cd /home/sortie || return
	# shellcheck disable=SC3045
	{ ulimit -l unlimited; ulimit -n "$(ulimit -Hn)"; } 2>/dev/null # a TPU maps much memory
	# pip puts an ordinary user's programs in ~/.local/bin.
	HOME=$PWD USER=sortie LOGNAME=sortie SHELL=/bin/bash LANG=C.UTF-8 PATH=$PWD/.local/bin:/opt/conda/bin:$PATH \
		setpriv --reuid sortie --regid sortie --init-groups /usr/local/bin/sortie-runner "$@" &
	runner=$!
	echo $runner >/run/sortie.pid
	if is spot; then pass_notice_on $runner & fi
	wait $runner
}

# Nobody would replace a keeper that has failed.
keep_again() {
	for pause in 2 4 8 16; do
		sleep $pause
		start_runner "$@" && return
	done
}

# The runner is fetched first, so that a machine that cannot reach the bucket gives up within minutes.
work() {
	persist download "$sortie_runner" /usr/local/bin/sortie-runner || return
	chmod 755 /usr/local/bin/sortie-runner
	! is job || prepare_for_job
	add_user || return
	start_runner "$@" || { ! is job && keep_again "$@"; }
}

give_up() {
	tail -c 16384 /var/log/sortie.log | call --data-binary @- "$sortie_log"
	end
}

# A step that hangs must not be billed for the machine's whole lifetime.
limit_boot() {
	sleep 720
	[ ! -e /run/sortie.pid ] || return
	echo "sortie: the machine is not ready after 12 minutes"
	give_up
}

main() {
	work "$@" || give_up
	end
}

exec >>/var/log/sortie.log 2>&1 </dev/null
# The timer comes first: whatever else fails, the machine is deleted.
{ sleep "$sortie_lifetime"; end; } &
limit_boot &
main "$@" &
