//! What an error of Redis means.

use redis::{ErrorKind, RedisError};

use crate::backend::{StoreError, StoreErrorKind};

/// What a server answers that is no longer the primary, or has lost touch with its replicas.
const NOT_PRIMARY: [&str; 3] = ["READONLY", "MASTERDOWN", "NOREPLICAS"];
const REFUSED_LOGIN: [&str; 2] = ["NOAUTH", "WRONGPASS"];
/// Inside a script, a missing permission has no error code, and its text depends on the Redis
/// version.
const DENIED_IN_SCRIPT: [&str; 2] = ["The user executing the script", "ACL failure in script"];

pub(super) fn store_error(error: RedisError) -> StoreError {
    let is_denied =
        has_code(&error, &["NOPERM"]) || DENIED_IN_SCRIPT.iter().any(|text| mentions(&error, text));
    let is_misconfigured = matches!(
        error.kind(),
        ErrorKind::AuthenticationFailed | ErrorKind::InvalidClientConfig
    ) || has_code(&error, &REFUSED_LOGIN)
        || mentions(&error, "certificate");
    let kind = if is_denied || is_misconfigured {
        StoreErrorKind::Config
    } else {
        StoreErrorKind::Unavailable
    };
    StoreError::with_kind(kind, error)
}

/// Returns whether the error means that the connection should be replaced.
pub(super) fn needs_reconnect(error: &RedisError) -> bool {
    error.is_io_error()
        || error.is_unrecoverable_error()
        || has_code(error, &NOT_PRIMARY)
        || has_code(error, &REFUSED_LOGIN)
}

pub(super) fn is_out_of_memory(error: &StoreError) -> bool {
    error
        .get_ref()
        .downcast_ref()
        .is_some_and(|error| has_code(error, &["OOM"]))
}

/// Before version 7, an error inside a script has the code `ERR`, and its own code in the text.
fn has_code(error: &RedisError, codes: &[&str]) -> bool {
    let is_in_text = |code: &str| {
        error
            .detail()
            .is_some_and(|text| text.contains(&format!("-{code} ")))
    };
    codes
        .iter()
        .any(|code| error.code() == Some(code) || is_in_text(code))
}

fn mentions(error: &RedisError, text: &str) -> bool {
    error.to_string().contains(text)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn reply(line: &str) -> RedisError {
        let value = redis::parse_redis_value(format!("-{line}\r\n").as_bytes());
        value
            .and_then(redis::Value::extract_error)
            .expect_err("it is an error")
    }

    /// The servers of the other tests are too new to answer like this.
    #[test]
    fn a_code_inside_a_script_error_of_redis_6_counts() {
        let in_script = |text| {
            reply(&format!(
                "ERR Error running script (call to f_0): @user_script:1: {text}"
            ))
        };
        assert!(needs_reconnect(&in_script(
            "-READONLY You can't write against a read only replica."
        )));
        assert!(!needs_reconnect(&in_script(
            "-OOM command not allowed when used memory > 'maxmemory'."
        )));
    }
}
