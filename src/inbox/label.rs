//! Makes a sender's text fit for a column that only describes an event.

const LABEL_LIMIT: usize = 1000;

pub(super) fn label(text: &str) -> String {
    let end = text.char_indices().nth(LABEL_LIMIT);
    without_nul(end.map_or(text, |(end, _)| &text[..end]))
}

/// Postgres refuses NUL, which would fail the whole batch.
pub(super) fn without_nul(text: &str) -> String {
    text.replace('\0', "\u{fffd}")
}
