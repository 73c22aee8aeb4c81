//! Reads lists of secrets as people write them in a variable or in a file.

use std::env::{self, VarError};
use std::fmt;
use std::io::{self, Read};

use zeroize::Zeroizing;

use super::list::{List, collect, refused};
use super::not_a_secret::PEM_END;
use super::pasted::{self, is_pem, strip_prefix, trim};
use super::{ambiguous, guessable};
use crate::crypto::KeyKind;
use crate::error::{Blame, ConfigError};
use crate::scheme::{KeyRules, Scheme};

const MAX_FILE_BYTES: usize = 64 << 10;
/// Says that the rest of the line is one secret. It is in the text, and not an option, so that it
/// covers one secret only, works in every program, and can be added without a restart.
const DANGER: &str = "danger:";

/// The text of each secret in a list that a scheme has validated, newest first.
///
/// Use it in a tool that needs the text itself. In a receiver, use [`Secrets`](crate::Secrets),
/// which reads variables and files in the same way but keeps only the keys. A tool guards nothing,
/// so this type accepts a short secret, and a placeholder or a published secret that stands alone.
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

/// What the secrets are read for.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Purpose {
    Receiver,
    Tool,
}

/// A piece of a variable, or a line of a file.
#[derive(Clone, Copy, PartialEq)]
enum EntryKind {
    Item,
    Line,
}

impl SecretTexts {
    /// Reads comma-separated secrets from the environment variable `name`.
    ///
    /// # Errors
    ///
    /// Fails for the same reasons as [`Secrets::from_env`](crate::Secrets::from_env).
    pub fn from_env(scheme: &Scheme, name: &str) -> Result<Self, ConfigError> {
        Self::from_variable(&scheme.spec().key_rules, name, Purpose::Tool)
    }

    /// Reads the content of a secrets file once, without watching for changes.
    ///
    /// # Errors
    ///
    /// Fails for the same reasons as [`Secrets::from_file`](crate::Secrets::from_file), which also
    /// describes the format.
    pub fn from_reader(scheme: &Scheme, reader: impl Read) -> Result<Self, ConfigError> {
        let content = read_content(reader).map_err(|error| refused(error.to_string()))?;
        Self::from_content(&scheme.spec().key_rules, &content, Purpose::Tool).about("secrets")
    }

    /// Returns the text of each secret, without surrounding white space or `danger:`.
    pub fn iter(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|text| text.as_str())
    }

    pub(super) fn from_variable(
        rules: &KeyRules,
        name: &str,
        purpose: Purpose,
    ) -> Result<Self, ConfigError> {
        let list = Zeroizing::new(env::var(name).map_err(|error| match error {
            VarError::NotPresent => refused(format!("{name} is not set")),
            VarError::NotUnicode(_) => refused(format!("{name} is not UTF-8")),
        })?);
        let texts = if rules.takes_pem && is_pem(&list) {
            Self::from_lines(rules, &list.replace(',', "\n"), purpose)
        } else {
            Self::from_entries(rules, EntryKind::Item, (1..).zip(list.split(',')), purpose)
        };
        texts.map_err(|error| error.at(name).about("secrets"))
    }

    pub(super) fn from_content(
        rules: &KeyRules,
        content: &[u8],
        purpose: Purpose,
    ) -> Result<Self, ConfigError> {
        ConfigError::ensure(
            content.len() <= MAX_FILE_BYTES,
            format_args!("the file has over {MAX_FILE_BYTES} bytes"),
        )?;
        let text = str::from_utf8(content)
            .map_err(|_| ConfigError::new("the file is not UTF-8; save it as UTF-8"))?;
        Self::from_lines(rules, text, purpose)
    }

    /// Returns those secrets that `content` still lists, though it is not a valid file of secrets.
    pub(super) fn still_in(&self, rules: &KeyRules, content: &[u8]) -> Self {
        let text = Zeroizing::new(String::from_utf8_lossy(content).into_owned());
        // Only whole items count. A new secret may contain the old one, and so may a comment.
        let items: Vec<&str> = lines(rules, &text)
            .flat_map(|(_, line)| {
                let line = unmarked(line);
                let before_comment = line
                    .split('#')
                    .next()
                    .filter(|start| start.ends_with([' ', '\t']));
                before_comment.unwrap_or(line).split(',').chain([line])
            })
            .map(|item| pasted::clean(rules, item).unwrap_or(trim(item)))
            .collect();
        let is_listed = |secret: &&str| secret.lines().all(|line| items.contains(&line));
        Self::of(self.iter().filter(is_listed))
    }

    fn from_lines(rules: &KeyRules, text: &str, purpose: Purpose) -> Result<Self, ConfigError> {
        let lines = lines(rules, text);
        if rules.takes_pem && lines.clone().any(|(_, line)| is_pem(line)) {
            let blocks = pem_blocks(lines);
            let blocks = blocks
                .iter()
                .map(|(number, block)| (*number, block.as_str()));
            return Self::from_entries(rules, EntryKind::Line, blocks, purpose);
        }
        let comment = numbered_lines(text).find(|(_, line)| !line.is_empty());
        if let (None, Some((number, _))) = (lines.clone().next(), comment) {
            return Err(ConfigError::new(format!(
                "there is no secret; line {number} is a comment, because it starts with #"
            )));
        }
        Self::from_entries(rules, EntryKind::Line, lines, purpose)
    }

    fn from_entries<'a>(
        rules: &'a KeyRules,
        entry: EntryKind,
        entries: impl Iterator<Item = (usize, &'a str)> + Clone,
        purpose: Purpose,
    ) -> Result<Self, ConfigError> {
        let noun = match entry {
            EntryKind::Item => "secret",
            EntryKind::Line => "the secret on line",
        };
        let texts = entries.clone().map(|(at, text)| (at, unmarked(text)));
        let list = List::new(rules, noun, texts)?;
        let is_shared = matches!(rules.kind, KeyKind::Hmac(_) | KeyKind::Plain);
        let is_marked = |number| {
            let mut entries = entries.clone();
            entries.any(|(at, text)| at == number && unmarked(text) != trim(text))
        };
        let checks = [
            (
                entry == EntryKind::Line,
                ambiguous::fault_of_line as fn(&str) -> _,
            ),
            (true, ambiguous::fault_of),
            (list.entries.len() > 1, guessable::fault_among_several),
            (purpose == Purpose::Receiver, guessable::fault_for_receiver),
        ];
        let checked = list.entries.iter().map(|&(number, text)| {
            let is_checked = is_shared && !is_marked(number);
            let mut checks = checks.iter().filter(|(applies, _)| is_checked && *applies);
            let fault = checks.find_map(|(_, check)| check(text));
            (number, fault.map_or(Ok(text), Err))
        });
        let texts = collect(noun, checked)?;
        list.keys()?;
        Ok(Self::of(texts))
    }

    fn of<'a>(texts: impl IntoIterator<Item = &'a str>) -> Self {
        let texts = texts.into_iter().map(|text| text.to_owned().into());
        Self(texts.collect())
    }
}

impl fmt::Debug for SecretTexts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "SecretTexts({} redacted)", self.0.len())
    }
}

fn unmarked(text: &str) -> &str {
    strip_prefix(trim(text), DANGER).unwrap_or(trim(text))
}

fn numbered_lines(text: &str) -> impl Iterator<Item = (usize, &str)> + Clone {
    (1..).zip(text.lines().flat_map(|line| line.split('\r')).map(trim))
}

/// The lines that are neither blank nor comments.
fn lines<'a>(rules: &KeyRules, text: &'a str) -> impl Iterator<Item = (usize, &'a str)> + Clone {
    numbered_lines(text).filter(|(_, line)| !line.is_empty() && !ambiguous::is_comment(rules, line))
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

/// Reads one byte more than a file may have, which is enough to refuse it.
pub(super) fn read_content(reader: impl Read) -> io::Result<Zeroizing<Vec<u8>>> {
    // Room for any usual file, since growing would leave a copy that is not zeroized.
    let mut content = Zeroizing::new(Vec::with_capacity(4 << 10));
    let mut limited = reader.take(MAX_FILE_BYTES as u64 + 1);
    limited.read_to_end(&mut content)?;
    Ok(content)
}
