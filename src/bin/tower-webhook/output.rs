//! Printing. `anstream` drops the colours where the output is not a terminal.

use std::fmt::Display;

use anstream::{eprintln, println};
use anstyle::{AnsiColor, Style};
use serde_json::json;

pub const GOOD: Style = AnsiColor::Green.on_default().bold();
pub const BAD: Style = AnsiColor::Red.on_default().bold();
pub const FAINT: Style = Style::new().dimmed();

pub fn error(error: &dyn Display, as_json: bool) {
    if as_json {
        println!("{}", json!({ "error": error.to_string() }));
    } else {
        eprintln!("{BAD}error{BAD:#}: {}", printable(&error.to_string()));
    }
}

/// Someone else's text, on one line and unable to steer the terminal.
pub fn printable(text: &str) -> String {
    let escape = |c: char| {
        if matches!(c, '"' | '\'' | '\\') {
            c.to_string()
        } else {
            c.escape_debug().to_string()
        }
    };
    text.chars().map(escape).collect()
}
