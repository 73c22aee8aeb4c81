//! A mutex that a panic does not poison.

pub(crate) use std::sync::MutexGuard;
use std::sync::PoisonError;

/// One delivery's panic must not fail every later one. `parking_lot`'s mutex would do too, but our
/// public types would then no longer be `UnwindSafe`.
#[derive(Debug, Default)]
pub(crate) struct Mutex<T>(std::sync::Mutex<T>);

impl<T> Mutex<T> {
    pub(crate) const fn new(value: T) -> Self {
        Self(std::sync::Mutex::new(value))
    }

    pub(crate) fn lock(&self) -> MutexGuard<'_, T> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
