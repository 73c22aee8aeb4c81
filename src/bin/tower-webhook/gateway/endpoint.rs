//! Checks one endpoint's settings, reads its secrets, and makes its layer.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use http::header::HOST;
use http::{HeaderMap, HeaderValue, Uri};
use sha2::{Digest, Sha256};
use tower_webhook::inbox::Worker;
use tower_webhook::{
    HttpsKeySource, Scheme, Secrets, SenderRetries, Signer, Verifier, WebhookLayer,
    WebhookLayerBuilder,
};

use super::config::file::{BadSetting, EndpointConfig, Mode};
use super::config::values::{Database, Source};
use super::forward::handler::{Forward, Forwarder};
use super::forward::target::{Target, TargetUrl};
use super::storage::DatabaseUrl;
use super::summary::Summary;
use crate::Error;
use crate::views::report::Reporter;

const TIMEOUT: Duration = Duration::from_secs(30);
const RESPONSE_LIMIT: usize = 1 << 20;
/// How many events of a backlog are forwarded at the same time. The application that gets them has
/// often just started.
const CONCURRENCY: usize = 64;

/// An endpoint that lacks only its databases.
pub struct EndpointPlan {
    pub summary: Summary,
    pub layer: WebhookLayerBuilder,
    pub store: Option<DatabaseUrl>,
    pub forward: Forward,
    /// There is none in direct mode.
    pub worker: Option<Worker<Forward>>,
    /// How many connections to the application the worker may open.
    pub worker_concurrency: usize,
}

impl EndpointPlan {
    pub fn new(
        config: &EndpointConfig,
        inbox: &DatabaseUrl,
        reporter: Reporter,
    ) -> Result<Self, BadSetting> {
        let path = path(&config.path).map_err(bad("path"))?;
        let scope = scope(config.scope.as_deref().unwrap_or(&path)).map_err(bad("scope"))?;
        let scheme = scheme(config)?;
        let is_all_direct = config.mode == Mode::Direct || answers_all_directly(&scheme);
        if is_all_direct {
            refuse_loss(config)?;
        }
        let timeout = config.timeout.map_or(TIMEOUT, |time| time.0);
        let response_limit = config.response_limit.map_or(RESPONSE_LIMIT, |size| size.0);
        let secrets = config
            .secrets
            .as_ref()
            .map(|source| source.secrets(&scheme));
        let secrets = secrets.transpose().map_err(bad("secrets"))?;
        check_origin_and_id(config, &scheme)?;
        let layer = || -> Result<WebhookLayerBuilder, BadSetting> {
            // The HTTP client's timeout should end an attempt first, because its error is clearer.
            let builder =
                verification(config, &scheme, secrets.clone())?.handler_timeout(timeout * 2);
            Ok(limits(builder, config)
                .scope(&scope)
                .on_outcome(move |outcome| reporter.outcome(outcome)))
        };
        // Any remaining error comes from the scheme, such as a window that is too long for the
        // retention.
        layer()?.build().map_err(bad("scheme"))?;

        let forward = Forward(Arc::new(Forwarder {
            signer: signer(config).map_err(bad("forward_secret"))?,
            target: Target::new(config.forward.clone(), timeout, response_limit)
                .map_err(bad("forward"))?,
            scheme: scheme.clone(),
            scope: scope.clone(),
            fixed_headers: config.headers.read().map_err(bad("headers"))?,
            reporter,
        }));
        let store = config.store.as_ref().map(Database::url);
        let store = store.transpose().map_err(bad("store"))?;
        // A store in the database costs two more writes for each stored event. A sender that mixes
        // both kinds does not send a direct request again later, so memory is enough for those.
        let store = store.or_else(|| is_all_direct.then(|| inbox.clone()));
        let concurrency = config.concurrency.map_or(CONCURRENCY, usize::from);
        let worker = match (config.mode, &config.retries) {
            (Mode::Inbox, retries) => Some(
                Worker::new(forward.clone())
                    .retries(retries.clone().unwrap_or_default())
                    .concurrency(concurrency),
            ),
            (Mode::Direct, None) => None,
            (Mode::Direct, Some(_)) => {
                return Err(BadSetting::new(
                    "retries",
                    "in direct mode the sender retries, and the gateway does not",
                ));
            }
        };
        Ok(Self {
            layer: layer()?,
            summary: Summary {
                path,
                scope,
                scheme: scheme.name().to_owned(),
                sender: scheme.sender().to_owned(),
                mode: config.mode,
                is_all_direct,
                direct_requests: match config.mode {
                    Mode::Inbox => scheme.direct_requests().map(str::to_owned),
                    Mode::Direct => Some("all requests".to_owned()),
                },
                store: store.as_ref().map(DatabaseUrl::to_string),
                forward: config.forward.to_string(),
                service: config
                    .service
                    .clone()
                    .unwrap_or_else(|| service(&config.forward, &forward.0.fixed_headers)),
                signed: forward.0.signer.is_some(),
            },
            store,
            forward,
            worker_concurrency: if worker.is_some() { concurrency } else { 0 },
            worker,
        })
    }
}

fn bad<E: fmt::Display>(field: &'static str) -> impl Fn(E) -> BadSetting {
    move |cause| BadSetting::new(field, cause)
}

fn path(text: &str) -> Result<String, &'static str> {
    let text = text.trim();
    let is_path = text.starts_with('/') && text.parse::<Uri>().is_ok_and(|uri| uri.path() == text);
    (is_path && text.is_ascii() && !text.contains(['{', '*']))
        .then(|| text.to_owned())
        .ok_or("it must be one exact path that starts with a slash, such as /github")
}

/// Validates a scope, which must be a valid header value because it is sent in a header.
fn scope(text: &str) -> Result<String, &'static str> {
    let text = text.trim();
    ((1..=200).contains(&text.len()) && text.is_ascii() && HeaderValue::from_str(text).is_ok())
        .then(|| text.to_owned())
        .ok_or("it must be 1 to 200 printable ASCII characters")
}

fn scheme(config: &EndpointConfig) -> Result<Scheme, BadSetting> {
    let scheme = config.scheme.clone();
    let scheme = match (config.direct_answers, config.mode) {
        (None, _) => scheme,
        (Some(true), _) => scheme.always_direct(),
        (Some(false), Mode::Inbox) => scheme.never_direct(),
        (Some(false), Mode::Direct) => {
            let cause = "in direct mode no request can be stored";
            return Err(BadSetting::new("direct_answers", cause));
        }
    };
    let Some(source) = &config.verify_token else {
        return Ok(scheme);
    };
    let token = source.text().map_err(bad("verify_token"))?;
    scheme
        .with_verify_token(&token)
        .map_err(bad("verify_token"))
}

/// Two applications may differ only in the URL's query or in `Host`. Either may hold a token, so the
/// name has only a short hash of them.
fn service(url: &TargetUrl, headers: &HeaderMap) -> String {
    let host = headers.get(HOST).map(HeaderValue::as_bytes);
    if url.query().is_none() && host.is_none() {
        return url.to_string();
    }
    let parts = [
        url.query().unwrap_or_default().as_bytes(),
        host.unwrap_or_default(),
    ];
    let hash = Sha256::digest(parts.join(&b' '));
    format!("{url} ({})", const_hex::encode(&hash[..2]))
}

fn answers_all_directly(scheme: &Scheme) -> bool {
    scheme.direct_requests() == scheme.clone().always_direct().direct_requests()
}

/// Direct mode leaves the retries to the sender. It loses nothing more than an inbox would if the
/// sender needs every answer anyway.
fn refuse_loss(config: &EndpointConfig) -> Result<(), BadSetting> {
    let scheme = &config.scheme;
    let may_retry = matches!(
        scheme.sender_retries(),
        SenderRetries::Automatic | SenderRetries::Unknown
    );
    let is_allowed = may_retry || config.danger_lose_events || answers_all_directly(scheme);
    if is_allowed {
        return Ok(());
    }
    let cause = format!(
        "{} does not retry every failed event, so direct mode loses events while the application is \
         down; use the inbox, which is the default, or accept the loss with \
         --danger-lose-events or danger_lose_events = true",
        scheme.name()
    );
    Err(BadSetting::new("mode", cause))
}

fn signer(config: &EndpointConfig) -> Result<Option<Signer>, Error> {
    let standard = Scheme::standard();
    match &config.forward_secret {
        Some(source) => Ok(Some(Signer::new(standard.clone(), source.secrets(&standard)?)?)),
        None if config.forward.is_loopback() => Ok(None),
        None => Err("an application that is not on loopback must be able to check that an event comes from the \
            gateway; make a secret with `tower-webhook secret --scheme standard`, and set WEBHOOK_FORWARD_SECRET"
            .into()),
    }
}

/// Checks each setting separately, so that an error names the right one.
fn check_origin_and_id(config: &EndpointConfig, scheme: &Scheme) -> Result<(), BadSetting> {
    let any_secret = scheme.generate_secret().map_err(bad("scheme"))?;
    let trial = || {
        Verifier::builder(scheme.clone())
            .secrets([&any_secret])
            .public_origin(config.public_origin.as_deref().unwrap_or_default())
    };
    trial().build().map_err(bad("public_origin"))?;
    if let Some(id) = &config.endpoint_id {
        trial()
            .endpoint_id(id)
            .build()
            .map_err(bad("endpoint_id"))?;
    }
    Ok(())
}

fn verification(
    config: &EndpointConfig,
    scheme: &Scheme,
    secrets: Option<Secrets>,
) -> Result<WebhookLayerBuilder, BadSetting> {
    let mut builder = WebhookLayer::builder(scheme.clone())
        .public_origin(config.public_origin.as_deref().unwrap_or_default())
        .answer_challenges(config.challenge.unwrap_or(true));
    if let Some(id) = &config.endpoint_id {
        builder = builder.endpoint_id(id);
    }
    match secrets {
        Some(secrets) => Ok(builder.secrets(secrets)),
        None if scheme.fetches_keys() => {
            let https =
                key_source(config.key_credentials.as_ref()).map_err(bad("key_credentials"))?;
            Ok(builder
                .key_source(https.clone())
                .confirm_subscriptions(move |url| https.confirm(url)))
        }
        None => Err(BadSetting::new(
            "secrets",
            "it is not set, and the gateway needs the sender's secret",
        )),
    }
}

fn key_source(credentials: Option<&Source>) -> Result<HttpsKeySource, Error> {
    let https = HttpsKeySource::new()?;
    let Some(credentials) = credentials.map(Source::text).transpose()? else {
        return Ok(https);
    };
    let halves = credentials.split_once(':');
    let (user, password) = halves.ok_or("it must be a client id, a colon and a secret")?;
    Ok(https.with_credentials(user, password))
}

fn limits(mut builder: WebhookLayerBuilder, config: &EndpointConfig) -> WebhookLayerBuilder {
    if let Some(size) = config.body_limit {
        builder = builder.body_limit(size.0);
    }
    match (config.mode, config.concurrency) {
        (Mode::Direct, Some(events)) => builder.max_in_progress(events.get()),
        _ => builder,
    }
}
