//! Connections and transactions on a SQLite file.

mod commit;
mod errors;
mod file;
mod memory;
mod open;
mod reserve;
mod thread;

pub(crate) use self::memory::MemoryDatabase;
pub(crate) use self::open::{STORE_SCHEMA, SqliteSource, create_private_file};
