//! Secrets as people paste them, and their rotation.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use base64::prelude::*;
use http::Request;
use tower_webhook::{Scheme, SecretTexts, Secrets, Signer, Tenant, Verifier, WebhookLayer};

use crate::support::sender::{KEY, linkharbor_with, mac, secret_of, standard_with};
use crate::support::*;

#[test]
fn every_spelling_of_a_secret_is_the_same_key() {
    let request = standard_with(&[b"\xFB\xFF\xBF\xFF"], "a", NOW, "{}");
    for secret in [
        "whsec_+/+//w==",
        "whsec_+/+//w==\n",
        "\u{FEFF} whsec_+/+//w==\u{A0}\r\n",
        "whsec_+/+//w",
        "whsec_-_-__w",
        "whsec_+/+//x==",
        "WHSEC_+/+//w==",
        "+/+//w==",
    ] {
        assert_eq!(
            verdict(&verifier(Scheme::standard(), secret), &request),
            "ok",
            "{secret:?}"
        );
    }
    assert_eq!(
        verdict(
            &verifier(Scheme::linkharbor(), &format!("{TEXT_SECRET}\r\n")),
            &linkharbor("a", "")
        ),
        "ok"
    );
}

#[test]
fn a_bad_secret_is_refused_with_its_cause_and_without_its_text() {
    for (scheme, secrets, error) in [
        ("standard", &[][..], "there is no secret"),
        ("standard", &[""], "secret 1 is empty"),
        ("linkharbor", &["good", " \n"], "secret 2 is empty"),
        ("standard", &["whsec_"], "secret 1 has nothing after whsec_"),
        ("stripe", &["whsec_"], "secret 1 has nothing after whsec_"),
        ("standard", &["whsec_!!!!"], "secret 1 is not valid base64"),
        (
            "standard",
            &["whsec_AAAA"],
            "secret 1 is empty or all zeros",
        ),
        (
            "standard",
            &["\"whsec_c2VjcmV0\""],
            "secret 1 is still in quotes; remove them",
        ),
        (
            "linkharbor",
            &["'abc'"],
            "secret 1 is still in quotes; remove them",
        ),
        (
            "linkharbor",
            &["“abc”"],
            "secret 1 is still in quotes; remove them",
        ),
        (
            "linkharbor",
            &["\"new", "old\""],
            "the secrets are still in quotes; remove them",
        ),
        (
            "linkharbor",
            &["new\nold"],
            "secret 1 contains a line break, a tab or another control character",
        ),
        ("linkharbor", &["s"; 33], "there are over 32 secrets"),
        (
            "stripe",
            &["whpk_c2VjcmV0"],
            "secret 1 is an Ed25519 key, but this scheme requires a shared secret",
        ),
        (
            "github",
            &["whsk_c2VjcmV0"],
            "secret 1 is an Ed25519 key, but this scheme requires a shared secret",
        ),
        ("discord", &["not hex"], "secret 1 is not valid hex"),
    ] {
        assert_eq!(
            WebhookLayer::new(scheme.parse().unwrap(), secrets)
                .unwrap_err()
                .to_string(),
            error
        );
    }
    WebhookLayer::new(Scheme::linkharbor(), ["s"; 32]).unwrap();
    WebhookLayer::new(Scheme::linkharbor(), ["'opens only"]).unwrap();
}

#[cfg(not(feature = "ed25519"))]
#[test]
fn a_public_key_without_the_feature_is_an_error_that_names_it() {
    for scheme in [Scheme::standard(), Scheme::polar()] {
        let error = Verifier::new(
            scheme,
            ["whpk_2XWHLJ5t75260oWK4eCYMNei31e4dfLzAUDSJ9eNCCY="],
        )
        .unwrap_err();
        assert_eq!(
            error.to_string(),
            "secret 1 is an Ed25519 key, which needs the `ed25519` feature of tower-webhook"
        );
    }
}

#[test]
fn raw_bytes_are_not_altered() {
    let secrets = Secrets::from_bytes(&Scheme::standard(), [b" \"raw\xFF\"\n"]).unwrap();
    let verifier = Verifier::builder(Scheme::standard())
        .secrets(secrets)
        .clock(|| at(NOW))
        .build()
        .unwrap();
    assert_eq!(
        verdict(
            &verifier,
            &standard_with(&[b" \"raw\xFF\"\n"], "a", NOW, "")
        ),
        "ok"
    );
    assert_has(
        Secrets::from_bytes(&Scheme::standard(), [b""]).unwrap_err(),
        "is empty",
    );
    assert_has(
        Secrets::from_bytes(&Scheme::discord(), [[1; 32]]).unwrap_err(),
        "requires a public key",
    );
}

#[test]
fn polar_tries_both_readings_of_a_secret() {
    for secret in [SECRET, &SECRET[6..]] {
        for key in [KEY, secret.as_bytes()] {
            assert_eq!(
                verdict(
                    &verifier(Scheme::polar(), secret),
                    &standard_with(&[key], "a", NOW, "")
                ),
                "ok"
            );
        }
    }
    let as_text = standard_with(&[SECRET.as_bytes()], "a", NOW, "");
    assert_eq!(
        verdict(&verifier(Scheme::standard(), SECRET), &as_text),
        "signature_mismatch"
    );
}

#[test]
fn secrets_for_another_scheme_are_refused() {
    let secrets = Secrets::new(&Scheme::stripe(), [SECRET]).unwrap();
    assert_has(
        Verifier::new(Scheme::standard(), secrets).unwrap_err(),
        "made for a scheme other than",
    );
}

#[test]
fn a_woocommerce_secret_works_with_its_entities_decoded_or_as_it_is() {
    let copied = "a&lt;b&gt;&quot;&#039;&#39;&amp;lt;&copy;";
    let verifier = verifier(Scheme::woocommerce(), copied);
    for (key, expected) in [
        (r#"a<b>"''&lt;&copy;"#, "ok"),
        (copied, "ok"),
        (r#"a<b>"''<&copy;"#, "signature_mismatch"),
    ] {
        let signature = BASE64_STANDARD.encode(mac(key.as_bytes(), "", b"{}"));
        let request = Request::post("/").header("x-wc-webhook-signature", signature);
        let request = request.body("{}".into()).unwrap();
        assert_eq!(verdict(&verifier, &request), expected, "{key}");
    }
}

#[test]
fn a_polar_secret_is_decoded_for_signing_only_if_it_has_the_prefix() {
    let bare = BASE64_STANDARD.encode(KEY);
    for (secret, key) in [(SECRET, KEY), (&bare, bare.as_bytes())] {
        let signer = Signer::new(Scheme::polar(), [secret]).unwrap();
        let request = signer
            .with_id("a")
            .with_timestamp(at(NOW))
            .sign("{}")
            .unwrap();
        assert_eq!(
            request.headers()["webhook-signature"],
            standard_with(&[key], "a", NOW, "{}").headers()["webhook-signature"]
        );
    }
}

#[test]
fn debug_shows_no_secret_and_no_body() {
    let (scheme, secret) = (Scheme::linkharbor, "private-text");
    let signer = Signer::new(scheme(), [secret]).unwrap();
    let text = format!(
        "{:?}",
        (
            Secrets::new(&scheme(), [secret]).unwrap(),
            Verifier::builder(scheme()).secrets([secret]),
            Verifier::new(scheme(), [secret]).unwrap(),
            WebhookLayer::builder(scheme()).secrets([secret]),
            WebhookLayer::new(scheme(), [secret]).unwrap(),
            Tenant::new("acme", [secret]),
            SecretTexts::from_reader(&scheme(), secret.as_bytes()).unwrap(),
            signer.delivery(secret).unwrap(),
            signer,
        )
    );
    assert_has(&text, "Secrets(1 redacted)");
    assert_has(&text, "SecretTexts(1 redacted)");
    assert!(
        !text.contains("private") && !text.contains("112, 114, 105"),
        "{text}"
    );
}

#[tokio::test]
async fn ushers_rotation_needs_no_restart() {
    let (now, secrets) = (
        Arc::new(AtomicU64::new(NOW)),
        Secrets::new(&Scheme::standard(), [SECRET]).unwrap(),
    );
    let clock = now.clone();
    let rig = Rig::new(
        standard_layer()
            .secrets(secrets.clone())
            .clock(move || at(clock.load(SeqCst))),
    );
    let send = async |keys: &[&[u8]], id| {
        let is_accepted = rig
            .send(standard_with(keys, id, now.load(SeqCst), ""))
            .await
            == "204";
        is_accepted.then(|| rig.last_delivery().secret_index())
    };

    assert_eq!(send(&[b"new", KEY], "before we know of it").await, Some(0));
    secrets.rotate(secret_of(b"new"), at(NOW + 86_400)).unwrap();
    assert_eq!(send(&[b"new", KEY], "both").await, Some(0));
    now.store(NOW + 86_400, SeqCst);
    assert_eq!(send(&[KEY], "the last second").await, Some(1));

    // A second rotation does not revive the first secret.
    secrets
        .rotate(secret_of(b"newest"), at(NOW + 200_000))
        .unwrap();
    now.store(NOW + 86_401, SeqCst);
    assert_eq!(send(&[KEY], "too late").await, None);
    assert_eq!(send(&[b"new"], "still good").await, Some(1));
}

#[tokio::test]
async fn linkharbors_rotation_needs_no_restart_and_a_bad_one_changes_nothing() {
    let secrets = Secrets::new(&Scheme::linkharbor(), ["old"]).unwrap();
    let rig = Rig::new(builder(Scheme::linkharbor(), "").secrets(secrets.clone()));
    assert_eq!(
        rig.send(linkharbor_with("new", "a", NOW, "")).await,
        "401 signature_mismatch"
    );
    secrets.replace(["new"]).unwrap();
    secrets.replace(["newer", ""]).unwrap_err();
    secrets.rotate("", at(0)).unwrap_err();
    assert_eq!(rig.send(linkharbor_with("new", "a", NOW, "")).await, "204");
    assert_eq!(
        rig.send(linkharbor_with("old", "b", NOW, "")).await,
        "401 signature_mismatch"
    );
}
