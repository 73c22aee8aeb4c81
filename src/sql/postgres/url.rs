//! Reads the URL of a store or an inbox on Postgres.
//!
//! sqlx logs a parameter that it does not know with its value, which may be a password, and then
//! ignores it. So a misspelt `sslmode` would turn verification off. It gets only what it knows.

use std::env;

use sqlx::ConnectOptions;
use sqlx::postgres::{PgConnectOptions, PgSslMode};

use crate::backend::{StoreError, has_raw_password, invalid_url, raw_password};

const ROOT_CERTIFICATE: [&str; 3] = ["sslrootcert", "ssl-root-cert", "ssl-ca"];
const READ_BY_SQLX: &str = "application_name dbname host hostaddr options password port ssl-cert \
    ssl-key ssl-mode sslcert sslkey sslmode statement-cache-capacity user";
/// These tune another client's pool or sockets, and providers put them in the URLs that they show.
const IGNORED: &str = "channel_binding client_encoding connect_timeout connection_limit \
    fallback_application_name gssencmode keepalives keepalives_count keepalives_idle \
    keepalives_interval pgbouncer pool_timeout socket_timeout sslsni statement_cache_size supa \
    target_session_attrs tcp_user_timeout";

const SEVERAL_HOSTS: &str =
    "it has several hosts; give one name that leads to the primary, or a proxy in front of them";
const SCHEMA: &str = "only some clients read its parameter for the schema; for the schema NAME, \
    write options=-csearch_path%3DNAME, or remove the parameter to use the user's search path";
const KEY_PASSWORD: &str = "sslpassword is not supported; decrypt the client's key with `openssl \
    pkey`, and remove the parameter";

pub(super) fn parse(url: &str) -> Result<PgConnectOptions, StoreError> {
    let invalid = |cause: &str| invalid_url("Postgres", cause);
    let (base, query) = url.trim().split_once('?').unwrap_or((url.trim(), ""));
    if has_raw_password(base) || url.contains('#') {
        return Err(raw_password("Postgres"));
    }
    let hosts = base.split('/').nth(2).and_then(|it| it.rsplit('@').next());
    if hosts.is_some_and(|hosts| hosts.contains(',')) {
        return Err(invalid(SEVERAL_HOSTS));
    }

    let mut kept = form_urlencoded::Serializer::new(String::new());
    let (mut has_root, mut checks_name, mut follows_password) = (false, false, false);
    for (name, value) in form_urlencoded::parse(query.as_bytes()) {
        let is_in = |names: &str| names.split(' ').any(|known| known == name);
        let is_root = ROOT_CERTIFICATE.contains(&&*name);
        match (&*name, &*value) {
            // No name has one, so this is the end of a password.
            _ if name.contains('@') => return Err(raw_password("Postgres")),
            // sqlx has no channel binding. A checked name stops the same attacker.
            ("sslrootcert", "system") | ("channel_binding", "require") => checks_name = true,
            ("host" | "hostaddr" | "port", list) if list.contains(',') => {
                return Err(invalid(SEVERAL_HOSTS));
            }
            _ if is_root || is_in(READ_BY_SQLX) || name.starts_with("options[") => {
                kept.append_pair(&name, &value);
            }
            _ if is_in(IGNORED) => {}
            ("schema" | "currentSchema" | "search_path", _) => return Err(invalid(SCHEMA)),
            ("sslpassword", _) => return Err(invalid(KEY_PASSWORD)),
            // What seems to be a name may then be a part of the password.
            _ if query.contains('@') => return Err(raw_password("Postgres")),
            _ if follows_password => {
                return Err(invalid(
                    "a parameter after the password is unknown; remove it, or write & in the \
                     password as %26",
                ));
            }
            _ => {
                return Err(invalid(&format!(
                    "its parameter {name:?} is unknown; correct it or remove it"
                )));
            }
        }
        has_root |= is_root;
        follows_password |= name == "password";
    }

    let options: PgConnectOptions = format!("{base}?{}", kept.finish())
        .parse()
        .map_err(|error| invalid_url("Postgres", error))?;
    // libpq verifies the server whenever it has a root certificate. sqlx does so only in the modes
    // that start with `verify`.
    let mode = match options.get_ssl_mode() {
        PgSslMode::Disable => PgSslMode::Disable,
        _ if checks_name => PgSslMode::VerifyFull,
        PgSslMode::Allow | PgSslMode::Prefer | PgSslMode::Require if has_root => {
            PgSslMode::VerifyCa
        }
        PgSslMode::Require if env::var_os("PGSSLROOTCERT").is_some() => PgSslMode::VerifyCa,
        mode => mode,
    };
    // PgBouncer refuses a client that asks for `extra_float_digits`, and we read no floats.
    Ok(options
        .ssl_mode(mode)
        .extra_float_digits(None)
        .disable_statement_logging())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_end_of_a_password_is_not_taken_for_an_option() {
        let error = parse("postgres://me:12/hunter2?options[a]@db").unwrap_err();
        assert!(error.to_string().contains("? as %3F"), "{error}");
        assert!(parse("postgres://db/app?options[a]=b@c&user=me@db").is_ok());
    }
}
