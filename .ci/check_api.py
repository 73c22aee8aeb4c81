"""Fails if the API breaks that of the last release in a way that CHANGELOG.md does not name.

It compares the API with no feature, and then with each argument, which is a list of features with commas between them.
"""

import os
import re
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory


def broken_items(report: str) -> list[str]:
    """Returns the lines in which cargo-semver-checks names an item, without the item's place."""
    lists = re.findall(r"^Failed in:\n((?:  .*\n?)+)", report, re.MULTILINE)
    return [
        re.split(r",? (?:previously )?in (?:file )?(?:/|src/)", line.strip())[0]
        for found in lists
        for line in found.splitlines()
    ]


def is_named(item: str, changelog: str) -> bool:
    """The changelog must have the item in backticks, and a method or a variant with its type."""
    words = re.findall(r"\w+(?:(?:::|[.:])\w+)*", item)
    paths = [re.split(r"::|[.:]", word) for word in words]
    path = max(paths, key=lambda path: (len(path), path[-1][0].isupper() or "_" in path[-1]))
    name = "::".join(path[-2:]) if len(path) > 1 and path[-2][0].isupper() else path[-1]
    return f"`{name}`" in changelog


def describe(source: Path, features: str, output: Path) -> str:
    """Returns the path of rustdoc's JSON. cargo-semver-checks would build all dependencies anew to make it."""
    command = ["cargo", "doc", "--locked", "--no-deps", "--lib", "--no-default-features", "--features", features]
    # Cargo runs in this folder, so that the released source has our configuration and shares our dependencies.
    command += ["--manifest-path", str(source / "Cargo.toml")]
    settings = {
        "CARGO_BUILD_BUILD_DIR": os.environ.get("CARGO_TARGET_DIR", str(Path("target").resolve())),
        "CARGO_TARGET_DIR": str(output),
        "RUSTDOC": str(Path(".ci/rustdoc-json").resolve()),
    }
    subprocess.run(command, env=os.environ | settings, check=True)
    return str(output / "doc/tower_webhook.json")


def compare(*arguments: str) -> None:
    command = ["cargo", "semver-checks", "--release-type", "minor", "--color", "never", *arguments]
    run = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=False)
    if run.returncode == 0:
        return

    items = broken_items(run.stdout)
    # An earlier release's section says nothing about a break since then.
    newest = Path("CHANGELOG.md").read_text().split("\n## ")[1]
    unnamed = [item for item in items if not is_named(item, newest)]
    if unnamed or not items:
        sys.exit(f"{run.stdout}\nThe check failed, or CHANGELOG.md has no upgrade step for: {unnamed}")
    print("CHANGELOG.md names each break:", *items, sep="\n  ")


def main(feature_lists: list[str]) -> None:
    commit = Path(".ci/released").read_text().strip()
    # Only a run from the sources reads the manifests, and so notices a feature that is gone.
    compare("--package", "tower-webhook", "--baseline-rev", commit, "--only-explicit-features")

    archive = subprocess.check_output(["git", "archive", commit])
    for features in feature_lists:
        with TemporaryDirectory() as folder:
            subprocess.run(["tar", "-xf", "-", "-C", folder], input=archive, check=True)
            released = describe(Path(folder), features, Path(folder, "released"))
            current = describe(Path.cwd(), features, Path(folder, "current"))
            compare("--baseline-rustdoc", released, "--current-rustdoc", current)


if __name__ == "__main__":
    main(sys.argv[1:])
