//! dpkg installs the package below a temporary root. The test does systemd's part, by the unit's own lines.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use system_tests::{Signal, output};
use tempfile::{TempDir, tempdir};

use super::*;

const UNIT: &str = "/lib/systemd/system/tower-webhook.service";
const SETTINGS: &str = "/etc/tower-webhook/gateway.toml";

struct Root(TempDir);

impl Root {
    fn new() -> Self {
        let root = Self(tempdir().unwrap());
        // On newer systems the unit is below /usr.
        for folder in ["/usr/lib", "/var/lib/dpkg"] {
            fs::create_dir_all(root.path(folder)).unwrap();
        }
        std::os::unix::fs::symlink("usr/lib", root.path("/lib")).unwrap();
        root
    }

    fn path(&self, path: &str) -> String {
        format!("{}{path}", self.0.path().display())
    }

    fn read(&self, path: &str) -> String {
        fs::read_to_string(self.path(path)).unwrap()
    }

    fn edit(&self, path: &str, changes: &[(&str, &str)]) {
        let text = changes.iter().fold(self.read(path), |text, (old, new)| {
            assert_has(&text, old);
            text.replace(old, new)
        });
        fs::write(self.path(path), text).unwrap();
    }

    /// The package's scripts run outside the root, and work on it through `DPKG_ROOT`.
    fn dpkg(&self, action: &str, package: impl AsRef<std::ffi::OsStr>) {
        let mut dpkg = Command::new("fakeroot");
        dpkg.args([
            "dpkg",
            "--force-depends,script-chrootless,not-root,bad-path",
        ]);
        dpkg.args(["--root", &self.path(""), "--log", &self.path("/dpkg.log")]);
        // This keeps `systemctl` away from the machine's own systemd.
        output(dpkg.env("SYSTEMD_OFFLINE", "1").arg(action).arg(package));
    }

    fn unit(&self, key: &str) -> String {
        let unit = self.read(UNIT);
        let (_, rest) = unit.split_once(&format!("\n{key}=")).unwrap();
        rest.lines().next().unwrap().to_owned()
    }

    fn exec_start(&self) -> Command {
        let line = self.unit("ExecStart");
        let mut words = line.split(' ').map(|word| match word.starts_with('/') {
            true => self.path(word),
            false => word.to_owned(),
        });
        let mut command = Command::new(words.next().unwrap());
        let variables = self.read(&self.unit("EnvironmentFile"));
        let variables = variables.lines().filter(|line| !line.starts_with('#'));
        command.args(words).env_clear();
        command.envs(variables.filter_map(|line| line.split_once('=')));
        fs::create_dir_all(self.path(&format!("/var/lib/{}", self.unit("StateDirectory"))))
            .unwrap();
        command.current_dir(self.path(&self.unit("WorkingDirectory")));
        command
    }
}

#[test]
#[ignore = "needs maturin, npm, debhelper and systemd's tools"]
fn its_service_carries_an_event_and_an_upgrade_or_a_purge_keeps_the_inbox() {
    let (root, app) = (Root::new(), App::accepting());
    root.dpkg("--install", package("deb"));
    check_notices(root.0.path());
    assert!(
        root.read("/etc/passwd")
            .starts_with(&format!("{}:x:", root.unit("User")))
    );
    let secrets = root.unit("EnvironmentFile");
    let mode = fs::metadata(root.path(&secrets))
        .unwrap()
        .permissions()
        .mode();
    assert_eq!(mode & 0o777, 0o600);

    root.edit(
        SETTINGS,
        &[
            ("127.0.0.1:3000", "127.0.0.1:0"),
            ("/var/lib/", &root.path("/var/lib/")),
            ("\"standard\"", "\"linkharbor\""),
            ("http://127.0.0.1:8000/hook", &app.url()),
        ],
    );
    for (name, secret) in [
        ("WEBHOOK_FORWARD_SECRET", FORWARD_SECRET),
        ("WEBHOOK_SECRETS", SENDER_SECRET),
    ] {
        // The package has no secret, and the service does not start until it has both.
        let refused = Run::of(root.exec_start().arg("--check"), b"");
        assert_eq!(refused.code, 2, "{refused:?}");
        root.edit(
            &secrets,
            &[(&format!("{name}="), &format!("{name}={secret}"))],
        );
    }
    let mut gateway = Receiver::of(&mut root.exec_start());
    carry_an_event(&gateway, &app);

    let mut reload = Command::new("sh");
    reload.args(["-c", &root.unit("ExecReload")]);
    output(reload.env("MAINPID", gateway.process.id().to_string()));
    gateway.process.wait_for("reloaded the settings");
    gateway.process.signal(Signal::TERM);
    assert!(gateway.process.wait().success());

    let settings: toml::Table = root.read(SETTINGS).parse().unwrap();
    let seconds = |time: &str| time.trim_end_matches('s').parse::<u32>().unwrap();
    let drain = seconds(settings["stop_timeout"].as_str().unwrap()) + 3;
    assert!(seconds(&root.unit("TimeoutStopSec")) > drain);

    let edited = [root.read(SETTINGS), root.read(&secrets)];
    root.dpkg("--install", package("deb"));
    root.dpkg("--remove", "tower-webhook");
    assert_eq!([root.read(SETTINGS), root.read(&secrets)], edited);
    root.dpkg("--purge", "tower-webhook");
    assert!(!fs::exists(root.path(&secrets)).unwrap());
    let inbox = root.path("/var/lib/tower-webhook/webhooks.db");
    let stats = cli(&format!("inbox stats --json --inbox sqlite://{inbox}"));
    assert_eq!(stats.json()["done"], 1);
}

#[test]
#[ignore = "needs maturin, npm, debhelper, lintian and systemd's tools"]
fn lintian_and_systemd_find_no_fault() {
    let root = Root::new();
    root.dpkg("--install", package("deb"));
    // `verify` looks for the program of each command.
    root.edit(UNIT, &[("/usr/bin/", &root.path("/usr/bin/"))]);
    let mut verify = Command::new("systemd-analyze");
    verify.args([
        "verify",
        "--man=no",
        "--recursive-errors=no",
        &root.path(UNIT),
    ]);
    let run = Run::of(
        verify.arg(root.path(&UNIT.replace(".service", ".socket"))),
        b"",
    );
    assert!(
        run.code == 0 && !run.err.contains("tower-webhook"),
        "{run:?}"
    );

    let mut lintian = Command::new("lintian");
    let run = Run::of(
        lintian.arg("--fail-on=error,warning").arg(package("deb")),
        b"",
    );
    assert_eq!(run.code, 0, "{run:?}");
}
