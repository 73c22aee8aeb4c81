//! The `tower-webhook` command line.

mod capture;
mod cli;
mod error;
mod gateway;
mod loopback;
mod views;
mod webhook_id;

/// The gateway frees much of its memory on another thread, which glibc's allocator does slowly.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    cli::run()
}
