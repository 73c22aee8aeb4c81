//! What the benchmarks share. `docs/performance.md` and `docs/security.md` have their results.

pub mod chart;
pub mod contenders;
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
