"""Fetches real programs into .servers/, without root and without installing or starting anything."""

import asyncio
import fcntl
import os
import shutil
import subprocess
import sys
import sysconfig
from dataclasses import dataclass
from pathlib import Path

import pytest

HOME = Path(__file__).resolve().parents[2] / ".servers"

CONDA = {
    "mysql-5.7": ["mysql 5.7.*"],
    "mysql-8.0": ["mysql-server 8.0.*", "mysql-client 8.0.*"],
    "mysql-8.4": ["mysql-server 8.4.*", "mysql-client 8.4.*"],
    "mysql-9": ["mysql-server 9.*", "mysql-client 9.*"],
    "mysqlclient": [f"python {sysconfig.get_python_version()}.*", "mysql-devel 8.4.*"],
    "postgresql": ["postgresql 18.*"],
    "python-newest": ["python 3.15.* *_cp315", "libpq"],
    "python-free-threaded": ["python-freethreading 3.14.*", "libpq"],
    "rabbitmq": ["rabbitmq-server"],
    "docker-compose": ["docker-compose"],
    "kubectl": ["kubernetes-client"],
}
# Every dependency comes too, whatever this machine has installed.
DEBIAN = {
    "mariadb": ["mariadb-server", "mariadb-server-core", "mariadb-client-core"],
    "prometheus": ["prometheus"],
    "alertmanager": ["prometheus-alertmanager"],
    "mysqld-exporter": ["prometheus-mysqld-exporter"],
    "postgres-exporter": ["prometheus-postgres-exporter"],
    "chromium": ["chromium", "chromium-common", "fonts-dejavu-core"],
    "cpython-tests": ["libpython3.11-testsuite", "libpython3.11-stdlib", "libpython3.11-minimal", "python3.11-minimal"],
    "redis": ["redis-server"],
    "pgbouncer": ["pgbouncer"],
    "systemd": ["systemd"],
}
MYSQLCLIENT = "mysqlclient==2.3.2"


class UnavailableError(Exception):
    pass


@dataclass(frozen=True)
class Installation:
    root: Path

    def program(self, name):
        # Debian's usr/bin/chromium is a script that expects a system-wide install, so usr/lib comes first.
        paths = (self.root / folder / name for folder in (f"usr/lib/{name}", "bin", "usr/bin", "usr/sbin"))
        return next(path for path in paths if path.is_file())

    @property
    def environment(self):
        libraries = [*self.root.glob("usr/lib/*-linux-gnu"), *self.root.glob("lib/*-linux-gnu")]
        libraries += self.root.glob("usr/lib/*-linux-gnu/pulseaudio")
        return {**os.environ, "LD_LIBRARY_PATH": ":".join(map(str, libraries))} if libraries else dict(os.environ)


def _from_conda(specs, root):
    import rattler

    async def install():
        records = await rattler.solve(["conda-forge"], specs, virtual_packages=rattler.VirtualPackage.detect())
        await rattler.install(records, root, cache_dir=HOME / "cache/conda", show_progress=False)

    try:
        asyncio.run(install())
    except Exception as error:  # rattler's errors share no base class.
        raise UnavailableError(f"conda-forge gave no {specs[0]} for this platform: {error}") from error


def _from_debian(packages, root):
    if not shutil.which("apt-get"):
        raise UnavailableError("it comes from Debian's packages, and this platform has no apt-get")
    cache = HOME / "cache/apt"
    archives = cache / root.name
    for folder in (cache / "lists", archives):
        (folder / "partial").mkdir(parents=True, exist_ok=True)
    options = [f"Dir::State::Lists={cache}/lists", f"Dir::Cache={cache}", f"Dir::Cache::Archives={archives}"]
    options += ["Debug::NoLocking=1", f"Dir::State::status={os.devnull}"]  # As if nothing were installed.
    apt = ["apt-get", "-qq", *(f"-o{option}" for option in options)]
    # One unreachable third-party source fails the update, yet leaves the lists that matter.
    subprocess.run([*apt, "update"], capture_output=True, check=False)
    download = [*apt, "install", "--yes", "--download-only", "--no-install-recommends", *packages]
    result = subprocess.run(download, capture_output=True, text=True, check=False)
    if result.returncode:
        raise UnavailableError(f"apt-get could not download {packages[0]}: {result.stderr}")
    for archive in archives.glob("*.deb"):
        if not archive.name.startswith("libc6_"):  # The C library must be the one that the host's loader came with.
            subprocess.run(["dpkg", "--extract", archive, root], check=True)
    shutil.rmtree(archives)


def _build_mysqlclient(root):
    """It has no Linux wheel, and conda-forge's is from before 2.3, which changed what other threads may call."""
    flags = {
        "MYSQLCLIENT_CFLAGS": f"-I{root}/include/mysql -I{root}/include",
        "MYSQLCLIENT_LDFLAGS": f"-L{root}/lib -Wl,-rpath,{root}/lib -lmysqlclient",
    }
    install = [sys.executable, "-m", "uv", "pip", "install", "--no-cache", f"--python={root}/bin/python", MYSQLCLIENT]
    result = subprocess.run(install, env=os.environ | flags, capture_output=True, text=True, check=False)
    if result.returncode:
        raise UnavailableError(f"it did not build: {result.stderr}")


def fetch(name):
    root = HOME / name
    complete = root / ".complete"
    if not complete.exists():
        HOME.mkdir(exist_ok=True)
        with open(HOME / "lock", "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not complete.exists():
                if name in CONDA:
                    _from_conda(CONDA[name], root)
                else:
                    _from_debian(DEBIAN[name], root)
                if name == "mysqlclient":
                    _build_mysqlclient(root)
                complete.touch()
    return Installation(root)


def require(name):
    """Fetch it for a test, which skips where the platform cannot have it. Under CI that is a failure."""
    try:
        return fetch(name)
    except UnavailableError as error:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"no {name}: {error}")


def python_with_mysqlclient(folder):
    """Makes a Python in `folder` that has mysqlclient, and all that this one has, poolwatch included."""
    base, environment = require("mysqlclient").program("python"), Path(folder, "mysqlclient")
    subprocess.run([base, "-m", "venv", "--without-pip", "--system-site-packages", environment], check=True)
    (packages,) = environment.glob("lib/python*/site-packages")
    (packages / "project.pth").write_text(f"import site; site.addsitedir({sysconfig.get_path('purelib')!r})")
    return environment / "bin/python"
