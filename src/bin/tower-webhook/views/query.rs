//! Hides the values in the query of a URL, which is where many endpoints have a token.

use std::borrow::Cow;

const HIDDEN: &str = "hidden";

#[derive(clap::Args, Clone, Copy)]
pub struct Queries {
    /// Show the values in the query of a URL, which may include a token
    #[arg(long)]
    show_query: bool,
}

impl Queries {
    /// Applies to every URL in `text`, because proxies repeat the request's URL in headers, and
    /// applications repeat it in redirects and error pages.
    pub fn apply(self, text: &str) -> Cow<'_, str> {
        if self.show_query || !text.contains('?') {
            return text.into();
        }
        let pieces = text.split_inclusive(ends_url).map(|piece| {
            let word = piece.trim_end_matches(ends_url);
            match word.split_once('?') {
                Some((path, query)) if path.contains('/') && !query.is_empty() => {
                    format!("{path}?{}{}", hide(query), &piece[word.len()..])
                }
                _ => piece.to_owned(),
            }
        });
        pieces.collect()
    }
}

fn ends_url(c: char) -> bool {
    c.is_whitespace() || matches!(c, '"' | '<' | '>')
}

fn hide(query: &str) -> String {
    let parameters = query
        .split('&')
        .map(|parameter| match parameter.split_once('=') {
            // In a token that has no name, `=` is the padding of base64.
            Some((name, value)) if !value.trim_matches('=').is_empty() => {
                format!("{name}={HIDDEN}")
            }
            _ => HIDDEN.to_owned(),
        });
    parameters.collect::<Vec<_>>().join("&")
}
