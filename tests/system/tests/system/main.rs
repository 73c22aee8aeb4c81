//! Real processes and real servers. A test that needs more than Rust is ignored, with what it
//! needs as the reason; `cargo test --workspace -- --ignored` runs those.

#![cfg(unix)]

mod chaos;
mod cli_check;
mod cli_send;
mod cli_usage;
mod cli_verify;
mod commit;
mod examples;
mod interop;
mod metrics;
mod pooler;
mod postgres;
mod redis;
mod replicas;
mod support;
mod template;
