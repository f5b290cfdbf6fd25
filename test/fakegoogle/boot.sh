# shellcheck shell=sh disable=SC2154
# The first process of a machine: gives it a disk of its own, and becomes its command.
set -e
mount --make-rprivate /
mkdir "$disk/memory"
mount -t tmpfs memory "$disk/memory"
cd "$disk/memory"
mkdir upper work root
mount -t overlay -o lowerdir=/,upperdir=upper,workdir=work disk root
cd root
mkdir -p gcs old && mkdir -m 1777 "$disk/tmp"
mount --bind "$disk/tmp" tmp
mount --bind "$disk/tmp" var/tmp
[ ! -d "$disk/gcs" ] || mount --bind -o ro "$disk/gcs" gcs
mkdir -p ".$shared" && mount --bind "$shared" ".$shared"
mount --rbind /dev dev
mknod -m 666 "$disk/memory/fuse" c 10 229
[ ! -e dev/fuse ] || mount --bind "$disk/memory/fuse" dev/fuse
mount --rbind /sys sys
mount -t proc proc proc
for folder in dev/shm run home root; do mount -t tmpfs -o mode=755 memory $folder; done
chmod 1777 dev/shm
pivot_root . old
umount -l /old
cd /
hostname "$name"
printf '127.0.0.1 localhost metadata.google.internal\n%s %s\n' "$address" "$name" >/etc/hosts
echo 'nameserver 127.0.0.1' >/etc/resolv.conf
# With this file Ray does not ask each cloud whether it is in it.
echo '{}' | tee /root/ray_bootstrap_config.yaml >/etc/skel/ray_bootstrap_config.yaml

# program PATH writes a script from its input, in place of whatever was there.
program() {
	mkdir -p "${1%/*}"
	rm -f "$1"
	{ echo '#!/bin/sh'; cat; } >"$1"
	chmod 755 "$1"
}
echo 'exit 100' | program /usr/bin/apt-get
if [ "$gpus" != 0 ] && [ "$image" != driver-none ]; then
	printf 'seq 0 %d | sed "s/.*/&, GPU-&, Tesla T4/"\n' $((gpus - 1)) | program "$driver/nvidia-smi"
fi

# A VM's image is bare. What apt-get can install lies in a folder for each package.
withhold() {
	package=/var/lib/packages/$1
	mkdir -p "$package"
	shift
	for tool; do
		for file in "/usr/bin/$tool" "/usr/local/bin/$tool"; do
			[ ! -e "$file" ] || cp -P --parents "$file" "$package"
			rm -f "$file"
		done
	done
}
if [ -n "$image" ]; then
	rm -f /usr/local/bin/uv /usr/local/bin/micromamba /usr/local/bin/mamba /usr/local/bin/conda /usr/local/bin/docker /usr/bin/docker
	withhold r-base R Rscript
	withhold xvfb Xvfb
	for package in r-base-dev docker.io python3-pip python3-venv; do withhold $package; done
	[ "$image" != driver-open ] || withhold "linux-modules-nvidia-580-server-$(uname -r)" nvidia-smi
	program /usr/bin/apt-get <<-'EOF'
		case " $* " in *" install "*) ;; *) exit 0 ;; esac
		until [ "$1" = install ]; do shift; done
		shift
		for package; do cp -RP "/var/lib/packages/$package/." / || exit 100; done
	EOF
	# There is no systemd and no kernel of its own. The first process is the guest's agent.
	echo 'echo "$*" >>/var/log/systemctl' | program /usr/bin/systemctl
	echo 'kill -TERM 1' | program /usr/sbin/poweroff
	program /usr/sbin/modprobe </dev/null
fi
[ ! -d "$shared/root" ] || cp -R "$shared/root/." / # a test's own additions to the image
unset disk shared name address gpus driver image
exec "$@"
