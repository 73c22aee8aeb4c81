//! The store in SQLite.

mod calls;
mod store;

pub use self::store::SqliteStore;
