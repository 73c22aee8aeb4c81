//! What an operator does with an inbox: look at its events, and retry, replay or delete them.

mod change;
mod pause;
mod read;
