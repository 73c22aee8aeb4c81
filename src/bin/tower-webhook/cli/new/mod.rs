//! `new`: writes a project that receives one sender's webhooks.

mod folder;
mod language;
mod library;
mod readme;
mod receiver;
mod rust;
mod sender;

use std::path::PathBuf;

use anstream::{eprintln, println};
use serde_json::json;
use tower_webhook::server::Config;

use self::folder::ProjectFile;
use self::language::Language;
use self::sender::Sender;
use crate::error::Error;
use crate::views::output::{self, printable};

#[derive(clap::Args)]
pub struct NewArgs {
    /// The project's folder. It may exist, and may contain other files
    folder: PathBuf,
    /// Rust gets a service of its own. The others get a receiver and the gateway's settings
    #[arg(long, value_enum, ignore_case = true, default_value_t = Language::Rust)]
    language: Language,
}

pub fn run(args: &NewArgs, config: &Config, as_json: bool) -> Result<bool, Error> {
    let sender = Sender::new(&scheme_name(config)?)?;
    let mut files = match args.language {
        Language::Rust => rust::files(&sender, &args.folder)?,
        language => receiver::files(&sender, language)?,
    };
    files.extend(sender.secret_files()?);
    files.push(readme::file(&sender, args.language)?);
    files.push(gitignore(args.language));
    folder::write(&args.folder, &files)?;

    let folder = args.folder.display().to_string();
    let notes = Vec::from_iter(match args.language {
        Language::Rust => rust::note_on_workspace(&args.folder),
        _ => None,
    });
    if as_json {
        let paths = Vec::from_iter(files.iter().map(|file| &file.path));
        let line =
            json!({ "folder": folder, "sender": sender.name, "files": paths, "notes": notes });
        output::json_line(&line)?;
        return Ok(true);
    }
    for note in notes {
        eprintln!("note: {}", printable(&note));
    }
    println!(
        "The project for {} is in {}. Your code goes in {}.\n\
         README.md says how to try it, and how to connect the sender.",
        sender.name,
        printable(&folder),
        args.language.code_file()
    );
    Ok(true)
}

/// There is no default, because a project for the wrong sender would refuse every real event.
fn scheme_name(config: &Config) -> Result<String, Error> {
    if config.is_given("scheme_file") {
        let cause = "`new` takes only a preset; give --scheme standard, and then put your \
            description in the project's settings";
        return Err(config.error("scheme_file", cause).into());
    }
    if !config.is_given("scheme") {
        return Err("no sender: give --scheme NAME, with a name that `schemes` lists".into());
    }
    Ok(config.require("scheme")?)
}

fn gitignore(language: Language) -> ProjectFile {
    let text = format!("/secrets/\n.env\nwebhooks.db*\n{}", language.build_output());
    ProjectFile::new(".gitignore", text)
}
