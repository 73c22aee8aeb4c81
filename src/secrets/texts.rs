//! Reads lists of secrets as people write them: in a variable, in a file, or in code.

use std::env::{self, VarError};
use std::fmt;
use std::io::{self, Read};

use zeroize::Zeroizing;

use super::not_a_secret;
use super::pasted::{self, PEM_END, is_pem, is_quoted, trim};
use super::secret::Secret;
use crate::scheme::KeyRules;
use crate::{ConfigError, Scheme};

/// Limits the work per request, because each secret needs one pass over the body.
pub(super) const MAX_SECRETS: usize = 32;
const MAX_FILE_BYTES: usize = 64 << 10;
/// A shorter piece of a comma-separated list is more likely a part of a secret than a whole one.
const MIN_PIECE_BYTES: usize = 8;

/// The text of each secret in a list that a scheme has validated, newest first.
///
/// Use it in a tool that needs the text itself. In a receiver, use [`Secrets`](crate::Secrets),
/// which reads variables and files in the same way but keeps only the keys.
///
/// ```
/// use tower_webhook::{Scheme, SecretTexts};
///
/// let file = "# Rotated in May.\r\nv1,whsec_bmV3\r\nwhsec_b2xk\r\n";
/// let texts = SecretTexts::from_reader(&Scheme::standard(), file.as_bytes())?;
/// assert!(texts.iter().eq(["whsec_bmV3", "whsec_b2xk"]));
/// # Ok::<(), tower_webhook::ConfigError>(())
/// ```
pub struct SecretTexts(Vec<Zeroizing<String>>);

impl SecretTexts {
    /// Reads comma-separated secrets from the environment variable `name`.
    ///
    /// # Errors
    ///
    /// Fails for the same reasons as [`Secrets::from_env`](crate::Secrets::from_env).
    pub fn from_env(scheme: &Scheme, name: &str) -> Result<Self, ConfigError> {
        let list = env::var(name)
            .map(Zeroizing::new)
            .map_err(|error| match error {
                VarError::NotPresent => ConfigError::new(format!("{name} is not set")),
                VarError::NotUnicode(_) => ConfigError::new(format!("{name} is not UTF-8")),
            })?;
        Self::from_commas(&scheme.spec().key_rules, &list)
            .map_err(|error| ConfigError::new(format!("{name}: {error}")))
    }

    /// Reads the content of a secrets file once, without watching for changes.
    ///
    /// # Errors
    ///
    /// Fails for the same reasons as [`Secrets::from_file`](crate::Secrets::from_file), which also
    /// describes the format.
    pub fn from_reader(scheme: &Scheme, reader: impl Read) -> Result<Self, ConfigError> {
        let text = read_text(reader).map_err(ConfigError::new)?;
        Self::from_lines(&scheme.spec().key_rules, &text)
    }

    /// Returns the text of each secret, without surrounding white space.
    pub fn iter(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|text| text.as_str())
    }

    fn from_commas(rules: &KeyRules, list: &str) -> Result<Self, ConfigError> {
        if rules.takes_pem && is_pem(list) {
            return Self::from_lines(rules, &list.replace(',', "\n"));
        }
        let list = List::new(rules, "secret", (1..).zip(list.split(',')))?;
        if list.entries.len() > 1
            && let Some((number, _)) = list
                .entries
                .iter()
                .find(|(_, text)| text.len() < MIN_PIECE_BYTES)
        {
            return Err(ConfigError::new(format!(
                "piece {number} of the comma-separated list has under {MIN_PIECE_BYTES} bytes, so the comma may be \
                 part of one secret; put the secrets in a file, one on each line"
            )));
        }
        list.into_texts()
    }

    pub(super) fn from_lines(rules: &KeyRules, text: &str) -> Result<Self, ConfigError> {
        // A comment taken for a secret would be a key that anyone can guess.
        let is_secret = |line: &str| !line.is_empty() && !line.starts_with('#');
        let lines = (1..)
            .zip(text.lines().flat_map(|line| line.split('\r')).map(trim))
            .filter(|(_, line)| is_secret(line));
        if rules.takes_pem && lines.clone().any(|(_, line)| is_pem(line)) {
            let blocks = pem_blocks(lines);
            let blocks = blocks
                .iter()
                .map(|(number, block)| (*number, block.as_str()));
            return List::new(rules, "the secret on line", blocks)?.into_texts();
        }
        let texts: Vec<&str> = lines.clone().map(|(_, line)| line).collect();
        if let Some(fault) = not_a_secret::fault_of_lines(&texts) {
            return Err(ConfigError::new(format!("the file {fault}")));
        }
        let texts = List::new(rules, "the secret on line", lines.clone())?.into_texts()?;
        // This cannot be an error, because a real secret may contain a comma.
        for (line, _) in lines.filter(|(_, line)| looks_like_a_list(line)) {
            tracing::warn!(
                line,
                "a line of the secrets file has a comma, and is read as one secret; if it is \
                 several secrets, put each on its own line"
            );
        }
        Ok(texts)
    }
}

fn looks_like_a_list(text: &str) -> bool {
    let is_whole_secret = |piece: &&str| trim(piece).len() >= MIN_PIECE_BYTES;
    text.split(',').filter(is_whole_secret).count() > 1
}

impl fmt::Debug for SecretTexts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "SecretTexts({} redacted)", self.0.len())
    }
}

/// Joins the lines of each PEM block. Text between blocks, which `openssl x509 -text` writes, stays
/// as separate lines and is refused later.
fn pem_blocks<'a>(
    lines: impl Iterator<Item = (usize, &'a str)>,
) -> Vec<(usize, Zeroizing<String>)> {
    let mut blocks: Vec<(usize, Zeroizing<String>)> = Vec::new();
    let mut is_open = false;
    for (number, line) in lines {
        match blocks.last_mut() {
            Some((_, block)) if is_open => block.extend(["\n", line]),
            _ => blocks.push((number, line.to_owned().into())),
        }
        is_open = (is_open || is_pem(line)) && !line.contains(PEM_END);
    }
    blocks
}

/// The keys of a list of texts.
pub(super) fn parse(
    rules: &KeyRules,
    texts: impl IntoIterator<Item: AsRef<str>>,
) -> Result<Vec<Secret>, ConfigError> {
    // Each secret may have a label before it.
    let texts: Vec<_> = texts.into_iter().take(2 * (MAX_SECRETS + 1)).collect();
    List::new(rules, "secret", (1..).zip(texts.iter().map(AsRef::as_ref)))?.keys()
}

/// Collects numbered results. An error identifies a secret by `noun` and its number, never by its
/// text.
pub(super) fn collect<'a, T>(
    noun: &str,
    results: impl Iterator<Item = (usize, Result<T, &'a str>)>,
) -> Result<Vec<T>, ConfigError> {
    let list: Vec<T> = results
        .take(MAX_SECRETS + 1)
        .map(|(number, result)| {
            result.map_err(|fault| ConfigError::new(format!("{noun} {number} {fault}")))
        })
        .collect::<Result<_, _>>()?;
    ConfigError::ensure(!list.is_empty(), "there is no secret")?;
    ConfigError::ensure(
        list.len() <= MAX_SECRETS,
        format_args!("there are over {MAX_SECRETS} secrets"),
    )?;
    Ok(list)
}

/// A file's text, or why it could not be read.
pub(super) fn read_text(reader: impl Read) -> Result<Zeroizing<String>, String> {
    // Room for any usual file, since growing would leave a copy that is not zeroized.
    let mut text = Zeroizing::new(String::with_capacity(4 << 10));
    match reader
        .take(MAX_FILE_BYTES as u64 + 1)
        .read_to_string(&mut text)
    {
        Ok(len) if len > MAX_FILE_BYTES => Err(format!("the file has over {MAX_FILE_BYTES} bytes")),
        Ok(_) => Ok(text),
        Err(error) if error.kind() == io::ErrorKind::InvalidData => {
            Err("the file is not UTF-8; save it as UTF-8".into())
        }
        Err(error) => Err(error.to_string()),
    }
}

/// Texts that could be secrets, with the numbers by which an error names them.
struct List<'a> {
    rules: &'a KeyRules,
    noun: &'static str,
    entries: Vec<(usize, &'a str)>,
}

impl<'a> List<'a> {
    fn new(
        rules: &'a KeyRules,
        noun: &'static str,
        texts: impl Iterator<Item = (usize, &'a str)>,
    ) -> Result<Self, ConfigError> {
        let texts: Vec<(usize, &str)> = texts.map(|(number, text)| (number, trim(text))).collect();
        // Detects a quoted list, such as `"new,old"`, after it was split at the comma.
        if let [(_, first), .., (_, last)] = texts[..] {
            ConfigError::ensure(
                !is_quoted(first, last),
                "the secrets are still in quotes; remove them",
            )?;
        }
        // Supabase shows `v1,whsec_...`. Split at the comma, `v1` would be a key of one byte.
        let is_label = |index: usize| matches!(texts[index..], [(_, label), (_, secret), ..] if pasted::is_label_of(label, secret));
        let secrets = texts
            .iter()
            .enumerate()
            .filter(|(index, _)| !is_label(*index));
        let cleaned = secrets.map(|(_, &(number, text))| {
            (
                number,
                pasted::clean(rules, text).map(|text| (number, text)),
            )
        });
        Ok(Self {
            rules,
            noun,
            entries: collect(noun, cleaned)?,
        })
    }

    fn keys(&self) -> Result<Vec<Secret>, ConfigError> {
        collect(
            self.noun,
            self.entries
                .iter()
                .map(|&(number, text)| (number, Secret::parse(self.rules, text))),
        )
    }

    fn into_texts(self) -> Result<SecretTexts, ConfigError> {
        self.keys()?;
        Ok(SecretTexts(
            self.entries
                .iter()
                .map(|&(_, text)| Zeroizing::new(text.to_owned()))
                .collect(),
        ))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The public way in is a variable, which a test cannot set without `unsafe`.
    #[test]
    fn a_variable_is_split_at_its_commas_only_into_whole_secrets() {
        let count = |scheme: Scheme, list| {
            SecretTexts::from_commas(&scheme.spec().key_rules, list).map(|texts| texts.0.len())
        };
        assert_eq!(count(Scheme::github(), "k9").unwrap(), 1);
        assert_eq!(count(Scheme::github(), "Tq7vR2xL,m4pZw8Ns9").unwrap(), 2);
        let error = count(Scheme::github(), "Tq7vR2xL,m4pZw8N").unwrap_err();
        assert!(error.to_string().starts_with("piece 2 "), "{error}");
        let error = count(Scheme::github(), "-----BEGIN PUBLIC KEY-----").unwrap_err();
        assert!(error.to_string().starts_with("secret 1 "), "{error}");
    }
}
