//! The names of the presets, and their table in the manual.

use tower_webhook::{Preset, Scheme, SenderRetries};

use crate::support::*;

fn row(preset: Preset) -> String {
    let key = preset.dedup_key().map_or("none".into(), |key| {
        format!("`{}`", key.replace(", else ", "`, else `"))
            .replace(" within ", "` within `")
            .replace(" or the like`", "` or the like")
    });
    let protected = match preset.protected().join(", ") {
        list if list.is_empty() => "nothing".to_owned(),
        list => list,
    };
    let (name, retries) = (preset.name(), preset.retry_period());
    format!("| `{name}` | {protected} | {key} | {retries} |\n")
}

#[test]
fn the_manual_has_the_table_that_the_presets_give() {
    let manual = include_str!("../../docs/senders.md").replace('\r', "");
    let table: String = Preset::all().map(row).collect();
    assert!(
        manual.contains(&format!("---|\n{table}\n")),
        "docs/senders.md must have these rows:\n{table}"
    );
    for alias in Preset::all().flat_map(|preset| preset.aliases()) {
        assert_has(&manual, &format!("`{alias}`"));
    }
}

#[test]
fn the_manual_names_the_requests_that_are_not_stored() {
    let manual = include_str!("../../docs/senders.md").replace('\r', "");
    let rows = Preset::all().filter_map(|preset| {
        let requests = preset.test_scheme().direct_requests()?.to_owned();
        Some(format!("| `{}` | {requests} |\n", preset.name()))
    });
    let table: String = rows.collect();
    assert!(
        manual.contains(&format!("---|\n{table}\n")),
        "docs/senders.md must have these rows:\n{table}"
    );
}

#[test]
fn the_manual_gives_the_key_of_each_kind_of_item() {
    let manual = include_str!("../../docs/routing.md");
    for preset in Preset::all() {
        let start = format!("| `{}` | ", preset.name());
        let row = manual.lines().find(|line| line.starts_with(&start));
        assert_eq!(row.is_some(), preset.item_key().is_some(), "{preset:?}");
        let key = preset.item_key().unwrap_or_default();
        for path in key.split([' ', ',']).filter(|word| word.starts_with('/')) {
            assert_has(row.unwrap(), &format!("`{path}`"));
        }
    }
}

#[test]
fn the_text_about_retries_agrees_with_the_scheme() {
    for preset in Preset::all() {
        let expected = match preset.retry_period() {
            text if text.starts_with("never") => SenderRetries::Never,
            text if text.starts_with("unknown") => SenderRetries::Unknown,
            text if text.starts_with("only") => SenderRetries::Sometimes,
            _ => SenderRetries::Automatic,
        };
        assert_eq!(
            (
                preset.test_scheme().sender_retries(),
                preset.test_scheme().sender()
            ),
            (expected, preset.name())
        );
    }
}

#[test]
fn a_name_is_found_as_people_type_it() {
    for (typed, name) in [
        ("Lemon Squeezy", "lemonsqueezy"),
        ("incident.io", "incidentio"),
        ("gitlab-token", "gitlabtoken"),
        ("Forgejo\r", "gitea"),
        ("Replicate", "standard"),
    ] {
        assert_eq!(typed.parse::<Scheme>().unwrap().name(), name);
    }
}

#[test]
fn a_misspelt_name_gets_the_nearest_one_and_is_not_repeated() {
    for (typed, name) in [
        ("stirpe", "stripe"),
        ("githb", "github"),
        ("twillio", "twilio"),
        ("clerck", "clerk"),
    ] {
        let error = typed.parse::<Scheme>().unwrap_err().to_string();
        assert_has(&error, &format!("did you mean {name}?"));
        assert!(!error.contains(typed));
    }
    assert!(
        !SECRET
            .parse::<Scheme>()
            .unwrap_err()
            .to_string()
            .contains("did you mean")
    );
}

#[test]
fn a_sender_that_signs_for_all_its_customers_needs_its_setting() {
    for (name, setting) in [
        ("paypal", "webhook_id"),
        ("sns", "topic"),
        ("pubsub", "audience"),
    ] {
        assert_has(
            name.parse::<Scheme>().unwrap_err(),
            &format!("{name} needs {setting}"),
        );
        assert!(Scheme::presets().all(|scheme| scheme.name() != name));
    }
    assert_has(Scheme::paypal(" ").unwrap_err(), "webhook_id: it is empty");
    assert_has(Scheme::paypal("{body}").unwrap_err(), "webhook_id");
    assert_has(Scheme::sns("orders").unwrap_err(), "ARN");
    assert_has(
        Scheme::pubsub("https://example.com", "").unwrap_err(),
        "service_account",
    );
}
