"""Builds the command line for this machine, and packs it as a wheel, an npm package and a Debian package.

It prints the path of each package, and publishes nothing.
"""

import argparse
import email.utils
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent
SUMMARY = "A gateway that verifies, deduplicates and stores webhooks, and forwards them to your application"
DOCUMENTS = [HERE / "README.md", *ROOT.glob("LICENSE-*")]
NOTICE_FILE = re.compile(r"(licen[cs]e|copying|copyright|notice)(?!.*\.(rs|c|h)$)", re.IGNORECASE)


@dataclass(frozen=True)
class Build:
    """The binary that every package gets."""

    binary: Path
    profile: str
    version: str
    license: str
    notices: str

    def write_notices(self, folder: Path) -> None:
        (folder / "LICENSE-THIRD-PARTY").write_text(self.notices, encoding="utf-8")


def run(*command: str | Path, folder: Path = ROOT, variables: dict[str, str] | None = None) -> str:
    """Runs a command that must succeed, and returns its standard output."""
    # On Windows, npm is a batch file, which only `which` finds.
    program = shutil.which(command[0]) or command[0]
    result = subprocess.run(
        [program, *command[1:]],
        cwd=folder,
        env=os.environ | (variables or {}),
        stdout=subprocess.PIPE,
        encoding="utf-8",
        check=False,
    )
    if result.returncode != 0:
        sys.exit(f"{result.stdout}error: {command[0]} failed with the exit code {result.returncode}")
    return result.stdout.strip()


def fill_in(file: Path, placeholder: str, value: str) -> None:
    file.write_text(file.read_text(encoding="utf-8").replace(placeholder, value), encoding="utf-8")


def cargo_options(profile: str) -> list[str]:
    return ["--locked", "--features", "cli", "--profile", profile]


def collect_notices() -> str:
    """The licences of the crates in the binary, and of the C libraries inside them. Each text stands once."""
    options = ["--locked", "--features", "cli"]
    tree = run("cargo", "tree", *options, "--edges=normal,no-proc-macro", "--prefix=none")
    linked = {" ".join(line.split()[:2]) for line in tree.splitlines()[1:]}
    host = run("rustc", "--print", "host-tuple")
    metadata = json.loads(run("cargo", "metadata", *options, "--format-version=1", "--filter-platform", host))
    crates, users = [], defaultdict(list)
    for crate in metadata["packages"]:
        name = f"{crate['name']} v{crate['version']}"
        if name not in linked:
            continue
        # A few crates have no licence file, so this line is all that credits their authors.
        crates.append("; ".join([f"{name}: {crate['license']}", *crate["authors"]]) + "\n")
        folder = Path(crate["manifest_path"]).parent
        for file in sorted(folder.rglob("*")):
            if (NOTICE_FILE.match(file.name) or file.parent.name == "LICENSES") and file.is_file():
                text = file.read_text(encoding="utf-8", errors="replace").strip()
                users[text].append(f"== {name}, {file.relative_to(folder).as_posix()}\n")
    texts = (f"\n{''.join(names)}\n{text}\n" for text, names in users.items())
    return f"tower-webhook contains these crates.\n\n{''.join(crates)}{''.join(texts)}"


def compile_binary(profile: str) -> Build:
    output = run("cargo", "build", *cargo_options(profile), "--message-format=json-render-diagnostics")
    binary = next(filter(None, (json.loads(line).get("executable") for line in output.splitlines())))
    manifest = json.loads(run("cargo", "read-manifest"))
    return Build(Path(binary), profile, manifest["version"], manifest["license"], collect_notices())


def pack_wheel(build: Build, scratch: Path) -> Path:
    for file in [HERE / "wheel/pyproject.toml", *DOCUMENTS]:
        shutil.copy(file, scratch)
    build.write_notices(scratch)
    fill_in(scratch / "pyproject.toml", "@SUMMARY@", SUMMARY)
    # maturin takes the platform tag from the versions of the symbols that the binary needs.
    run("maturin", "build", *cargo_options(build.profile), "--out", scratch, folder=scratch)
    return next(scratch.glob("*.whl"))


def pack_npm(build: Build, scratch: Path) -> Path:
    # The binary is inside the package. A dependency for each platform would name packages that are
    # not published, and npm would install whatever a stranger had published under those names.
    for file in [build.binary, HERE / "npm/launcher.mjs", *DOCUMENTS]:
        shutil.copy(file, scratch)
    build.write_notices(scratch)
    system, processor = run("node", "--print", "process.platform + ' ' + process.arch").split()
    package = json.loads((HERE / "npm/package.json").read_text(encoding="utf-8"))
    package |= {"version": build.version, "description": SUMMARY, "license": build.license}
    package |= {"os": [system], "cpu": [processor]}
    if system == "linux":
        package["libc"] = ["musl" if "-musl" in run("rustc", "--print", "host-tuple") else "glibc"]
    (scratch / "package.json").write_text(json.dumps(package, indent=2) + "\n", encoding="utf-8")
    archive = scratch / run("npm", "pack", "--loglevel=error", folder=scratch)
    return archive.rename(archive.with_stem(f"{archive.stem}-{system}-{processor}"))


def pack_deb(build: Build, scratch: Path) -> Path:
    source = scratch / "source"
    debian = shutil.copytree(HERE / "debian", source / "debian")
    shutil.copy(build.binary, source)
    build.write_notices(source)
    shutil.copytree(ROOT / "docs", source / "manual")

    name = os.environ.get("DEBFULLNAME") or "The tower-webhook contributors"
    maintainer = f"{name} <{os.environ.get('DEBEMAIL') or 'nobody@maintainer.invalid'}>"
    fill_in(debian / "control", "@MAINTAINER@", maintainer)
    # Debian sorts `1.0.0~rc.1` before `1.0.0`, as cargo does with `1.0.0-rc.1`.
    version = build.version.replace("-", "~")
    (debian / "changelog").write_text(
        f"tower-webhook ({version}) unstable; urgency=medium\n\n"
        f"  * This is version {build.version}.\n\n"
        f" -- {maintainer}  {email.utils.formatdate(localtime=True)}\n",
        encoding="utf-8",
    )
    fill_in(debian / "copyright", "@LICENSE-MIT@", (ROOT / "LICENSE-MIT").read_text(encoding="utf-8").strip())

    # A development build is several times larger, and nobody downloads it.
    variables = {"DPKG_DEB_COMPRESSOR_LEVEL": "0"} if build.profile == "dev" else {}
    run("dpkg-buildpackage", "--build=binary", "--no-sign", folder=source, variables=variables)
    return next(scratch.glob("*.deb"))


@dataclass(frozen=True)
class Format:
    pack: Callable[[Build, Path], Path]
    program: str
    how_to_get_it: str


FORMATS = {
    "wheel": Format(pack_wheel, "maturin", "run `pip install -r packaging/requirements.txt`"),
    "npm": Format(pack_npm, "npm", "install Node.js"),
    "deb": Format(pack_deb, "dh", "run `apt install build-essential debhelper` on Debian or Ubuntu"),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("formats", nargs="*", metavar="FORMAT", help="wheel, npm or deb (default: all three)")
    parser.add_argument("--profile", default="release", help="cargo's profile (default: release)")
    parser.add_argument("--out", type=Path, default=ROOT / "target/packages", help="(default: target/packages)")
    arguments = parser.parse_args()

    # The build takes minutes, so whatever is missing is reported before it.
    names = arguments.formats or list(FORMATS)
    if not shutil.which("cargo"):
        parser.error("cargo is not on the path; install Rust")
    for name in names:
        if name not in FORMATS:
            parser.error(f"there is no format {name}; choose wheel, npm or deb")
        if not shutil.which(FORMATS[name].program):
            parser.error(f"{name} needs {FORMATS[name].program}; {FORMATS[name].how_to_get_it}, or name other formats")

    arguments.out.mkdir(parents=True, exist_ok=True)
    build = compile_binary(arguments.profile)
    # Inside the checkout, maturin's cargo has the same settings as ours, and so builds nothing again.
    (ROOT / "target").mkdir(exist_ok=True)
    for name in names:
        with tempfile.TemporaryDirectory(dir=ROOT / "target") as scratch:
            package = FORMATS[name].pack(build, Path(scratch))
            print(shutil.copy(package, arguments.out), flush=True)


if __name__ == "__main__":
    main()
