//! `secret`: makes a secret or a key pair.

use anstream::println;
use base64::prelude::{BASE64_STANDARD, Engine as _};
use serde_json::json;
use tower_webhook::Signer;

use crate::cli::options::CommonOptions;
use crate::error::Error;

#[derive(clap::Args)]
pub struct SecretArgs {
    /// Generate an Ed25519 key pair; a sender that uses only key pairs gets a key pair even without
    /// this option
    #[arg(long)]
    key_pair: bool,
}

pub fn run(args: &SecretArgs, options: &CommonOptions) -> Result<bool, Error> {
    let scheme = &options.scheme;
    let usual = scheme.generate_secret()?;
    let secret = if args.key_pair && !usual.starts_with("whsk_") {
        let mut seed = [0; 32];
        getrandom::fill(&mut seed)
            .map_err(|error| format!("cannot get random bytes for a key: {error}"))?;
        format!("whsk_{}", BASE64_STANDARD.encode(seed))
    } else {
        usual
    };
    let signer = Signer::new(scheme.clone(), [&secret])
        .map_err(|_| format!("{} has no key pairs; leave out --key-pair", scheme.name()))?;

    match (signer.public_key(), options.json) {
        (None, false) => println!("{secret}"),
        (None, true) => println!("{}", json!({ "secret": secret })),
        (Some(public), false) => {
            println!("private key, to sign with:  {secret}\npublic key, for receivers:  {public}")
        }
        (Some(public), true) => {
            println!("{}", json!({ "private_key": secret, "public_key": public }))
        }
    }
    Ok(true)
}
