//! The README of a new project.

use askama::Template;

use super::folder::ProjectFile;
use super::language::Language;
use super::sender::Sender;
use crate::error::Error;

#[derive(Template)]
#[template(path = "README.md.jinja", escape = "none")]
struct Readme<'a> {
    sender: &'a Sender,
    language: Language,
    is_rust: bool,
}

pub fn file(sender: &Sender, language: Language) -> Result<ProjectFile, Error> {
    let readme = Readme {
        sender,
        language,
        is_rust: language == Language::Rust,
    };
    ProjectFile::rendered("README.md", &readme)
}
