//! The JSON path of a key.

use crate::delivery::json::Path;
use crate::error::ConfigError;

/// Parses the path of a key, and refuses the spellings of other path languages.
///
/// Those are valid JSON Pointers too, but they name members that no sender has. The endpoint would
/// start, and then run every copy of an event.
pub(super) fn parse(pointer: &str) -> Result<Path, ConfigError> {
    let path = Path::parse(pointer)?;
    let has = |is_wrong: fn(&str) -> bool| path.names().iter().any(|name| is_wrong(name));
    for (is_wrong, cure) in [
        (
            has(|name| name.ends_with([' ', ',', '|', '+']) || name.contains("+header:")),
            "combine two keys as \"/a + /b\", or give a list of keys to use the first that is there",
        ),
        (
            has(is_array_syntax),
            "name one element of an array by its number, as in /events/0/id",
        ),
        (
            path.names().len() > 1 && has(str::is_empty),
            "it has a slash too many",
        ),
    ] {
        ConfigError::ensure(
            !is_wrong,
            format_args!("the JSON path {pointer:?} would find nothing; {cure}"),
        )?;
    }
    Ok(path)
}

/// `*`, `events[0]`, `events[*]` or `events[]`. A name such as `data[id]` does occur in bodies that
/// were converted from forms.
fn is_array_syntax(name: &str) -> bool {
    let index = name
        .split_once('[')
        .and_then(|(_, rest)| rest.split_once(']'));
    let is_index = |index: &str| {
        index
            .bytes()
            .all(|byte| byte.is_ascii_digit() || byte == b'*')
    };
    name == "*" || index.is_some_and(|(index, _)| is_index(index))
}
