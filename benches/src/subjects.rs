//! Builds the servers that the benchmarks send their load to.

use std::env;
use std::path::PathBuf;

use system_tests::{Released, cargo, output};

/// An example of this package, against today's library.
pub fn build(example: &str) -> PathBuf {
    let arguments = [
        "build",
        "--profile=bench",
        "--package",
        "benchmarks",
        "--example",
    ];
    output(cargo().args(arguments).arg(example));
    let benchmark = env::current_exe().unwrap();
    benchmark
        .parent()
        .unwrap()
        .join("../examples")
        .join(example)
}

/// The `tower-webhook` binary.
pub fn build_command_line() -> PathBuf {
    let arguments = ["build", "--release", "--package", "tower-webhook"];
    output(cargo().args(arguments).args(["--features", "cli"]));
    let benchmark = env::current_exe().unwrap();
    benchmark.parent().unwrap().join("../tower-webhook")
}

/// `examples/subject.rs` against the released library.
pub fn build_released_store() -> PathBuf {
    let released = Released::check_out();
    released.add(
        "benches/examples/subject.rs",
        include_str!("../examples/subject.rs"),
    );
    released.example("benchmarks", "subject", "release")
}

/// The release's own `examples/inbox_subject.rs`.
pub fn build_released_inbox() -> PathBuf {
    Released::check_out().example("benchmarks", "inbox_subject", "release")
}
