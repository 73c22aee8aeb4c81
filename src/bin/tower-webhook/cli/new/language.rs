//! The languages in which `new` writes a project, and the commands of each.

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Language {
    Rust,
    Node,
    Python,
    Php,
}

impl Language {
    /// The file that the user's code goes in.
    pub fn code_file(self) -> &'static str {
        match self {
            Self::Rust => "src/events.rs",
            Self::Node => "receiver.mjs",
            Self::Python => "receiver.py",
            Self::Php => "receiver.php",
        }
    }

    /// The commands that install the project's dependencies and run its tests.
    pub fn test_commands(self) -> &'static str {
        match self {
            Self::Rust => "cargo test",
            Self::Node => "npm install\nnpm test",
            Self::Python => {
                "python3 -m venv .venv\n\
                 .venv/bin/pip install -r requirements.txt\n\
                 .venv/bin/python -m unittest"
            }
            Self::Php => "php receiver_test.php",
        }
    }

    pub fn start_command(self) -> &'static str {
        match self {
            Self::Rust => "cargo run",
            Self::Node => "node receiver.mjs",
            Self::Python => ".venv/bin/python receiver.py",
            Self::Php => "php -S 127.0.0.1:8000 receiver.php",
        }
    }

    /// What those commands leave in the project, as lines of `.gitignore`.
    pub fn build_output(self) -> &'static str {
        match self {
            Self::Rust => "/target/\n",
            Self::Node => "/node_modules/\n",
            Self::Python => "/.venv/\n__pycache__/\n",
            Self::Php => "",
        }
    }
}
