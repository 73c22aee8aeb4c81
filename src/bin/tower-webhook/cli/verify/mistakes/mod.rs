//! The usual causes of a mismatch. Each is named only if undoing it makes the signature match.
//!
//! These are guesses, so they stay out of the library: a receiver that tried them would accept
//! bytes that nobody signed.

mod body;
mod json;
mod secret;
mod trial;
mod url;

use tower_webhook::{Rejection, Scheme, Secrets};

pub use self::trial::{Mistake, Trial, own_origin};

pub fn find(trial: &Trial<'_>) -> Option<Mistake> {
    let searches = [body::find, json::find, secret::find, url::find, in_scheme];
    searches.into_iter().find_map(|search| search(trial))
}

/// Detects a timestamp in the wrong unit. Unlike a request that is only old, such a request was
/// never acceptable, even with a valid signature.
pub fn in_time_unit(out_of_window: &Rejection) -> Option<Mistake> {
    let explanation = "the signature is valid, but the signer wrote the time in the wrong unit, so \
        no receiver accepts it";
    let is_wrong = out_of_window.to_string().contains("it looks like");
    is_wrong.then(|| Mistake::new("timestamp_unit", explanation))
}

fn in_scheme(trial: &Trial<'_>) -> Option<Mistake> {
    let fits = |other: &Scheme| {
        let mut secrets = trial
            .texts
            .iter()
            .filter_map(|text| Secrets::new(other, [text]).ok());
        secrets.any(|secret| trial.matches_with_secrets(other, secret))
    };
    let name = Scheme::presets().find(fits)?.name().to_owned();
    let explanation = format!(
        "this is how {name} signs; use --scheme {name}, and set that scheme in the receiver too"
    );
    Some(Mistake::new("other_scheme", explanation))
}
