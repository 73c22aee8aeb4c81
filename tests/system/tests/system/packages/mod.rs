//! The packages that `packaging/build.py` builds, each installed in an empty folder.

mod deb;
mod npm;
mod wheel;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;
use std::time::SystemTime;

use system_tests::output;
use tower_webhook::{Scheme, Verifier};

use crate::serve::rig::{App, FORWARD_SECRET};
use crate::support::*;

const SENDER_SECRET: &str = "9d41c07be5a83f62b1e07d5c48a9f3e6";

/// The package with this extension. It has the development build, whose dependencies are compiled.
fn package(extension: &str) -> &'static Path {
    static BUILT: LazyLock<Vec<PathBuf>> = LazyLock::new(|| {
        let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
        let mut build = Command::new("python3");
        like_cargo(&mut build);
        // In the tests' own target folder, it would replace the binary that they are running.
        let target = root.join("target/packages-test");
        build.env("CARGO_TARGET_DIR", &target);
        build.arg(root.join("packaging/build.py"));
        build
            .args(["--profile", "dev", "--out"])
            .arg(target.join("packages"));
        output(&mut build).lines().map(PathBuf::from).collect()
    });
    let mut paths = BUILT.iter();
    paths
        .find(|path| path.extension().unwrap() == extension)
        .unwrap()
}

/// Checks that the licences of the libraries are installed, somewhere below `folder`.
fn check_notices(folder: &Path) {
    let mut find = Command::new("find");
    find.arg(folder).args(["-name", "LICENSE-THIRD-PARTY*"]);
    let notices = output(find.args(["-exec", "zcat", "--force", "{}", ";"]));
    for text in ["Tokio Contributors", "jemalloc/COPYING", "aws-lc/LICENSE"] {
        assert!(notices.contains(text), "{text}");
    }
}

/// Starts an installed program as a gateway for LinkHarbor.
fn serve(program: &mut Command, app: &App) -> Receiver {
    program.args(["serve", "--scheme", "linkharbor", "--forward", &app.url()]);
    let secrets = [
        ("WEBHOOK_SECRETS", SENDER_SECRET),
        ("WEBHOOK_FORWARD_SECRET", FORWARD_SECRET),
        ("LISTEN", "127.0.0.1:0"),
    ];
    Receiver::of(program.envs(secrets))
}

/// Sends a forged event and a real one, of which the application must get only the second.
fn carry_an_event(gateway: &Receiver, app: &App) {
    let [forged, real] = ["other", SENDER_SECRET].map(|it| linkharbor(it, "a", SystemTime::now()));
    assert_eq!(
        [&forged, &real].map(|it| post(&gateway.url, it)),
        [401, 200]
    );
    let [forwarded] = &app.wait_for(1)[..] else {
        panic!("the application has got several requests");
    };
    assert_eq!(forwarded.body(), real.body());
    let verifier = Verifier::new(Scheme::standard(), [FORWARD_SECRET]).unwrap();
    verifier.verify(forwarded).unwrap();
}
