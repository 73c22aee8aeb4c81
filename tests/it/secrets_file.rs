//! A file of secrets that changes while it is in use.

use std::fs;
use std::path::Path;

use tower_webhook::{Scheme, Secrets, Verifier};

use crate::support::sender::linkharbor_with;
use crate::support::*;

/// Tells where in the file a secret stands.
fn watch(path: &Path) -> impl Fn(&str) -> Option<usize> + use<> {
    let secrets = Secrets::from_file(&Scheme::linkharbor(), path).unwrap();
    let verifier = Verifier::builder(Scheme::linkharbor())
        .secrets(secrets)
        .clock(|| at(NOW))
        .build()
        .unwrap();
    move |secret| {
        Some(
            verifier
                .verify(&linkharbor_with(secret, "a", NOW, ""))
                .ok()?
                .secret_index(),
        )
    }
}

#[test]
fn it_reads_the_same_however_it_was_saved() {
    let file = tempfile::NamedTempFile::new().unwrap();
    for text in [
        "new\nold\n",
        "new\r\nold",
        "# rotated\rnew\rold\r",
        "\u{FEFF}new\r\n\r\n  old \r\n\r\n",
        "# rotated\nnew\n\t\nold\n",
    ] {
        fs::write(&file, text).unwrap();
        assert_eq!(
            ["new", "old", "# rotated"].map(watch(file.path())),
            [Some(0), Some(1), None],
            "{text:?}"
        );
    }
}

#[test]
fn a_line_with_commas_is_one_secret_and_a_warning_says_so_if_it_looks_like_a_list() {
    logs::start();
    let file = tempfile::NamedTempFile::new().unwrap();
    for (secret, warns) in [
        ("Tq7vR2xL,m4pZw8Ns", true),
        ("v1,whsec_Tq7vR2xL, v1,whsec_m4pZw8Ns", true),
        ("Tq7vR2x,Lm4pZw8Ns", false),
        ("Tq7vR2xLm4pZw8Ns", false),
    ] {
        fs::write(&file, format!("# a comment, with a comma\n{secret}")).unwrap();
        assert_eq!(watch(file.path())(secret), Some(0));
        let log = logs::take();
        assert_eq!(log.contains("on its own line line=2"), warns, "{log}");
        assert!(!log.contains("line=1") && !log.contains("Tq7v"), "{log}");
    }
}

#[test]
fn a_bad_file_is_refused_with_its_name_and_the_cause() {
    let file = tempfile::NamedTempFile::new().unwrap();
    for (bytes, cause) in [
        (&b""[..], "there is no secret"),
        (b"# only a comment\n", "there is no secret"),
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
        fs::write(&file, bytes).unwrap();
        let error = Secrets::from_file(&Scheme::linkharbor(), &file).unwrap_err();
        assert_eq!(
            error.to_string(),
            format!("{}: {cause}", file.path().display())
        );
    }
    fs::write(&file, [b'x'; 64 << 10]).unwrap();
    Secrets::from_file(&Scheme::linkharbor(), &file).unwrap();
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
async fn a_change_is_taken_up_and_a_bad_one_keeps_the_last_good_secrets() {
    logs::start();
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("secrets");
    fs::write(&path, "one").unwrap();
    let index = watch(&path);

    fs::write(&path, "two").unwrap();
    until("the change is seen", async || index("two").is_some()).await;
    assert_eq!(index("one"), None);

    let refusal = format!("keeping the last good ones error={}", path.display());
    let refusals = || logs::of_watchers().matches(&refusal).count();
    for spoil in [|path| fs::write(path, ""), fs::remove_file] {
        let before = refusals();
        spoil(&path).unwrap();
        until("the watcher refuses the file", async || refusals() > before).await;
        assert_eq!(index("two"), Some(0));
    }
    fs::write(&path, "three\ntwo").unwrap();
    until("the fixed file is seen", async || index("two") == Some(1)).await;
}

/// Kubernetes links each file through `..data`, and swaps that link.
#[cfg(unix)]
#[tokio::test]
async fn the_swap_of_a_symlink_further_up_is_taken_up() {
    use std::os::unix::fs::symlink;
    let directory = tempfile::tempdir().unwrap();
    let path = |name: &str| directory.path().join(name);
    for version in ["one", "two"] {
        fs::create_dir(path(version)).unwrap();
        fs::write(path(version).join("secrets"), version).unwrap();
    }
    symlink("one", path("..data")).unwrap();
    symlink("..data/secrets", path("secrets")).unwrap();
    let index = watch(&path("secrets"));
    assert_eq!(index("one"), Some(0));

    symlink("two", path("..data_tmp")).unwrap();
    fs::rename(path("..data_tmp"), path("..data")).unwrap();
    until("the swap is seen", async || index("two").is_some()).await;
}
