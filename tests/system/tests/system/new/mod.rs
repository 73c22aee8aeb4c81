//! `tower-webhook new`, and the projects that it writes.

mod folders;
mod receivers;
mod rig;
mod rust;
