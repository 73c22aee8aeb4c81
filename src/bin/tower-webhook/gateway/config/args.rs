//! The options and variables of `serve`. They describe one endpoint, or complete a file.

use std::fmt::Display;
use std::net::Ipv4Addr;
use std::path::PathBuf;
use std::str::FromStr;

use clap::ArgMatches;
use clap::parser::ValueSource;

use super::file::{Config, EndpointConfig, Mode, SaveRejected, option_name};
use super::fixed_headers::FixedHeaders;
use super::values::{Address, Database, Source, Switch};
use crate::Error;
use crate::cli::options::{Options, Variable, secrets_variable, var};
use crate::toml_file::TomlFile;

/// The values are parsed later, because clap would print a bad value, and would not treat a blank
/// value as unset.
#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("endpoints").required(true))]
pub struct Args {
    /// The application's URL, for one endpoint
    #[arg(long, value_name = "URL", group = "endpoints")]
    forward: Option<String>,
    /// A TOML file that describes any number of endpoints
    #[arg(long, value_name = "FILE", group = "endpoints")]
    pub config: Option<PathBuf>,
    /// Check the settings and the secrets, and start nothing
    #[arg(long)]
    pub check: bool,

    /// The address for senders [default: 0.0.0.0:$PORT if PORT is set, else 127.0.0.1:3000]
    #[arg(long, env = "LISTEN", value_name = "ADDRESS")]
    listen: Option<String>,
    /// The address of /healthz, /readyz and /metrics [default: none]
    #[arg(long, env = "METRICS_LISTEN", value_name = "ADDRESS")]
    metrics_listen: Option<String>,
    /// The inbox: sqlite://PATH or postgres://... [default: sqlite://webhooks.db]
    #[arg(
        long,
        env = "WEBHOOK_INBOX",
        hide_env_values = true,
        value_name = "URL"
    )]
    inbox: Option<String>,
    /// Scopes in the inbox that another process serves, or that you have given up
    #[arg(long, env = "WEBHOOK_OTHER_SCOPES", value_name = "SCOPES")]
    other_scopes: Option<String>,
    /// Serve the scopes even if they belong to another service, whose events this one then gets
    #[arg(long)]
    take_over: bool,
    /// The maximum number of open connections from senders [default: 4096]
    #[arg(long, value_name = "NUMBER")]
    max_connections: Option<String>,
    /// How long an idle connection stays open. Keep it above your proxy's [default: 75s]
    #[arg(long, value_name = "TIME")]
    idle_timeout: Option<String>,
    /// How long to wait for work in progress after SIGTERM [default: 20s]
    #[arg(long, value_name = "TIME")]
    stop_timeout: Option<String>,
    /// Save the last 100 rejected requests here, for `verify`
    #[arg(long, value_name = "FOLDER")]
    save_rejected: Option<PathBuf>,
    /// Print a secret that a handshake offers, as Notion's does [default: on if the output is a terminal]
    #[arg(long, env = "WEBHOOK_SHOW_OFFERED_SECRET", value_name = "on|off")]
    show_offered_secret: Option<String>,

    /// The endpoint's path [default: /webhooks]
    #[arg(long, conflicts_with = "config")]
    path: Option<String>,
    /// Store no events, and give the sender the application's answer
    #[arg(long, conflicts_with = "config")]
    direct: bool,
    /// Allow --direct for a sender that does not retry, although a failed event is then lost
    #[arg(long, conflicts_with = "config")]
    danger_lose_events: bool,
    /// Forward every request directly (on), or store every one (off) [default: depends on the sender]
    #[arg(long, conflicts_with = "config", value_name = "on|off")]
    direct_answers: Option<String>,
    /// A header for the application: 'Host: shop.example' or 'Authorization: { env = "TOKEN" }'
    #[arg(long = "header", conflicts_with = "config", value_name = "HEADER")]
    headers: Vec<String>,
    /// The endpoint's name in the inbox and the store [default: the scheme's name]
    #[arg(long, env = "WEBHOOK_SCOPE")]
    scope: Option<String>,
    /// A name for the application, if the replicas of this gateway forward to different URLs
    #[arg(long, conflicts_with = "config", value_name = "NAME")]
    service: Option<String>,
    /// The dedup store: memory, or a URL [default if all requests go directly: the inbox's database]
    #[arg(
        long,
        env = "WEBHOOK_STORE",
        hide_env_values = true,
        value_name = "URL"
    )]
    store: Option<String>,
    /// The delays between attempts [default: 5s,30s,5m,30m,2h,5h,10h,10h]
    #[arg(long, env = "WEBHOOK_RETRIES", value_name = "DELAYS")]
    retries: Option<String>,
    /// The maximum number of events forwarded at the same time [default: 64, or 4096 with --direct]
    #[arg(long, value_name = "NUMBER")]
    concurrency: Option<String>,
    /// How long the application may take to answer [default: 30s]
    #[arg(long, value_name = "TIME")]
    timeout: Option<String>,
    /// The maximum body size [default: depends on the sender, usually 2MiB]
    #[arg(long, value_name = "SIZE")]
    body_limit: Option<String>,
}

impl Args {
    pub fn config(&self, file: Option<&TomlFile>, options: &Options) -> Result<Config, Error> {
        let mut config = match file {
            Some(file) => file.parse_naming_fields()?,
            None => Config {
                endpoint: vec![self.only_endpoint(options)?],
                ..Config::default()
            },
        };
        config.listen = match parse("listen", &self.listen)?.or(config.listen) {
            None => parse("PORT", &var("PORT"))?
                .map(|port: u16| Address((Ipv4Addr::UNSPECIFIED, port).into())),
            address => address,
        };
        config.metrics_listen =
            parse("metrics_listen", &self.metrics_listen)?.or(config.metrics_listen);
        config.inbox = parse("inbox", &self.inbox)?
            .map(Database::Url)
            .or(config.inbox);
        config.other_scopes = parse("other_scopes", &self.other_scopes)?.or(config.other_scopes);
        config.takes_over = self.take_over;
        config.max_connections =
            parse("max_connections", &self.max_connections)?.or(config.max_connections);
        config.idle_timeout = parse("idle_timeout", &self.idle_timeout)?.or(config.idle_timeout);
        config.stop_timeout = parse("stop_timeout", &self.stop_timeout)?.or(config.stop_timeout);
        if let Some(folder) = &self.save_rejected {
            config
                .save_rejected
                .get_or_insert_with(SaveRejected::default)
                .folder = folder.clone();
        }
        for endpoint in &mut config.endpoint {
            self.complete(endpoint, options)?;
        }
        Ok(config)
    }

    pub fn show_offered_secret(&self) -> Result<Option<bool>, Error> {
        let switch = parse("WEBHOOK_SHOW_OFFERED_SECRET", &self.show_offered_secret)?;
        Ok(switch.map(|Switch(is_on)| is_on))
    }

    fn only_endpoint(&self, options: &Options) -> Result<EndpointConfig, Error> {
        let secrets = match &options.secrets_file {
            Some(path) => Some(Source::File(path.clone())),
            None => source("WEBHOOK_SECRETS")?,
        };
        let from_env = |name: &str| var(name).map(|_| Source::Env(name.to_owned()));
        let challenge = parse("WEBHOOK_CHALLENGE", &var("WEBHOOK_CHALLENGE"))?;
        let direct_answers = parse("direct_answers", &self.direct_answers)?;
        let headers = FixedHeaders::from_options(&self.headers);
        Ok(EndpointConfig {
            path: self.path.clone().unwrap_or("/webhooks".into()),
            scheme: options.scheme.clone(),
            forward: parse("forward", &self.forward)?.ok_or("--forward needs a URL")?,
            secrets,
            forward_secret: None,
            headers: headers.map_err(|error| format!("--header: {error}"))?,
            direct_answers: direct_answers.map(|Switch(is_on)| is_on),
            danger_lose_events: self.danger_lose_events,
            mode: if self.direct {
                Mode::Direct
            } else {
                Mode::Inbox
            },
            scope: parse("scope", &self.scope)?.or(Some(options.scheme.name().to_owned())),
            service: parse("service", &self.service)?,
            store: None,
            retries: parse("retries", &self.retries)?,
            concurrency: None,
            timeout: None,
            body_limit: None,
            response_limit: None,
            public_origin: None,
            endpoint_id: parse("endpoint_id", &options.endpoint_id)?,
            challenge: challenge.map(|Switch(is_on)| is_on),
            verify_token: from_env("WEBHOOK_VERIFY_TOKEN"),
            key_credentials: from_env("WEBHOOK_KEY_CREDENTIALS"),
        })
    }

    /// Fills in what an endpoint leaves out.
    fn complete(&self, endpoint: &mut EndpointConfig, options: &Options) -> Result<(), Error> {
        fn fill<T>(setting: &mut Option<T>, default: Option<T>) {
            *setting = setting.take().or(default);
        }
        if endpoint.mode == Mode::Inbox {
            fill(&mut endpoint.retries, parse("retries", &self.retries)?);
        }
        fill(
            &mut endpoint.forward_secret,
            source("WEBHOOK_FORWARD_SECRET")?,
        );
        fill(
            &mut endpoint.store,
            parse("store", &self.store)?.map(Database::Url),
        );
        fill(
            &mut endpoint.concurrency,
            parse("concurrency", &self.concurrency)?,
        );
        fill(&mut endpoint.timeout, parse("timeout", &self.timeout)?);
        fill(
            &mut endpoint.body_limit,
            parse("body_limit", &self.body_limit)?,
        );
        fill(
            &mut endpoint.public_origin,
            parse("public_origin", &options.public_origin)?,
        );
        Ok(())
    }
}

/// Refuses an option that would have no effect beside `--config`. clap's `conflicts_with` would also
/// refuse its variable, which may be set for another subcommand.
pub fn refuse_unused_options(program: &ArgMatches) -> Result<(), Error> {
    let serve = program.subcommand_matches("serve");
    let is_typed =
        |id: &str| serve.and_then(|serve| serve.value_source(id)) == Some(ValueSource::CommandLine);
    let unused = [
        ("preset", "--scheme", "scheme"),
        ("scheme_file", "--scheme-file", "scheme"),
        ("secrets_file", "--secrets-file", "secrets"),
        ("endpoint_id", "--endpoint-id", "endpoint_id"),
        ("scope", "--scope", "scope"),
    ];
    match unused.iter().find(|(id, ..)| is_typed(id)) {
        Some((_, option, field)) if is_typed("config") => Err(format!(
            "{option} works only with --forward; with --config, set `{field}` in the [[endpoint]]"
        )
        .into()),
        _ => Ok(()),
    }
}

/// The variable `name`, or the file that `name_FILE` names.
fn source(name: &str) -> Result<Option<Source>, Error> {
    Ok(secrets_variable(name)?.map(|variable| match variable {
        Variable::Text => Source::Env(name.to_owned()),
        Variable::File(path) => Source::File(path),
    }))
}

fn parse<T: FromStr<Err: Display>>(field: &str, text: &Option<String>) -> Result<Option<T>, Error> {
    let name = option_name(field);
    match text.as_deref().map(str::trim) {
        None | Some("") => Ok(None),
        Some(text) if text.starts_with(['"', '\'']) && text.ends_with(['"', '\'']) => {
            Err(format!("{name} is still in quotes; remove them").into())
        }
        Some(text) => match text.parse() {
            Ok(value) => Ok(Some(value)),
            Err(error) => Err(format!("{name}: {error}").into()),
        },
    }
}
