//! `serve`: runs the gateway.

use std::path::PathBuf;

use super::options::CommonOptions;
use crate::error::Error;
use crate::gateway;

/// The other options come from the declarations of the settings.
#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("endpoints").args(["forward", "config"]).required(true))]
pub struct ServeArgs {
    /// A TOML file that describes any number of endpoints
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Check the settings and the secrets, and start nothing
    #[arg(long)]
    check: bool,
}

pub fn run(args: &ServeArgs, options: &CommonOptions) -> Result<bool, Error> {
    let mut config = options.config.clone();
    match &args.config {
        Some(path) => config.read_file(path)?,
        None => config.set_default("scope", options.scheme.name()),
    }
    gateway::run(config, args.check, options.json).map(|()| true)
}
