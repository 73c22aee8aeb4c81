//! The `tower-webhook` command line.

mod capture;
mod cli;
mod error;
mod gateway;
mod loopback;
mod views;
mod webhook_id;

fn main() -> std::process::ExitCode {
    cli::run()
}
