//! Who can read SQLite's files, what stays in them, and how a full disk is emptied.

use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::PermissionsExt;
use std::process::Command;
use std::time::Duration;

use futures_util::future::join_all;
use system_tests::{Process, Signal, output};
use tower_webhook::HandlerError;
use tower_webhook::inbox::{Filter, State};
use tower_webhook::store::SqliteStore;

use super::rig::*;
use crate::support::{Receiver, assert_has, event, program};

fn modes(database: &Database) -> Vec<String> {
    let files = fs::read_dir(database.folder.path()).unwrap();
    let mut modes = Vec::from_iter(files.flatten().map(|file| {
        let mode = file.metadata().unwrap().permissions().mode();
        format!("{} {:o}", file.file_name().display(), mode & 0o777)
    }));
    modes.sort();
    modes
}

#[tokio::test]
async fn only_its_owner_can_read_a_new_file_and_an_existing_one_keeps_its_mode() {
    let names = [
        "inbox.db",
        "inbox.db-reserve",
        "inbox.db-shm",
        "inbox.db-wal",
    ];
    for (existing, mode) in [(None, "600"), (Some(0o640), "640")] {
        let database = Database::sqlite();
        if let Some(mode) = existing {
            let file = File::create(database.file()).unwrap();
            file.set_permissions(fs::Permissions::from_mode(mode))
                .unwrap();
        }
        let app = App::receiving(database.inbox().await, layer());
        assert_eq!(app.send("a").await, "stored");
        assert_eq!(modes(&database), names.map(|name| format!("{name} {mode}")));
    }
    let database = Database::sqlite();
    let _store = SqliteStore::connect(&database.url).await.unwrap();
    assert_eq!(
        modes(&database),
        ["inbox.db 600", "inbox.db-shm 600", "inbox.db-wal 600"]
    );
}

#[tokio::test]
async fn the_manuals_backup_is_private_too() {
    let manual = include_str!("../../../../../docs/deploying.md");
    let command = manual
        .lines()
        .find_map(|line| line.strip_prefix("tower-webhook inbox backup"))
        .unwrap();
    let database = Database::sqlite();
    database.inbox().await;
    let mut command = crate::support::cli_command(&format!("inbox backup {command}"), "");
    output(
        command
            .env("WEBHOOK_INBOX", &database.url)
            .current_dir(&database.folder),
    );
    assert_eq!(modes(&database)[0], "backup.db 600");
}

/// Another process reads the files, because closing them here would drop SQLite's locks.
fn files_contain(database: &Database, text: &str) -> bool {
    let mut grep = Command::new("grep");
    let status = grep
        .args(["-rqa", text])
        .arg(database.folder.path())
        .status();
    status.unwrap().success()
}

#[tokio::test(flavor = "multi_thread")]
async fn a_deleted_or_purged_event_is_gone_from_every_file_of_a_running_inbox() {
    let database = Database::sqlite();
    let layer = layer().store_timeout(PATIENCE);
    let mut app = App::with(&database, layer, |worker| worker.keep_done(Duration::ZERO)).await;
    // Small rows share their pages with others, and large ones have pages of their own.
    let requests = (0..300).map(|number| {
        let name = ["Deleted", "Purged", "Kept"][number % 3];
        let body = format!(
            r#"{{"type":"{name}","text":"{}"}}"#,
            name.repeat(number * 7)
        );
        app.post(event(&format!("{name}-{number}"), &body))
    });
    assert_eq!(join_all(requests).await, ["stored"; 300]);
    assert!(files_contain(&database, "Deleted") && files_contain(&database, "Purged"));
    for _ in 0..300 {
        let run = app.runs.next().await;
        match run.delivery.event_type().unwrap().to_owned() {
            name if name == "Purged" => run.succeed(),
            name => run.answer(HandlerError::new("no").with_detail(name).permanent()),
        }
    }
    wait_for_counts(&app.inbox, [0, 0, 0, 200]).await;
    eventually("they are erased", async || {
        (!files_contain(&database, "Purged")).then_some(())
    })
    .await;

    let mut delete = program("tower-webhook");
    delete.args(["inbox", "delete", "--type", "Deleted", "--yes"]);
    assert_has(
        output(delete.env("WEBHOOK_INBOX", &database.url)),
        "deleted 100 ",
    );
    assert!(!files_contain(&database, "Deleted") && files_contain(&database, "Kept"));
    assert_eq!(
        app.inbox
            .ids(&Filter::new().state(State::Dead))
            .await
            .unwrap()
            .len(),
        100
    );
}

/// Before 3.51.3, a checkpoint that met another connection's write could corrupt the file.
#[tokio::test]
async fn the_bundled_sqlite_resets_its_log_safely() {
    let version = Database::sqlite().sql("SELECT sqlite_version()").await;
    let numbers: Vec<u32> = version
        .split('.')
        .map(|part| part.parse().unwrap())
        .collect();
    assert!(numbers >= vec![3, 51, 3], "{version}");
}

/// A file system of 16 MiB over the database's folder, which only its own commands see.
struct SmallDisk<'a> {
    holder: Process,
    database: &'a Database,
}

impl<'a> SmallDisk<'a> {
    fn mount(database: &'a Database) -> Self {
        let script = "mount -t tmpfs -o size=16m none \"$0\" && echo mounted >&2 && exec sleep 600";
        let mut unshare = Command::new("unshare");
        unshare
            .args(["-Urm", "sh", "-c", script])
            .arg(database.folder.path());
        let mut holder = Process::spawn(&mut unshare);
        holder.wait_for("mounted");
        Self { holder, database }
    }

    fn program(&self, name: &str) -> Command {
        let mut command = Command::new("nsenter");
        command
            .args([
                "-U",
                "-m",
                "--preserve-credentials",
                "-t",
                &self.holder.id().to_string(),
            ])
            .arg(program(name).get_program())
            .env("WEBHOOK_INBOX", &self.database.url);
        command
    }

    /// Takes all space that is left, as another program's log would.
    fn fill(&self) {
        let folder = self.database.folder.path().display();
        let path = format!("/proc/{}/root{folder}/filler", self.holder.id());
        let mut file = File::options()
            .create(true)
            .append(true)
            .open(path)
            .unwrap();
        let error = io::copy(&mut io::repeat(1).take(32 << 20), &mut file).unwrap_err();
        assert_eq!(error.kind(), io::ErrorKind::StorageFull);
    }

    fn delete(&self, options: &str) -> String {
        let mut command = self.program("tower-webhook");
        output(
            command
                .args(["inbox", "delete", "--yes"])
                .args(options.split(' ')),
        )
    }
}

#[test]
#[ignore = "needs unshare and nsenter"]
fn on_a_full_disk_the_log_is_limited_and_deleting_makes_room() {
    let database = Database::sqlite();
    let disk = SmallDisk::mount(&database);
    let template = Receiver::with_defaults(disk.program("axum-receiver"), &[]);
    let body = " ".repeat(100_000);
    let large = " ".repeat(900_000);
    assert_eq!(template.send("large", &large), 200);
    let stored = (0..200)
        .take_while(|id| template.send(&id.to_string(), &body) == 200)
        .count();
    // The log and the reserve do not keep events from using most of the disk.
    assert!((100..160).contains(&stored), "{stored}");

    disk.fill();
    let lines = template.process.log().lines().count();
    for _ in 0..200 {
        assert_eq!(template.send("refused", &body), 503);
    }
    let log = template.process.log();
    assert!(log.lines().count() - lines < 200, "{log}");
    assert_has(log, "cannot store an event in the inbox");

    disk.fill();
    assert_has(
        disk.delete("1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20"),
        "deleted 20 ",
    );
    for id in 0..15 {
        assert_eq!(template.send(&format!("after-{id}"), &body), 200);
    }
}

#[test]
#[ignore = "needs unshare and nsenter"]
fn events_can_be_deleted_on_a_disk_that_filled_while_nothing_ran() {
    let database = Database::sqlite();
    let disk = SmallDisk::mount(&database);
    let mut template = Receiver::with_defaults(disk.program("axum-receiver"), &[]);
    for id in ["a", "b"] {
        assert_eq!(template.send(id, &" ".repeat(500_000)), 200);
    }
    template.process.signal(Signal::TERM);
    template.process.wait();
    for id in ["1", "2"] {
        disk.fill();
        assert_has(disk.delete(id), "deleted 1 ");
    }
}
