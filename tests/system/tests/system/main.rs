//! Real processes and real servers. A test that needs more than Rust is ignored, with what it
//! needs as the reason; `cargo test --workspace -- --ignored` runs those.

#![cfg(unix)]

mod chaos;
mod cli_captures;
mod cli_check;
mod cli_forget;
mod cli_gateway;
mod cli_handshakes;
mod cli_send;
mod cli_usage;
mod cli_verify;
mod commit;
mod console;
mod examples;
mod inbox;
mod install;
mod interop;
mod load;
mod metrics;
mod new;
mod packages;
mod pooler;
mod postgres;
mod postgres_batches;
mod recovery;
mod redis;
mod released;
mod replicas;
mod senders;
mod serve;
mod sqlite;
mod start_up;
mod support;
mod template;
