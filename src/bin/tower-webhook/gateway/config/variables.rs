//! Refuses a misspelt variable, which would leave its setting at the default in silence.
//!
//! The application often shares the gateway's environment and has variables of its own, and
//! Kubernetes adds some for a service named `webhook`. So a variable is a mistake only if it
//! resembles a setting that is not given.

use std::env;

use clap::CommandFactory;

use super::file::Config;
use crate::Cli;
use crate::Error;

const PREFIX: &str = "WEBHOOK";
/// The Jaro-Winkler similarity of `RETRY` and `RETRIES` is just above this.
const LEAST_SIMILARITY: f64 = 0.86;
/// The variables that belong to no option, without the prefix.
const WITHOUT_OPTION: [&str; 7] = [
    "SECRETS",
    "SECRETS_FILE",
    "FORWARD_SECRET",
    "FORWARD_SECRET_FILE",
    "CHALLENGE",
    "VERIFY_TOKEN",
    "KEY_CREDENTIALS",
];

struct Setting {
    /// What follows the prefix in the variable that a user would guess.
    stem: String,
    /// The variable, or else the option.
    name: String,
    is_given: bool,
}

pub fn refuse_misspelt(config: &Config) -> Result<(), Error> {
    let settings = settings(config);
    for (variable, value) in env::vars_os() {
        let variable = variable.to_string_lossy();
        let is_known = settings.iter().any(|setting| setting.name == variable);
        if is_known || value.is_empty() || config.reads_variable(&variable) {
            continue;
        }
        if let Some(meant) = nearest(&variable, &settings).filter(|setting| !setting.is_given) {
            return Err(format!(
                "{variable} is not a setting; did you mean {}? If it belongs to another program, \
                 unset it for the gateway",
                meant.name
            )
            .into());
        }
    }
    Ok(())
}

fn nearest<'a>(variable: &str, settings: &'a [Setting]) -> Option<&'a Setting> {
    let variable = variable.trim().to_uppercase().replace('-', "_");
    let (prefix, stem) = variable.split_once('_')?;
    if strsim::osa_distance(prefix, PREFIX) > 1 {
        return None;
    }
    let scores = settings
        .iter()
        .map(|setting| (strsim::jaro_winkler(stem, &setting.stem), setting));
    let (score, setting) = scores.max_by(|a, b| a.0.total_cmp(&b.0))?;
    // The names of options are common words, as in Kubernetes's `WEBHOOK_SERVICE_HOST`.
    let is_near = if setting.name.starts_with("--") {
        stem == setting.stem
    } else {
        score >= LEAST_SIMILARITY
    };
    is_near.then_some(setting)
}

fn settings(config: &Config) -> Vec<Setting> {
    let is_set = |name: &str| env::var_os(name).is_some();
    let has_secrets = config.endpoint.iter().all(|it| it.secrets.is_some());
    let variables = WITHOUT_OPTION.map(|stem| {
        let name = format!("{PREFIX}_{stem}");
        Setting {
            stem: stem.to_owned(),
            is_given: is_set(&name) || (stem.starts_with("SECRETS") && has_secrets),
            name,
        }
    });

    let mut program = Cli::command();
    program.build();
    let matches = program.clone().get_matches();
    let given = matches.subcommand_matches("serve");
    let command = program.find_subcommand("serve");
    let arguments = command.into_iter().flat_map(clap::Command::get_arguments);
    let options = arguments.filter_map(|option| {
        let long = option
            .get_long()
            .filter(|_| option.get_action().takes_values())?;
        let stem = long.to_uppercase().replace('-', "_");
        let id = option.get_id().as_str();
        let variable = option.get_env().and_then(|name| name.to_str());
        (!WITHOUT_OPTION.contains(&stem.as_str())).then(|| Setting {
            stem,
            name: variable.map_or(format!("--{long}"), str::to_owned),
            is_given: given.is_some_and(|given| given.contains_id(id)),
        })
    });
    options.chain(variables).collect()
}
