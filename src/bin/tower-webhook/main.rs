//! The `tower-webhook` command line.

mod capture;
mod cli;
mod error;
mod gateway;
mod loopback;
mod views;
mod webhook_id;

/// The gateway frees much of its memory on another thread. jemalloc lets that thread use it again at
/// once, while it is in the CPU's cache. glibc and mimalloc send it back to the first thread.
#[cfg(target_os = "linux")]
#[global_allocator]
static ALLOCATOR: tikv_jemallocator::Jemalloc = tikv_jemallocator::Jemalloc;

fn main() -> std::process::ExitCode {
    cli::run()
}
