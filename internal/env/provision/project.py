"""Installs the project's own Python packages, so that each run uses its own copy of their code.

build.sh runs this with the environment's Python, which may be as old as 3.6, in the build's copy of the project.
"""

import json
import os
import re
import shutil
import sys
import sysconfig
import zipfile
from pathlib import Path
from urllib.parse import unquote, urlparse

PROJECT = Path.cwd()
PACKAGES = Path(sysconfig.get_path("purelib"))
# An expression for the folder of the running job's code. Outside a job it names no folder.
CODE = "__import__('os').environ.get('SORTIE_CODE', '/dev/null')"

# Finds the modules that building the project made, such as compiled ones. The run's code lacks them.
BUILT_FINDER = """
import os
import sys
from importlib.machinery import PathFinder


class Finder:
    @staticmethod
    def find_spec(name, path=None, target=None):
        code = os.path.realpath({code})
        built = os.path.join(os.path.dirname(__file__), "_sortie_built_files")
        folders = [os.path.relpath(os.path.realpath(folder), code) for folder in path or sys.path]
        spec = PathFinder.find_spec(name, [os.path.join(built, f) for f in folders if not f.startswith("..")])
        return spec if spec and spec.loader else None


sys.meta_path.append(Finder)
"""


def read_pyproject(file):
    # A project may be named by its setup.py, and then need not have the other file.
    if Path(file).name == "setup.py":
        file = Path(file).with_name("pyproject.toml")
    if not Path(file).is_file():
        return {}
    if sys.version_info >= (3, 11):
        import tomllib
    else:
        try:
            from pip._vendor import tomli as tomllib
        except ImportError:
            sys.path.append(str(PROJECT / ".sortie-tools"))
            import tomli as tomllib
    return tomllib.loads(Path(file).read_text(encoding="utf-8-sig"))


def lookup(table, *keys):
    for key in keys:
        table = table.get(key) if isinstance(table, dict) else None
    return table


def normal(name):
    return re.sub(r"[-_.]+", "_", name).lower()


def kind(file):
    """Prints who can tell what the project is: "plain" needs no build backend, "static" needs one
    for all but its dependencies, and "dynamic" needs one for those too."""
    pyproject = read_pyproject(file)
    folder = Path(file).parent
    project = pyproject.get("project")
    has_setup = (folder / "setup.py").exists()
    has_backend = has_setup or "build-system" in pyproject or lookup(pyproject, "tool", "setuptools")
    if project is None:
        is_workspace = lookup(pyproject, "tool", "uv") and not has_backend
        print("plain" if is_workspace else "dynamic")
    elif "dependencies" in project.get("dynamic", []):
        print("dynamic")
    else:
        print("static" if has_backend else "plain")


def dependencies(file):
    """Prints the dependencies for pip, which does not know that [tool.uv.sources] puts some in the project."""
    pyproject = read_pyproject(file)
    members = {}
    for pattern in lookup(pyproject, "tool", "uv", "workspace", "members") or []:
        for member in Path(file).parent.glob(pattern + "/pyproject.toml"):
            members[normal(lookup(read_pyproject(member), "project", "name") or "")] = member.parent
    shared_sources = lookup(pyproject, "tool", "uv", "sources") or {}

    def print_local(requirement, file, sources, seen):
        name = normal(re.match(r"[\w.-]*", requirement).group())
        source = {normal(key): value for key, value in sources.items()}.get(name)
        if name in seen or not isinstance(source, dict):
            return
        seen.add(name)
        if source.get("workspace") and name in members:
            folder = members[name]
        elif "path" in source:
            folder = Path(file).parent / source["path"]
        else:
            return
        print(("-e " if folder.is_dir() else "") + folder.resolve().as_uri())
        inner = read_pyproject(folder / "pyproject.toml")
        inherited = {key: value for key, value in shared_sources.items() if lookup(value, "workspace")}
        inherited.update(lookup(inner, "tool", "uv", "sources") or {})
        for needed in lookup(inner, "project", "dependencies") or []:
            print_local(needed, folder / "pyproject.toml", inherited, seen)

    # The local ones come first, or pip would look for their names in its index.
    requirements = lookup(pyproject, "project", "dependencies") or []
    seen = set()
    for requirement in requirements:
        print_local(requirement, file, shared_sources, seen)
    print("\n".join(requirements))


def wheel(file):
    """Makes an editable wheel from [project] alone, and prints its path."""
    project = read_pyproject(file).get("project", {})
    if "name" not in project:
        return
    name = normal(project["name"])
    version = project.get("version", "0+unknown")
    stem = "{}-{}".format(name, version.replace("-", "_"))
    metadata = ["Metadata-Version: 2.1", "Name: " + project["name"], "Version: " + version]
    metadata += ["Requires-Dist: " + requirement for requirement in project.get("dependencies", [])]
    groups = dict(project.get("entry-points", {}))
    groups["console_scripts"] = project.get("scripts", {})
    groups["gui_scripts"] = project.get("gui-scripts", {})
    entry_points = []
    for group, entries in groups.items():
        entry_points.append(f"[{group}]")
        entry_points += ["{} = {}".format(*entry) for entry in entries.items()]
    folder = Path(file).resolve().parent
    info = stem + ".dist-info/"
    files = {
        # Python leaves out a folder that does not exist.
        f"_{name}.pth": [str(folder / "src"), str(folder)],
        info + "METADATA": metadata,
        info + "entry_points.txt": entry_points,
        info + "WHEEL": ["Wheel-Version: 1.0", "Generator: sortie", "Root-Is-Purelib: true", "Tag: py3-none-any"],
    }
    files[info + "RECORD"] = [path + ",," for path in [*files, info + "RECORD"]]
    made = PROJECT / ".sortie-tools" / (stem + "-py3-none-any.whl")
    made.parent.mkdir(exist_ok=True)
    with zipfile.ZipFile(made, "w") as archive:
        for path, lines in files.items():
            archive.writestr(path, "\n".join(lines) + "\n")
    print(made)


def in_project(path):
    """Returns a path from the project's top, or None for one outside it."""
    try:
        return Path(path).resolve().relative_to(PROJECT)
    except ValueError:
        return None


def local_packages():
    """Yields the folder of each package that was installed from the project, whether it is editable, and its record."""
    for file in sorted(PACKAGES.glob("*.dist-info/direct_url.json")):
        origin = json.loads(file.read_text(encoding="utf-8"))
        folder = in_project(unquote(urlparse(origin["url"]).path))
        if "dir_info" in origin and folder:
            yield folder, origin["dir_info"].get("editable", False), file.parent
    # These come from `setup.py develop`, which pip before 25.3 runs where there is no pyproject.toml.
    for link in sorted(PACKAGES.glob("*.egg-link")):
        lines = link.read_text().splitlines()
        folder = in_project(Path(*lines))
        if folder:
            yield folder, True, link


def built_files(folder):
    """Yields the files below a folder that the build has made and that a package may need."""
    unpacked = (PROJECT / ".sortie-probe").stat().st_mtime
    for parent, folders, files in os.walk(folder):
        folders[:] = [f for f in folders if f not in ("build", "__pycache__") and not re.search(r"^\.|-info$", f)]
        for file in files:
            path = Path(parent, file)
            if not file.startswith(".") and not path.is_symlink() and path.stat().st_mtime > unpacked + 60:
                yield path


def compiled(own):
    """Prints the editable packages, other than the project itself, that need files which their build has made."""
    for folder, is_editable, _ in local_packages():
        if is_editable and folder != Path(own).parent and any(built_files(folder)):
            print(PROJECT / folder)


def redirect_literals(source):
    """Makes the string literals in Python source that are paths in this copy lead to the running job's code."""
    return re.sub("(['\"])" + re.escape(str(PROJECT)) + "(?=[/'\"])", lambda m: CODE + " + " + m.group(1), source)


def redirect_line(line):
    """Does the same for a line of a .pth file, which is a folder or else Python."""
    folder = in_project(line) if line.startswith("/") else None
    if folder is None:
        return redirect_literals(line)
    path = f"os.path.normpath(os.path.join({CODE}, {ascii(str(folder))}))"
    return f"import os, sys; sys.path.extend(filter(os.path.exists, [{path}]))"


def rewrite(file, change):
    old = file.read_text(encoding="utf-8", errors="surrogateescape")
    new = change(old)
    if new != old:
        file.unlink()  # it may be a hard link into an installer's cache
        file.write_text(new, encoding="utf-8", errors="surrogateescape")


def finish():
    """Points editable packages at the running job's code, and prints the folders of the others."""
    for folder, is_editable, record in list(local_packages()):
        if not is_editable:
            print(folder)
            continue
        if record.suffix == ".egg-link":
            for info in Path(record.read_text().splitlines()[0]).glob("*.egg-info"):
                shutil.copytree(info, PACKAGES / info.name)
            record.unlink()
        else:
            for row in (record / "RECORD").read_text(encoding="utf-8").splitlines():
                file = PACKAGES / row.rsplit(",", 2)[0]
                if file.is_file() and (file.suffix == ".py" or row.startswith("..")):
                    rewrite(file, redirect_literals)
        for file in built_files(folder):
            kept = PACKAGES / "_sortie_built_files" / file
            kept.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(file, kept)
    for file in sorted(PACKAGES.glob("*.pth")):
        rewrite(file, lambda content: "\n".join(redirect_line(line) for line in content.split("\n")))
    if (PACKAGES / "_sortie_built_files").exists():
        (PACKAGES / "_sortie_built.py").write_text(BUILT_FINDER.format(code=CODE))
        (PACKAGES / "_sortie_built.pth").write_text("import _sortie_built\n")


if __name__ == "__main__":
    commands = {command.__name__: command for command in (kind, dependencies, wheel, compiled, finish)}
    commands[sys.argv[1]](*sys.argv[2:])
