//! The store in Redis.

mod link;
mod store;

pub use self::store::RedisStore;
