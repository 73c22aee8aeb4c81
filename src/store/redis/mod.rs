//! The store in Redis.

mod connection;
mod connector;
mod errors;
mod info;
mod link;
mod store;

pub use self::store::RedisStore;
