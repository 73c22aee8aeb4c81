use std::fs;
use std::os::unix::fs::chown;
use std::path::Path;

use tempfile::TempDir;

use crate::postgres::Postgres;
use crate::process::{Process, free_port, unprivileged, unprivileged_user};

/// PgBouncer in transaction mode, in front of a Postgres server.
pub struct PgBouncer {
    pub port: u16,
    _process: Process,
    _directory: TempDir,
}

impl PgBouncer {
    /// With the one setting that an application's own sqlx pool needs.
    pub fn start(postgres: &Postgres) -> Self {
        Self::with_settings(postgres, "ignore_startup_parameters = extra_float_digits")
    }

    /// `settings` are lines of its configuration file.
    pub fn with_settings(postgres: &Postgres, settings: &str) -> Self {
        let (port, directory) = (free_port(), tempfile::tempdir().unwrap());
        // Round robin gives each transaction another server connection, which shows a fault soonest.
        let configuration = format!(
            "[databases]\npostgres = host=127.0.0.1 port={} user=postgres\n\
             [pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\nauth_type = any\n\
             pool_mode = transaction\nserver_round_robin = 1\nmax_client_conn = 500\ndefault_pool_size = 40\n\
             {settings}\n",
            postgres.port
        );
        fs::write(directory.path().join("pgbouncer.ini"), configuration).unwrap();
        chown(&directory, unprivileged_user(), None).unwrap();
        // Debian keeps it off the path of users other than root.
        let program = Some(Path::new("/usr/sbin/pgbouncer")).filter(|path| path.exists());
        let mut command = unprivileged(program.unwrap_or(Path::new("pgbouncer")), directory.path());
        let mut process = Process::spawn(command.arg("pgbouncer.ini"));
        process.wait_for("process up");
        Self {
            port,
            _process: process,
            _directory: directory,
        }
    }

    pub fn url(&self) -> String {
        format!("postgres://postgres@127.0.0.1:{}/postgres", self.port)
    }
}
