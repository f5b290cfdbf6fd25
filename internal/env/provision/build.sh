# shellcheck shell=sh disable=SC2154
# Builds an environment in $sortie_env from the files that the sortie_* variables
# name in the current folder, a copy of the project, and writes the script that activates it.
#
# It runs once for each $sortie_stage. "lists" installs what the lists of packages name.
# "project" then installs the project itself, if it is required, with its dependencies, and R's packages.

cat .sortie-probe >/dev/null
has() { command -v "$1" >/dev/null 2>&1; }
fail() {
	echo "error: $*" >&2
	exit 1
}
# on_activation LINE: LINE may use $sortie_env.
on_activation() {
	printf '%s\n' "$1" >>"$sortie_env/activate"
	eval "$1"
}

# Downloads stay out of the home folder, whose quota is small.
export PIP_CACHE_DIR="$sortie_downloads/pip" UV_CACHE_DIR="$sortie_downloads/uv" CONDA_PKGS_DIRS="$sortie_downloads/conda"
export RENV_PATHS_ROOT="$sortie_downloads/renv" UV_PYTHON_INSTALL_DIR="$sortie_env/pythons"
export PYTHONNOUSERSITE=1 PIP_DISABLE_PIP_VERSION_CHECK=1 PIP_NO_INPUT=1 PIP_USER=0 UV_LINK_MODE=copy UV_COMPILE_BYTECODE=1 NO_COLOR=1

# is_made_for_uv: only uv can install the project as its authors meant.
is_made_for_uv() {
	[ -f uv.toml ] || {
		[ -n "$sortie_pyproject" ] &&
			{ [ -f "$(dirname "$sortie_pyproject")/uv.lock" ] || grep -q '^\[*tool\.uv' "$sortie_pyproject"; }
	}
}

# uses_uv follows $sortie_installer, which is pip, prefer-pip, uv, or empty for whichever there is.
uses_uv() {
	case $sortie_installer in
	pip) false ;;
	prefer-pip) has uv && is_made_for_uv ;;
	*) has uv ;;
	esac
}

# shellcheck disable=SC2016
build_conda() {
	if has micromamba; then
		micromamba create --yes --root-prefix "$sortie_downloads/mamba" --prefix "$sortie_env/conda" --file "$sortie_conda"
	elif has mamba; then
		CONDA_ALWAYS_YES=1 MAMBA_ALWAYS_YES=1 mamba env create --prefix "$sortie_env/conda" --file "$sortie_conda"
	elif has "${CONDA_EXE:-conda}"; then
		CONDA_ALWAYS_YES=1 "${CONDA_EXE:-conda}" env create --prefix "$sortie_env/conda" --file "$sortie_conda"
	else
		fail "found no micromamba, mamba or conda"
	fi
	on_activation 'export CONDA_PREFIX="$sortie_env/conda" PATH="$sortie_env/conda/bin:$PATH" PYTHONNOUSERSITE=1'
	# Packages write these for bash, so only a job's own shell runs them.
	echo '[ -n "${sortie_stage-}" ] || for sortie_hook in "$CONDA_PREFIX"/etc/conda/activate.d/*.sh; do [ ! -r "$sortie_hook" ] || . "$sortie_hook" || true; done' >>"$sortie_env/activate"
}

uv_venv() { uv venv --no-project --python "${sortie_python:-$(command -v python3 || echo 3)}" "$@" "$sortie_env/venv"; }

# shellcheck disable=SC2016
make_venv() {
	base=python${sortie_python:-3}
	if [ -n "$sortie_image" ]; then
		# A layer over the image's packages. A venv sees only its base's, so those of an image's own venv are added.
		has "$base" || fail "the image has no $base"
		"$base" -m venv --system-site-packages --without-pip "$sortie_env/venv"
		"$base" -c 'import site; print("; ".join(["import site"] + ["site.addsitedir(%r)" % p for p in site.getsitepackages()]))' \
			>"$("$sortie_env/venv/bin/python" -c 'import sysconfig; print(sysconfig.get_path("purelib"))')/image.pth"
	elif uses_uv; then
		uv_venv
	elif has uv && ! "$base" -c 'import ensurepip' 2>/dev/null; then
		uv_venv --seed
	else
		has "$base" || fail "found no $base, and no uv to get one"
		"$base" -m venv "$sortie_env/venv"
	fi
	on_activation 'export VIRTUAL_ENV="$sortie_env/venv" PATH="$sortie_env/venv/bin:$PATH" PYTHONNOUSERSITE=1'
}

# pip_install ARGUMENT...: in an image pip comes first, since uv would install again what the image has.
pip_install() {
	if uses_uv && { [ -z "$sortie_image" ] || ! python -m pip --version >/dev/null 2>&1; }; then
		uv pip install --python "$(command -v python)" "$@"
	else
		python -m pip install "$@"
	fi
}

project() { python -I .sortie-project.py "$@"; }

# kind_of PYPROJECT
kind_of() {
	# Python reads TOML since 3.11. Before that pip lends its own reader, or one is fetched.
	python -I -c 'import sys; sys.version_info >= (3, 11) or __import__("pip._vendor.tomli")' 2>/dev/null ||
		[ ! -f "$1" ] || pip_install --target .sortie-tools tomli >&2
	project kind "$1"
}

follows_lock() { uses_uv && [ -z "$sortie_image$sortie_conda" ] && [ -f "$(dirname "$1")/uv.lock" ]; }

# install_dependencies PYPROJECT
install_dependencies() {
	if follows_lock "$1"; then
		uv sync --project "$(dirname "$1")" --active --frozen --inexact --no-install-project
	elif uses_uv && [ -z "$sortie_image" ]; then
		pip_install -r "$1"
	else
		project dependencies "$1" >.sortie-requirements.txt
		pip_install -r .sortie-requirements.txt
	fi
}

# install_project PYPROJECT EXTRAS: the file need not exist beside a setup.py.
install_project() {
	folder=$PWD/$(dirname "$1")
	kind=$(kind_of "$1")
	if [ -n "$2" ] || { [ "$kind" = dynamic ] && ! follows_lock "$1"; }; then
		pip_install -e "${folder%/.}$2"
		return
	fi
	install_dependencies "$1"
	if [ "$kind" != plain ]; then
		pip_install --no-deps -e "$folder" && return
		# It may want the git history, which a job lacks, or the folder may be scripts and no package.
		echo "sortie: the project's build backend failed, so its scripts and metadata are taken from [project] in $1"
	fi
	wheel=$(project wheel "$1")
	[ -z "$wheel" ] || pip_install --no-deps --force-reinstall "$wheel"
}

# shellcheck disable=SC2016
build_r() {
	has Rscript || fail "found no Rscript"
	mkdir "$sortie_env/r"
	# Left on, renv's autoloader in a project's .Rprofile would start on a library of its own.
	on_activation 'export R_LIBS="$sortie_env/r${R_LIBS:+:$R_LIBS}" R_LIBS_USER="$sortie_env/r" RENV_CONFIG_AUTOLOADER_ENABLED=FALSE'
	cat >.sortie-build.R <<-'EOF'
		file <- Sys.getenv("sortie_r")
		lib <- Sys.getenv("R_LIBS_USER")
		if ("@CRAN@" %in% getOption("repos")) chooseCRANmirror(ind = 1, local.only = TRUE)
		lacking <- function(names) names[!vapply(names, function(name) nzchar(system.file(package = name)), NA)]
		need <- function(names) {
		  if (length(lacking(names))) install.packages(lacking(names), lib = lib)
		  if (length(lacking(names))) stop("could not install ", toString(lacking(names)), call. = FALSE)
		}
		if (grepl("[.]lock$", file)) {
		  need("renv")
		  # Copies, since links into renv's cache would not outlast a purge of it.
		  options(renv.config.cache.symlinks = FALSE)
		  renv::restore(lockfile = file, library = lib, prompt = FALSE)
		} else {
		  items <- function(fields) trimws(unlist(strsplit(na.omit(c(read.dcf(file, fields))), ",")))
		  for (folder in sub("^local::", "", grep("^local::", items("Remotes"), value = TRUE))) {
		    install.packages(file.path(dirname(file), folder), lib = lib, repos = NULL, type = "source")
		  }
		  need(setdiff(sub("[[:space:](].*", "", items(c("Depends", "Imports", "LinkingTo"))), c("R", "")))
		}
	EOF
	Rscript .sortie-build.R
}

stage_lists() {
	printf "sortie_env='%s'\n" "$(printf %s "$sortie_env" | sed "s/'/'\\\\''/g")" >"$sortie_env/activate"
	if [ -n "$sortie_conda" ]; then
		build_conda
	elif [ -n "$sortie_requirements$sortie_pyproject$sortie_python" ]; then
		make_venv
	fi
	[ -z "$sortie_requirements" ] || pip_install -r "$sortie_requirements"
}

stage_project() {
	if [ -n "$sortie_own" ] && [ "$sortie_own $sortie_pyproject" != ". pyproject.toml" ]; then
		install_project pyproject.toml "${sortie_own#.}"
	fi
	[ -z "$sortie_pyproject" ] || install_project "$sortie_pyproject" ""
	# A conda environment need not have a Python.
	case $(command -v python) in
	"$sortie_env"/*) ;;
	*) return 0 ;;
	esac
	project compiled "${sortie_pyproject:-pyproject.toml}" >.sortie-compiled
	while read -r folder; do
		pip_install --no-deps --force-reinstall "$folder" </dev/null
	done <.sortie-compiled
	project finish >.sortie-copied
}

if [ "$sortie_stage" = lists ]; then
	stage_lists
else
	# shellcheck source=/dev/null
	. "$sortie_env/activate"
	stage_project
	[ -z "$sortie_r" ] || build_r
fi
