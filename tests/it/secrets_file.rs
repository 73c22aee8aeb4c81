//! A file of secrets: what it may contain, and how it changes while it is in use.

use std::fs;
use std::path::Path;

use fastrand::Rng;
use tower_webhook::{Scheme, SecretTexts, Secrets, Verifier};

use crate::support::sender::linkharbor_with;
use crate::support::*;

const NEW: &str = "9d41c07be5a83f62b1e07d5c48a9f3e6";
const OLD: &str = "Tq7vR2xLm4pZw8NsK3bY";

/// Tells where in the file a secret stands, or the status that its request gets.
fn watch(path: &Path) -> impl Fn(&str) -> Result<usize, u16> + use<> {
    let secrets = Secrets::from_file(&Scheme::linkharbor(), path).unwrap();
    let verifier = Verifier::builder(Scheme::linkharbor())
        .secrets(secrets)
        .clock(|| at(NOW))
        .build()
        .unwrap();
    move |secret| match verifier.verify(&linkharbor_with(secret, "a", NOW, "")) {
        Ok(delivery) => Ok(delivery.secret_index()),
        Err(rejection) => Err(rejection.status().as_u16()),
    }
}

fn file_with(content: impl AsRef<[u8]>) -> tempfile::NamedTempFile {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, content).unwrap();
    file
}

/// The error without the file's name, which must be at its start.
fn refusal(content: impl AsRef<[u8]>) -> String {
    let file = file_with(&content);
    let error = Secrets::from_file(&Scheme::linkharbor(), &file)
        .expect_err(&String::from_utf8_lossy(content.as_ref()))
        .to_string();
    let name = format!("{}: ", file.path().display());
    error.strip_prefix(&name).unwrap().to_owned()
}

#[test]
fn it_reads_the_same_however_it_was_saved() {
    for text in [
        format!("{NEW}\n{OLD}\n"),
        format!("{NEW}\r\n{OLD}"),
        format!("# rotated\r{NEW}\r{OLD}\r"),
        format!("\u{FEFF}{NEW}\r\n\r\n  {OLD} \r\n\r\n"),
        format!("# rotated\n#production\n########\n{NEW}\n\t\n#whsec_{NEW}\n{OLD}\n"),
    ] {
        assert_eq!(
            [NEW, OLD, "# rotated"].map(watch(file_with(&text).path())),
            [Ok(0), Ok(1), Err(401)],
            "{text:?}"
        );
    }
}

#[test]
fn a_line_that_a_person_wrote_is_refused_beside_a_secret() {
    for line in [
        "GitHub webhook secret",
        "GitHubWebhookSecretForProd2024",
        "GitHub-Webhook-Secret-v2-2024-05-01",
        "GITHUB_WEBHOOK_SECRET",
        "Geschäftsschlüssel",
        "本番環境のシークレット",
        "[production]",
        "PostgreSQL",
        "MySQLBackups",
        "zxcvbnm123",
        "// rotated in May",
        "<!--rotated-in-May-->",
        "/*rotated*/",
        "rotated_2024-05-01T10:00:00Z",
        "rotated-20240501120000",
        "k8s-prod-eu-west-1a-v2",
        "ops-team@example.com",
        "https://example.com/hooks/7c1e9b4f0a6d83e25f47",
        "--------",
        "================================",
        "-=-=-=-=-=-=-=-=",
        "```",
        "EOF",
        "correct horse",
        "8f742231b10e8888abcd99yyyzzz85a5",
        "REPLACE_WITH_YOUR_SECRET",
        "whsec_old",
        "whsec_abc123",
        "whsec_xxxxxxxxxxxxxxxxxxxxxxxx",
        "0123456789abcdef0123456789abcdef",
        "a1b2c3d4e5f6g7h8i9j0",
        "deadbeefdeadbeefdeadbeef",
        "00000000-0000-0000-0000-000000000000",
        "It's a Secret to Everybody",
        "dGhpc19zZWNyZXRfaXNfZm9yX3Rlc3Rpbmdfb25seQ==",
    ] {
        for (text, number) in [
            (format!("{line}\n{NEW}"), 1),
            (format!("{NEW}\n\n{line}"), 3),
        ] {
            let error = refusal(&text);
            assert_has(&error, &format!("the secret on line {number} "));
            assert!(!error.contains(line) && !error.contains(NEW), "{error}");
            let for_tool = SecretTexts::from_reader(&Scheme::linkharbor(), text.as_bytes());
            assert_eq!(for_tool.unwrap_err().to_string(), error);
        }
    }
}

#[test]
fn a_receiver_refuses_a_secret_that_anyone_could_guess_but_a_tool_takes_it() {
    for (secret, cause) in [
        ("hunter2", "under 8 characters"),
        ("whsec_bmV3", "under 8 characters"),
        ("change-me", "placeholder"),
        ("your_shop_secret_here", "placeholder"),
        ("GitHub webhook secret", "placeholder"),
        ("whsec_test_secret", "placeholder"),
        ("user:password", "placeholder"),
        ("slack_signing_secret", "placeholder"),
        ("password123", "placeholder"),
        ("zzzzzzzzzzzzzzzz", "placeholder"),
        ("--------", "placeholder"),
        ("It's a Secret to Everybody", "published"),
        ("dGhpc19zZWNyZXRfaXNfZm9yX3Rlc3Rpbmdfb25seQ==", "published"),
    ] {
        assert_has(refusal(secret), cause);
        SecretTexts::from_reader(&Scheme::linkharbor(), secret.as_bytes()).unwrap();
        let file = file_with(format!("danger:{secret}"));
        assert_eq!(watch(file.path())(secret), Ok(0));
    }
    for secret in [
        "correct horse battery staple",
        "83920175648302917465",
        "example github secret d6fc573a6eaa1a39",
    ] {
        assert_eq!(watch(file_with(secret).path())(secret), Ok(0));
    }
}

#[test]
fn a_line_with_two_readings_is_refused_until_it_is_marked_as_one_secret() {
    for (line, cause) in [
        (format!("{OLD} # new"), "has a comment"),
        (format!("{OLD} (since May)"), "has a comment"),
        ("correct horse #1".into(), "has a comment"),
        (format!("#{OLD}"), "starts like a comment"),
        ("#hunter2hunter".into(), "starts like a comment"),
        (format!("//{OLD}"), "starts like a comment"),
        (format!(";{OLD}"), "starts like a comment"),
        (format!("{OLD},{NEW}"), "has a comma"),
        ("correct horse, battery staple".into(), "has a comma"),
        (format!("old: {OLD}"), "has a name"),
    ] {
        for before in ["# a comment, with a comma", NEW] {
            let error = refusal(format!("{before}\n{line}"));
            assert_has(error, &format!("the secret on line 2 {cause}"));
        }
        let file = file_with(format!("{NEW}\nDanger: {line}\r\n"));
        assert_eq!([NEW, &line].map(watch(file.path())), [Ok(0), Ok(1)]);
    }
}

/// The rule for what looks random must seldom refuse a real secret. The counts are out of 5,000.
#[test]
fn few_random_secrets_are_refused_beside_another() {
    const HEX: &str = "0123456789abcdef";
    const LOWER: &str = "0123456789abcdefghijklmnopqrstuvwxyz";
    let mixed = format!("{LOWER}ABCDEFGHIJKLMNOPQRSTUVWXYZ");
    let (base64, password) = (format!("{mixed}+/"), format!("{mixed}!@#$%^&*"));
    let shapes = [
        ("hex", HEX, "_".repeat(32)),
        ("long hex", HEX, "_".repeat(64)),
        ("UUID", HEX, "________-____-4___-a___-____________".into()),
        ("base64", &base64, "_".repeat(43) + "="),
        ("letters and digits", &mixed, "_".repeat(32)),
        ("short letters and digits", &mixed, "_".repeat(20)),
        ("password", &password, "_".repeat(20)),
        ("short lower case", LOWER, "_".repeat(15)),
    ];
    let (mut rng, scheme) = (Rng::with_seed(0), Scheme::github());
    let counts = shapes.map(|(name, alphabet, pattern)| {
        let refused = (0..5_000).filter(|_| {
            let fill = |c| match c {
                '_' => char::from(*rng.choice(alphabet.as_bytes()).unwrap()),
                c => c,
            };
            let text: String = pattern.chars().map(fill).collect();
            let read = SecretTexts::from_reader(&scheme, format!("{OLD}\n{text}").as_bytes());
            // None is dropped as a comment.
            read.map(|texts| assert_eq!(texts.iter().count(), 2, "{text}"))
                .is_err()
        });
        (name, refused.count())
    });
    assert_eq!(
        counts.map(|(_, count)| count),
        [0, 0, 1, 1, 0, 7, 108, 638],
        "{counts:?}"
    );
}

#[test]
fn a_bad_file_is_refused_with_its_name_and_the_cause() {
    for (bytes, cause) in [
        (&b""[..], "there is no secret"),
        (
            b"\n#only letters\n",
            "there is no secret; line 2 is a comment, because it starts with #",
        ),
        (
            b"good\n\n'quoted'\n",
            "the secret on line 3 is still in quotes; remove them",
        ),
        (
            b"\xFF\xFEn\0e\0w\0",
            "the file is not UTF-8; save it as UTF-8",
        ),
        (&[b'x'; (64 << 10) + 1], "the file has over 65536 bytes"),
    ] {
        assert_eq!(refusal(bytes), cause);
    }
    let largest = NEW.repeat((64 << 10) / NEW.len());
    Secrets::from_file(&Scheme::linkharbor(), file_with(largest)).unwrap();
    #[cfg(unix)]
    assert_has(
        Secrets::from_file(&Scheme::linkharbor(), "/").unwrap_err(),
        "Is a directory",
    );
    assert_has(
        Secrets::from_file(&Scheme::linkharbor(), "no-such-file").unwrap_err(),
        "no-such-file: ",
    );
}

#[tokio::test]
async fn a_removed_secret_stops_working_even_if_the_new_content_is_refused() {
    logs::start();
    let cases = [
        (Some(format!("a title\n{NEW}").into_bytes()), Ok(0)),
        (Some(format!("{NEW} # was {OLD}").into()), Ok(0)),
        (Some(format!("{NEW}\n//{OLD}").into()), Ok(0)),
        (Some([b"# caf\xE9\n", NEW.as_bytes()].concat()), Ok(0)),
        (Some(format!("'{OLD}2'").into()), Err(503)),
        (Some(Vec::new()), Err(503)),
        (None, Err(503)),
    ];
    let checks = cases.map(async |(content, for_new)| {
        let file = file_with(format!("{OLD}\n{NEW}"));
        let index = watch(file.path());
        match &content {
            Some(content) => fs::write(&file, content).unwrap(),
            None => fs::remove_file(&file).unwrap(),
        }
        let line = format!("still in the file error={}", file.path().display());
        until("it is refused", async || {
            logs::of_watchers().contains(&line)
        })
        .await;
        let for_old = for_new.and(Err(401));
        assert_eq!([NEW, OLD].map(&index), [for_new, for_old], "{content:?}");

        fs::write(&file, format!("danger:three\n{NEW}")).unwrap();
        until("the fixed file is seen", async || index(NEW) == Ok(1)).await;
    });
    futures_util::future::join_all(checks).await;
    assert!(!logs::of_watchers().contains(OLD));
}

/// Kubernetes links each file through `..data`, and swaps that link.
#[cfg(unix)]
#[tokio::test]
async fn the_swap_of_a_symlink_further_up_is_taken_up_with_no_gap() {
    use std::os::unix::fs::symlink;
    let directory = tempfile::tempdir().unwrap();
    let path = |name: &str| directory.path().join(name);
    for (version, text) in [("one", OLD), ("two", &format!("{NEW}\n{OLD}"))] {
        fs::create_dir(path(version)).unwrap();
        fs::write(path(version).join("secrets"), text).unwrap();
    }
    symlink("one", path("..data")).unwrap();
    symlink("..data/secrets", path("secrets")).unwrap();
    let index = watch(&path("secrets"));
    assert_eq!(index(OLD), Ok(0));

    symlink("two", path("..data_tmp")).unwrap();
    fs::rename(path("..data_tmp"), path("..data")).unwrap();
    fs::remove_dir_all(path("one")).unwrap();
    until("the swap is seen", async || index(OLD).unwrap() == 1).await;
}
