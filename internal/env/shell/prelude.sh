# shellcheck shell=sh
# Sourced before the setup steps. It supplies the shell functions that an
# interactive login would have, and a batch job usually lacks.

if ! command -v module >/dev/null 2>&1; then
	for sortie_init in "${MODULESHOME-}/init/sh" /etc/profile.d/lmod.sh /etc/profile.d/modules.sh; do
		if [ -n "$sortie_modules" ] && [ -r "$sortie_init" ]; then
			# shellcheck source=/dev/null
			. "$sortie_init" >/dev/null 2>&1
			break
		fi
	done
fi

# `conda activate` needs a hook that ~/.bashrc installs for interactive shells only.
if [ -n "${BASH_VERSION-}" ]; then
	# shellcheck disable=SC3044,SC3045,SC2317
	if ! declare -F conda >/dev/null; then
		for sortie_conda in "${CONDA_EXE-}" "$(command -v conda)" \
			"$HOME/miniforge3/bin/conda" "$HOME/miniconda3/bin/conda" "$HOME/anaconda3/bin/conda"; do
			[ -x "$sortie_conda" ] || continue
			export CONDA_EXE="$sortie_conda"
			conda() {
				case ${1-} in
				activate | deactivate) eval "$("$CONDA_EXE" shell.posix "$@" || echo false)" ;;
				*) "$CONDA_EXE" "$@" ;;
				esac
			}
			export -f conda
			break
		done
	fi
fi
