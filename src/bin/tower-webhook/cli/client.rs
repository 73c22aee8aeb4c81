//! Posts requests to the one URL that the user named.
//!
//! It uses `ureq`, and not the gateway's client, because people expect a tool in a terminal to obey
//! the proxy variables and the platform's certificate settings.

use std::io::Read;
use std::time::{Duration, Instant};

use anstream::println;
use bytes::Bytes;
use http::header::LOCATION;
use http::{HeaderMap, Method, Request, StatusCode, Uri};
use serde_json::{Value, json};
use tower_webhook::Signer;
use ureq::config::Config;
use ureq::tls::{RootCerts, TlsConfig};
use ureq::unversioned::resolver::{DefaultResolver, ResolvedSocketAddrs, Resolver};
use ureq::unversioned::transport::{DefaultConnector, NextTimeout};
use ureq::{Agent, Proxy};

use crate::cli::options::CommonOptions;
use crate::error::Error;
use crate::loopback;
use crate::views::output::{BAD, GOOD, printable};

const ANSWER_BYTES: u64 = 400;

#[derive(clap::Args)]
pub struct Destination {
    /// The endpoint, such as http://localhost:3000/webhooks
    #[arg(value_parser = parse_url)]
    url: Uri,
    /// How long to wait for each answer
    #[arg(long, value_name = "SECONDS", default_value_t = 30, value_parser = clap::value_parser!(u16).range(1..))]
    timeout: u16,
}

pub struct EndpointAnswer {
    pub status: StatusCode,
    pub time: Duration,
    /// The start of the body.
    pub body: String,
    pub location: Option<String>,
    pub headers: HeaderMap,
}

impl EndpointAnswer {
    pub fn to_json(&self) -> Value {
        json!({
            "status": self.status.as_u16(),
            "seconds": self.time.as_secs_f64(),
            "body": self.body,
            "location": self.location,
        })
    }

    pub fn print(&self) {
        let status = self.status;
        let style = if status.is_success() { GOOD } else { BAD };
        println!(
            "{style}{status}{style:#} in {:.1} ms",
            self.time.as_secs_f64() * 1e3
        );
        if let Some(location) = self.location.as_ref().filter(|_| status.is_redirection()) {
            println!(
                "  not followed, since senders do not follow redirects: {}",
                printable(location)
            );
        }
        if !self.body.is_empty() {
            println!("  {}", printable(&self.body));
        }
    }
}

impl Destination {
    pub fn url(&self) -> &Uri {
        &self.url
    }

    pub fn origin(&self) -> String {
        let authority = self
            .url
            .authority()
            .map_or("", |authority| authority.as_str());
        format!(
            "{}://{}",
            self.url.scheme_str().unwrap_or_default(),
            authority.rsplit('@').next().unwrap_or_default()
        )
    }

    /// A signer for this endpoint's public URL.
    pub fn signer(&self, options: &CommonOptions, secrets: &[String]) -> Result<Signer, Error> {
        let origin = options
            .public_origin
            .clone()
            .unwrap_or_else(|| self.origin());
        // Report a bad origin or endpoint id here. Otherwise the user would see only a confusing
        // 401.
        options
            .verifier(&options.scheme, &origin)
            .secrets(secrets)
            .build()?;
        let url = format!(
            "{}{}",
            origin.trim().trim_end_matches('/'),
            self.url.path_and_query().map_or("/", |path| path.as_str())
        );
        // The variable may be meant for another endpoint, whose sender has such a token.
        let token = options
            .config
            .get::<String>("verify_token")?
            .unwrap_or_default();
        let scheme = options.scheme.clone().with_verify_token(&token);
        let scheme = scheme.unwrap_or_else(|_| options.scheme.clone());
        let signer = Signer::new(scheme, secrets)?.with_url(url);
        Ok(options
            .endpoint_id
            .as_ref()
            .map_or_else(|| signer.clone(), |id| signer.with_endpoint_id(id)))
    }

    /// Where `request` goes: to this host, with the path and query that were signed.
    pub fn url_for(&self, request: &Request<Bytes>) -> Result<Uri, Error> {
        let mut parts = self.url.clone().into_parts();
        parts.path_and_query = request.uri().path_and_query().cloned();
        Ok(Uri::from_parts(parts)?)
    }

    /// Posts on a new connection, and does not follow redirects, because senders do not.
    pub fn post(&self, request: &Request<Bytes>) -> Result<EndpointAnswer, Error> {
        let proxy = self.proxy();
        let config = Agent::config_builder()
            .proxy(proxy.clone())
            .max_redirects(0)
            .http_status_as_error(false)
            .timeout_global(Some(Duration::from_secs(self.timeout.into())))
            .user_agent(concat!("tower-webhook/", env!("CARGO_PKG_VERSION")))
            .tls_config(
                TlsConfig::builder()
                    .root_certs(RootCerts::PlatformVerifier)
                    .build(),
            )
            .build();
        let agent = Agent::with_parts(config, DefaultConnector::new(), LocalhostResolver);
        let mut outgoing = request.clone().map(|_| &request.body()[..]);
        *outgoing.uri_mut() = self.url_for(request)?;

        let start = Instant::now();
        let response = match *request.method() {
            Method::GET | Method::HEAD if request.body().is_empty() => {
                agent.run(outgoing.map(|_| ()))
            }
            _ => agent.run(outgoing),
        };
        let route = proxy.map_or(String::new(), |proxy| {
            format!(" through the proxy {}:{}", proxy.host(), proxy.port())
        });
        let response = response
            .map_err(|error| format!("no answer from {}{route}: {error}", self.origin()))?;
        let time = start.elapsed();
        let (head, body) = response.into_parts();
        let mut start_of_body = Vec::new();
        // Only the status decides the result. If the body ends early, show the part that arrived.
        let _ = body
            .into_reader()
            .take(ANSWER_BYTES)
            .read_to_end(&mut start_of_body);
        Ok(EndpointAnswer {
            status: head.status,
            time,
            body: String::from_utf8_lossy(&start_of_body).trim().to_owned(),
            location: head
                .headers
                .get(LOCATION)
                .map(|value| String::from_utf8_lossy(value.as_bytes()).into_owned()),
            headers: head.headers,
        })
    }

    /// A proxy would look for a loopback host on its own machine.
    fn proxy(&self) -> Option<Proxy> {
        let is_local = self.url.host().is_some_and(loopback::is_loopback);
        Proxy::try_from_env().filter(|proxy| !is_local && !proxy.is_no_proxy(&self.url))
    }
}

/// Resolves the names of loopback itself, and leaves the others to the system.
#[derive(Debug)]
struct LocalhostResolver;

impl Resolver for LocalhostResolver {
    fn resolve(
        &self,
        url: &Uri,
        config: &Config,
        timeout: NextTimeout,
    ) -> Result<ResolvedSocketAddrs, ureq::Error> {
        let Some(addresses) = url.host().and_then(loopback::addresses) else {
            return DefaultResolver::default().resolve(url, config, timeout);
        };
        let is_https = url.scheme_str() == Some("https");
        let port = url.port_u16().unwrap_or(if is_https { 443 } else { 80 });
        let mut resolved = self.empty();
        for address in addresses {
            resolved.push((address, port).into());
        }
        Ok(resolved)
    }
}

fn parse_url(text: &str) -> Result<Uri, &'static str> {
    let url = text
        .trim()
        .parse::<Uri>()
        .ok()
        .filter(|url| matches!(url.scheme_str(), Some("http" | "https")));
    url.ok_or("a URL must start with http:// or https://, and contain no spaces")
}
