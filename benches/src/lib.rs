//! What the benchmarks share. `docs/performance.md` and `docs/security.md` have their results.

pub mod backend;
pub mod chart;
pub mod contenders;
pub mod subjects;
pub mod workload;

pub fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

/// One thread, so that a time is the work of one core.
pub fn runtime() -> tokio::runtime::Runtime {
    tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .unwrap()
}

/// A figure of the process's status, such as `VmRSS` for its resident memory or `VmHWM` for the peak.
pub fn memory_kib(process: &system_tests::Process, name: &str) -> u64 {
    let status = std::fs::read_to_string(format!("/proc/{}/status", process.id())).unwrap();
    let line = status.lines().find(|line| line.starts_with(name)).unwrap();
    line.split_whitespace().nth(1).unwrap().parse().unwrap()
}
