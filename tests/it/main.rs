//! The library through its public API. Tests of binaries and of real stores are in `tests/system`.

mod body;
mod challenge;
mod claims;
mod connections;
mod custom_schemes;
mod dedup;
mod dedup_keys;
mod lifecycle;
mod load;
mod memory_store;
mod model;
#[cfg(feature = "moka")]
mod moka_store;
mod mounting;
mod options;
mod outcomes;
mod pasted_secrets;
mod presets;
#[cfg(feature = "ed25519")]
mod public_keys;
mod secrets;
mod secrets_file;
mod signatures;
mod signer;
mod support;
#[cfg(feature = "moka")]
mod tenant_cache;
mod tenants;
mod timestamps;
mod urls;
mod vectors;
