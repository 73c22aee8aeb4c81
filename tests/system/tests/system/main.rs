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
mod load;
mod metrics;
mod pooler;
mod postgres;
mod postgres_batches;
mod recovery;
mod redis;
mod released;
mod replicas;
mod start_up;
mod support;
mod template;
