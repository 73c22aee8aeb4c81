use std::net::TcpStream;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, Stdio};
use std::time::Duration;
use std::{fs, thread};

use rustix::process::{Pid, kill_process_group};
use system_tests::{Process, Signal, output, until};
use tempfile::{TempDir, tempdir};

use super::*;

struct Installed(TempDir);

impl Installed {
    fn new() -> Self {
        let site = tempdir().unwrap();
        fs::write(site.path().join("package.json"), "{}").unwrap();
        let mut npm = Command::new("npm");
        npm.args([
            "install",
            "--offline",
            "--ignore-scripts",
            "--no-audit",
            "--cache=cache",
        ]);
        output(npm.arg(package("tgz")).current_dir(&site));
        Self(site)
    }

    /// The launcher, which leads a process group as it does in a terminal.
    fn launcher(&self) -> Command {
        let mut command = Command::new(self.0.path().join("node_modules/.bin/tower-webhook"));
        command.current_dir(&self.0).process_group(0);
        command
    }
}

fn signal_the_group(process: &Process, signal: Signal) {
    let group = Pid::from_raw(process.id().try_into().unwrap()).unwrap();
    kill_process_group(group, signal).unwrap();
}

#[test]
#[ignore = "needs maturin, npm and debhelper"]
fn it_installs_in_an_empty_project_and_carries_an_event() {
    let (installed, app) = (Installed::new(), App::accepting());
    check_notices(installed.0.path());
    let mut gateway = serve(&mut installed.launcher(), &app);
    gateway.process.signal(Signal::HUP);
    gateway.process.wait_for("reloaded the settings");
    carry_an_event(&gateway, &app);
    gateway.process.signal(Signal::TERM);
    assert!(gateway.process.wait().success());
    assert_has(gateway.process.log(), "stopping");

    for (input, code) in [(capture(&event("a", "{}")), 0), (Vec::new(), 2)] {
        let mut verify = installed.launcher();
        verify.args(["verify", "-"]).env("WEBHOOK_SECRETS", SECRET);
        assert_eq!(Run::of(&mut verify, &input).code, code);
    }

    // `verify` waits for its input, and has no handler for the signal.
    let mut verify = installed.launcher();
    verify.args(["verify", "-"]).env("WEBHOOK_SECRETS", SECRET);
    let mut verify = Process::spawn_with_input(&mut verify, Stdio::piped());
    let children = format!("/proc/{0}/task/{0}/children", verify.id());
    until("the binary runs", || fs::read(&children).unwrap().pop());
    verify.signal(Signal::INT);
    assert_eq!(verify.wait().signal(), Some(Signal::INT.as_raw()));
}

#[test]
#[ignore = "needs maturin, npm and debhelper"]
fn one_ctrl_c_waits_for_the_application_and_a_second_ends_the_wait() {
    let (installed, app) = (Installed::new(), App::start(|_| None));
    let mut gateway = serve(&mut installed.launcher(), &app);
    carry_an_event(&gateway, &app);

    // The terminal signals the whole group, and `npm run` then passes on its own copy.
    signal_the_group(&gateway.process, Signal::INT);
    thread::sleep(Duration::from_millis(20));
    gateway.process.signal(Signal::INT);
    gateway.process.wait_for("stopping");
    thread::sleep(Duration::from_secs(2));
    assert_eq!(gateway.readiness(), 503);

    let start = std::time::Instant::now();
    signal_the_group(&gateway.process, Signal::INT);
    assert!(gateway.process.wait().success());
    assert!(
        start.elapsed() < Duration::from_secs(15),
        "it has waited for `stop_timeout`"
    );
}

#[test]
#[ignore = "needs maturin, npm and debhelper"]
fn a_killed_launcher_leaves_no_gateway_behind() {
    let (installed, app) = (Installed::new(), App::accepting());
    let gateway = serve(&mut installed.launcher(), &app);
    carry_an_event(&gateway, &app);
    signal_the_group(&gateway.process, Signal::KILL);
    until("the port is closed", || {
        TcpStream::connect(gateway.address()).err()
    });
}
