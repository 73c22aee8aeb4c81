use std::io::Write;
use std::os::unix::fs::chown;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::LazyLock;
use std::{env, fs};

use tempfile::TempDir;

use crate::certificate::Certificate;
use crate::process::{Process, Signal, free_port, output, unprivileged, unprivileged_user};

/// A Postgres server that trusts every local user.
pub struct Postgres {
    pub port: u16,
    process: Process,
    command: Command,
    directory: TempDir,
}

impl Postgres {
    /// `settings` are such as `fsync=off`.
    pub fn start(settings: &[&str]) -> Self {
        let (port, directory) = (free_port(), initialised_directory());
        let mut command = tool("postgres", directory.path());
        command.args([
            "-D",
            "data",
            "-h",
            "127.0.0.1",
            "-k",
            "",
            "-p",
            &port.to_string(),
            "-c",
            "lc_messages=C",
        ]);
        command.args(settings.iter().flat_map(|setting| ["-c", setting]));
        Self {
            port,
            process: launch(&mut command),
            command,
            directory,
        }
    }

    /// Restarts it so that it takes TLS connections alone.
    pub fn require_tls(&mut self, certificate: &Certificate) {
        let data = self.directory.path().join("data");
        for (file, name) in [
            (&certificate.certificate, "server.crt"),
            (&certificate.key, "server.key"),
        ] {
            fs::copy(file, data.join(name)).unwrap();
            chown(data.join(name), unprivileged_user(), None).unwrap();
        }
        fs::write(
            data.join("pg_hba.conf"),
            "hostssl all all 127.0.0.1/32 trust\n",
        )
        .unwrap();
        self.command.args(["-c", "ssl=on"]);
        self.kill();
        self.start_again();
    }

    pub fn url(&self) -> String {
        format!("postgres://postgres@127.0.0.1:{}/postgres", self.port)
    }

    pub fn log(&self) -> String {
        self.process.log()
    }

    /// Runs SQL in `psql`, and gives the rows with `|` between columns.
    pub fn sql(&self, sql: &str) -> String {
        output(Command::new(program("psql")).args([&self.url(), "-XAtq", "-c", sql]))
    }

    /// Signals the server and each of its backends.
    pub fn signal(&mut self, signal: Signal) {
        self.process.signal(signal);
        output(Command::new("pkill").args([
            &format!("-{}", signal.as_raw()),
            "-P",
            &self.process.id().to_string(),
        ]));
    }

    /// Ends it with no checkpoint, as a crash would.
    pub fn kill(&mut self) {
        self.process.signal(Signal::CONT);
        self.process.signal(Signal::QUIT);
        self.process.wait();
    }

    pub fn start_again(&mut self) {
        self.process = launch(&mut self.command);
    }
}

/// SIGKILL would leave its backends and its shared memory behind.
impl Drop for Postgres {
    fn drop(&mut self) {
        self.kill();
    }
}

/// A folder whose `data` is what `initdb` makes. That takes a second, so it runs once and is copied.
fn initialised_directory() -> TempDir {
    static ARCHIVE: LazyLock<Vec<u8>> = LazyLock::new(|| {
        let directory = empty_directory();
        let arguments = "-D data -U postgres -A trust --no-sync";
        output(tool("initdb", directory.path()).args(arguments.split(' ')));
        let mut tar = unprivileged(Path::new("tar"), directory.path());
        let packed = tar.args(["-cf", "-", "data"]).output().unwrap();
        assert!(packed.status.success(), "{tar:?} failed");
        packed.stdout
    });
    let directory = empty_directory();
    let mut tar = unprivileged(Path::new("tar"), directory.path());
    let mut unpacking = tar
        .args(["-xf", "-"])
        .stdin(Stdio::piped())
        .spawn()
        .unwrap();
    unpacking.stdin.take().unwrap().write_all(&ARCHIVE).unwrap();
    assert!(unpacking.wait().unwrap().success(), "{tar:?} failed");
    directory
}

fn empty_directory() -> TempDir {
    let directory = tempfile::tempdir().unwrap();
    chown(&directory, unprivileged_user(), None).unwrap();
    directory
}

fn launch(command: &mut Command) -> Process {
    let mut process = Process::spawn(command);
    process.wait_for("ready to accept connections");
    process
}

fn tool(name: &str, directory: &Path) -> Command {
    unprivileged(&program(name), directory)
}

/// The one in the folder `POSTGRES_BIN`, or else Debian's, which is not on the path.
fn program(name: &str) -> PathBuf {
    if let Some(folder) = env::var_os("POSTGRES_BIN") {
        return Path::new(&folder).join(name);
    }
    let versions = fs::read_dir("/usr/lib/postgresql")
        .into_iter()
        .flatten()
        .flatten();
    let programs = versions.map(|version| version.path().join("bin").join(name));
    programs
        .filter(|path| path.exists())
        .max()
        .unwrap_or(name.into())
}
