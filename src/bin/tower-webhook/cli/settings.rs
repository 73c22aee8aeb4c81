//! Makes an option for each setting that declares one, and reads those options back.

use std::ffi::{OsStr, OsString};
use std::path::PathBuf;

use clap::parser::ValueSource;
use clap::{Arg, ArgAction, ArgMatches, Command, value_parser};
use tower_webhook::server::{Config, Setting};

use super::options::parse_not_blank;
use crate::gateway::SETTINGS;

/// The settings whose options every command takes. The others belong to `serve`.
const COMMON: [&str; 5] = [
    "scheme",
    "scheme_file",
    "secrets_file",
    "public_origin",
    "endpoint_id",
];

pub fn add_options(program: Command) -> Command {
    let options = SETTINGS.iter().chain(Setting::STANDARD).filter_map(option);
    let (common, own): (Vec<Arg>, _) =
        options.partition(|it| COMMON.contains(&it.get_id().as_str()));
    let common = common
        .into_iter()
        .map(|option| option.global(true).help_heading("Common options"));
    program
        .args(common)
        .mut_subcommand("serve", |serve| serve.args(own))
}

pub fn read(program: &ArgMatches) -> Config {
    let matches = program.subcommand_matches("serve").unwrap_or(program);
    Config::with_options(SETTINGS, |setting| {
        let values = matches.try_get_raw(setting.name).ok()??;
        let is_typed = matches.value_source(setting.name) == Some(ValueSource::CommandLine);
        is_typed.then(|| values.map(OsStr::to_owned).collect())
    })
}

/// clap does not parse the value, because its error would repeat it.
fn option(setting: &Setting) -> Option<Arg> {
    let option = Arg::new(setting.name).long(setting.option?);
    let Some(value_name) = setting.value_name else {
        return Some(option.help(setting.help).action(ArgAction::SetTrue));
    };
    let default = setting.default.map(|value| format!(" [default: {value}]"));
    let option = option
        .help(setting.help.to_owned() + &default.unwrap_or_default())
        .value_name(value_name)
        .env(setting.variable)
        .hide_env_values(true)
        .action(if setting.is_repeated {
            ArgAction::Append
        } else {
            ArgAction::Set
        });
    // A blank value counts as unset, and the default scheme would refuse all of another sender's events.
    Some(match setting.name {
        "scheme" | "scheme_file" => option.value_parser(parse_not_blank),
        // clap refuses an empty path, and must not see this variable, which may be blank.
        "secrets_file" => option.env(None).value_parser(value_parser!(PathBuf)),
        "path" | "save_rejected.folder" => option.value_parser(value_parser!(PathBuf)),
        _ => option.value_parser(value_parser!(OsString)),
    })
}
