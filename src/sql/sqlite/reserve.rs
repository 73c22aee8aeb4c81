//! Disk space that an inbox sets aside, in a file of zeros beside the database.
//!
//! SQLite writes a deletion to its log, and can empty the log only after the database file has
//! grown to hold the log's new pages. A full disk has room for neither, so no event could be
//! deleted. The reserve holds the room for both.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read};
use std::path::{Path, PathBuf};

use crate::backend::{Obstacle, StoreError};

/// The room for one deletion in the log.
const TO_DELETE: u64 = 1 << 20;
/// Twice as much is kept while the database grows. After a deletion, the other half is then left
/// for the log of the events that reuse the freed pages.
const WHILE_GROWING: u64 = 2 * TO_DELETE;
const STEP: u64 = 256 << 10;

#[derive(Clone)]
pub(super) struct Reserve {
    database: PathBuf,
    path: PathBuf,
}

impl Reserve {
    pub(super) fn beside(database: &Path) -> Self {
        let mut path = database.as_os_str().to_owned();
        path.push("-reserve");
        Self {
            database: database.to_owned(),
            path: path.into(),
        }
    }

    /// Grows to cover a database that has `size` bytes once its log is moved into it. The caller
    /// holds the database's write lock.
    pub(super) async fn cover(&self, size: u64) -> Result<(), StoreError> {
        let needed = match size.saturating_sub(length(&self.database)) {
            0 => TO_DELETE,
            growth => WHILE_GROWING + growth.next_multiple_of(STEP),
        };
        let missing = needed.saturating_sub(length(&self.path));
        if missing == 0 {
            return Ok(());
        }
        let reserve = self.clone();
        match tokio::task::spawn_blocking(move || reserve.append(missing)).await {
            Ok(Err(error))
                if matches!(
                    error.kind(),
                    ErrorKind::StorageFull | ErrorKind::QuotaExceeded
                ) =>
            {
                Err(StoreError::unavailable(error).with_obstacle(Some(Obstacle::Full)))
            }
            // Any other fault of this file is no reason to refuse an event.
            _ => Ok(()),
        }
    }

    /// Frees the room that moving the log into the database needs.
    pub(super) fn release_for_checkpoint(&self) {
        self.shrink(WHILE_GROWING);
    }

    /// Frees the room for the `-shm` file, which even a reader needs.
    pub(super) fn release_for_opening(&self) {
        self.shrink(length(&self.path).saturating_sub(STEP));
    }

    pub(super) fn release_all(&self) {
        self.shrink(0);
    }

    /// `set_len` would make a sparse file, which takes no space.
    fn append(&self, bytes: u64) -> io::Result<()> {
        let mut options = File::options();
        #[cfg(unix)]
        {
            use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
            options.mode(self.database.metadata()?.mode() & 0o777);
        }
        let mut file = options.create(true).append(true).open(&self.path)?;
        io::copy(&mut io::repeat(0).take(bytes), &mut file).map(drop)
    }

    /// If it fails, the write that needs the room reports that the disk is full.
    fn shrink(&self, bytes: u64) {
        if length(&self.path) > bytes {
            let file = File::options().write(true).open(&self.path);
            let _ = file.and_then(|file| file.set_len(bytes));
        }
    }
}

fn length(path: &Path) -> u64 {
    fs::metadata(path).map_or(0, |metadata| metadata.len())
}
