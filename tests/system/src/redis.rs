use std::process::Command;

use tempfile::TempDir;

use crate::{Process, Signal, free_port, output, until};

/// A `redis-server`.
pub struct Redis {
    pub port: u16,
    process: Process,
    command: Command,
    _directory: TempDir,
}

impl Redis {
    /// `options` are its arguments, parted by spaces.
    pub fn start(options: &str) -> Self {
        let (port, directory) = (free_port(), tempfile::tempdir().unwrap());
        let mut command = Command::new("redis-server");
        command.current_dir(&directory).args([
            "--bind",
            "127.0.0.1",
            "--save",
            "",
            "--port",
            &port.to_string(),
        ]);
        command.args(options.split_whitespace());
        Self {
            port,
            process: launch(&mut command),
            command,
            _directory: directory,
        }
    }

    /// Three primaries that share the slots.
    pub fn cluster() -> [Self; 3] {
        let nodes = [(); 3].map(|()| Self::start("--cluster-enabled yes"));
        let addresses = nodes
            .each_ref()
            .map(|node| format!("127.0.0.1:{}", node.port));
        output(
            Command::new("redis-cli")
                .args(["--cluster", "create"])
                .args(addresses)
                .arg("--cluster-yes"),
        );
        until("the cluster is up", || {
            nodes
                .iter()
                .all(|node| node.cli("cluster info").contains("cluster_state:ok"))
                .then_some(())
        });
        nodes
    }

    pub fn url(&self) -> String {
        format!("redis://127.0.0.1:{}", self.port)
    }

    /// Runs a command, whose words are parted by spaces.
    pub fn cli(&self, command: &str) -> String {
        output(
            Command::new("redis-cli")
                .args(["-p", &self.port.to_string()])
                .args(command.split_whitespace()),
        )
    }

    pub fn signal(&mut self, signal: Signal) {
        self.process.signal(signal);
    }

    /// Ends it as a crash would.
    pub fn kill(&mut self) {
        self.signal(Signal::KILL);
        self.process.wait();
    }

    pub fn start_again(&mut self) {
        self.process = launch(&mut self.command);
    }
}

fn launch(command: &mut Command) -> Process {
    let mut process = Process::spawn(command);
    process.wait_for("Ready to accept connections");
    process
}
