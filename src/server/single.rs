//! A server with one endpoint, whose settings are environment variables.

use std::convert::Infallible;
use std::env;
use std::net::SocketAddr;

use axum_core::BoxError;
use axum_core::body::Body;
use http::{Request, Response};
use tower_service::Service;

use super::config::Config;
use super::endpoint::EndpointBuilder;
use super::lifecycle::Server;
use crate::error::ConfigError;
use crate::scheme::{Scheme, SenderRetries};
use crate::sign::Signer;
use crate::store::DatabaseKind;

/// Serves `handler` at `/webhooks` until the process gets SIGTERM or Ctrl-C.
///
/// `WEBHOOK_SCHEME` names the sender, `WEBHOOK_SECRETS` has its secrets, and `LISTEN` is the
/// address. The template's `SETTINGS.md` lists the other variables. A sender that may not retry gets an
/// [inbox](crate::inbox), unless `WEBHOOK_INBOX` is `off`. On loopback with no secret, it makes a
/// random one, and prints a signed request to try.
///
/// # Errors
///
/// Fails if the server cannot start. The error names the variable at fault.
pub async fn serve<S>(handler: S) -> Result<(), ConfigError>
where
    S: Service<Request<Body>, Response = Response<Body>, Error = Infallible, Future: Send>
        + Clone
        + Send
        + Sync
        + 'static,
{
    let mut config = Config::from_env();
    let scheme = config.scheme()?;
    choose_storage(&mut config, &scheme)?;
    let mut server = Server::new(&config)?;
    let address = server.listen(None)?;
    let trial_secret = is_trial(&config, &scheme, address)?.then(|| scheme.generate_secret());
    let trial_secret = trial_secret.transpose()?;
    if let Some(secret) = &trial_secret {
        config.set_default("secrets", secret);
        config.set_default("public_origin", &format!("http://{address}"));
        config.set_default("show_offered_secret", "on");
    }
    server.add(EndpointBuilder::new(&config, scheme.clone(), handler)?)?;
    if let Some(secret) = trial_secret {
        let origin: String = config.require("public_origin")?;
        let url = format!("{}/webhooks", origin.trim_end_matches('/'));
        let printed = print_trial(&Signer::new(scheme, [secret])?.with_url(url), address);
        printed.map_err(|error| ConfigError::new(error.to_string()))?;
    }
    server.run().await
}

/// Decides whether there is an inbox, and where. Without one, an event whose handler fails once is
/// lost unless the sender retries.
fn choose_storage(config: &mut Config, scheme: &Scheme) -> Result<(), ConfigError> {
    let store = config.database("store")?.filter(|url| !url.is_in_memory());
    ConfigError::ensure(
        store.is_none() || config.is_given("scope"),
        "WEBHOOK_STORE needs WEBHOOK_SCOPE, a name that no other endpoint on that store has, or \
         they would drop each other's events; keys that were stored without one have the scope \
         `default`",
    )?;
    config.set_default("scope", "default");

    let is_named = config.is_given("inbox");
    let is_off = config
        .require::<String>("inbox")?
        .eq_ignore_ascii_case("off");
    if is_off || !is_named && sender_retries(scheme) {
        config.unset("inbox");
        config.set_default("mode", "direct");
        // An open request may take 20 s, and its handler may then go on for 25 s.
        config.set_default("stop_timeout", "45s");
        return ConfigError::ensure(
            !config.is_given("retries"),
            "WEBHOOK_RETRIES needs WEBHOOK_INBOX, since only an inbox retries",
        );
    }
    config.set_default("stop_timeout", "25s");
    if !is_named {
        let need = format!("{} may not retry, so it needs an inbox", scheme.name());
        if let Some(url) = store {
            // With a file for each replica, they would not know of each other's events.
            ConfigError::ensure(
                url.kind() != DatabaseKind::Redis,
                format_args!(
                    "{need}, which Redis cannot hold; set WEBHOOK_INBOX to a postgres:// or \
                     sqlite:// URL, or to off if you accept that a failed event is lost"
                ),
            )?;
            config.copy("store", "inbox");
        }
        tracing::info!("{need}");
    }
    if let Some(requests) = scheme.direct_requests() {
        tracing::info!("{requests} go directly to the handler, and are not stored");
    }
    Ok(())
}

/// The specification of Standard Webhooks asks its senders to retry.
fn sender_retries(scheme: &Scheme) -> bool {
    match scheme.sender_retries() {
        SenderRetries::Unknown => scheme.name() == "standard",
        known => known == SenderRetries::Automatic,
    }
}

/// Whether to run with a random secret, which is only for someone who has set none on purpose.
fn is_trial(config: &Config, scheme: &Scheme, address: SocketAddr) -> Result<bool, ConfigError> {
    if config.is_given("secrets") || config.is_given("secrets_file") {
        return Ok(false);
    }
    let names = ["WEBHOOK_SECRETS", "WEBHOOK_SECRETS_FILE"];
    ConfigError::ensure(
        names.iter().all(|name| env::var_os(name).is_none()),
        "WEBHOOK_SECRETS or WEBHOOK_SECRETS_FILE is set, but empty",
    )?;
    if scheme.fetches_keys() {
        return Ok(false);
    }
    ConfigError::ensure(
        address.ip().is_loopback(),
        format_args!("set WEBHOOK_SECRETS or WEBHOOK_SECRETS_FILE: {address} is not loopback"),
    )?;
    config.refuse_stray_secret().map(|()| true)
}

/// The test event has no single quote in it, so single quotes are enough to quote it for the shell.
fn print_trial(signer: &Signer, address: SocketAddr) -> Result<(), BoxError> {
    let request = signer.sign_test_event()?;
    println!(
        "No secret is set, so this run has a random one. To send it a signed event, paste this now:\n"
    );
    println!("curl -i 'http://{address}/webhooks' \\");
    for (name, value) in request.headers() {
        println!("  -H '{name}: {}' \\", value.to_str()?);
    }
    println!("  --data-raw '{}'\n", str::from_utf8(request.body())?);
    Ok(())
}
