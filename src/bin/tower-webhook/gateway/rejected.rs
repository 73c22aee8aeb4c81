//! Saves the latest rejected requests in a folder, in the form that `verify` reads.
//!
//! The layer refuses many requests before it has their body, and reads the rest in the background.
//! So a request is saved only after its answer is ready and its body has been dropped.

use std::collections::VecDeque;
use std::fs::{self, DirBuilder, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, mpsc};
use std::thread;
use std::time::{SystemTime, UNIX_EPOCH};

use http::{Request, Response, Uri};
use http_body_util::BodyExt;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tower_webhook::{Body, Rejection, Scheme};

use super::config::file::SaveRejected;
use crate::Error;
use crate::capture::write_head;

const MAX_FILES: usize = 100;
const BODY_LIMIT: usize = 1 << 20;
/// The maximum number of requests being copied or written at once. Any more are not saved.
const MAX_COPIES: usize = 64;
const PREFIX: &str = "rejected-";
const SUFFIX: &str = ".http";

pub struct RejectedFolder {
    body_limit: usize,
    places: Arc<Semaphore>,
    writer: mpsc::Sender<Rejected>,
}

struct Rejected {
    code: &'static str,
    bytes: Vec<u8>,
    _place: OwnedSemaphorePermit,
}

impl RejectedFolder {
    pub fn open(settings: SaveRejected) -> Result<Self, Error> {
        let SaveRejected {
            folder,
            max_files,
            body_limit,
        } = settings;
        let earlier = create_folder(&folder).and_then(|()| saved_files(&folder));
        let mut saved =
            earlier.map_err(|error| format!("cannot use {}: {error}", folder.display()))?;
        let max_files = max_files.map_or(MAX_FILES, usize::from);
        let (writer, requests) = mpsc::channel::<Rejected>();
        thread::Builder::new().spawn(move || {
            for request in requests {
                let path = folder.join(file_name(request.code));
                if let Err(error) = write(&path, &request.bytes) {
                    tracing::warn!(%error, "cannot save a rejected request");
                    continue;
                }
                for oldest in saved.drain(..(saved.len() + 1).saturating_sub(max_files)) {
                    // A person may have moved it.
                    let _ = fs::remove_file(oldest);
                }
                tracing::info!(file = %path.display(), "saved a rejected request");
                saved.push_back(path);
            }
        })?;
        Ok(Self {
            body_limit: body_limit.map_or(BODY_LIMIT, |size| size.0),
            places: Arc::new(Semaphore::new(MAX_COPIES)),
            writer,
        })
    }

    /// Starts a copy of `request`, without its credentials.
    pub fn record<B>(&self, request: &Request<B>, scheme: &Scheme) -> Option<Recording> {
        let place = self.places.clone().try_acquire_owned().ok()?;
        let mut head = Request::new(());
        *head.method_mut() = request.method().clone();
        *head.version_mut() = request.version();
        *head.headers_mut() = request.headers().clone();
        // `verify` needs a query that the sender has signed. Any other may only hold a token.
        *head.uri_mut() = if scheme.signs_url() {
            request.uri().clone()
        } else {
            request.uri().path().parse::<Uri>().ok()?
        };
        let bytes = write_head(&head, |name| !scheme.is_credential(name));
        Some(Recording(Arc::new(Mutex::new(Copy {
            limit: bytes.len() + self.body_limit,
            bytes,
            code: None,
            place: Some(place),
            writer: self.writer.clone(),
        }))))
    }
}

#[derive(Clone)]
pub struct Recording(Arc<Mutex<Copy>>);

struct Copy {
    bytes: Vec<u8>,
    limit: usize,
    code: Option<&'static str>,
    /// This slot is released when the body goes over the limit, since a part of a body cannot be
    /// verified.
    place: Option<OwnedSemaphorePermit>,
    writer: mpsc::Sender<Rejected>,
}

impl Recording {
    /// The same body, which is copied as it is read.
    pub fn copy(&self, body: Body) -> Body {
        let recording = self.clone();
        Body::new(body.inspect_frame(move |frame| {
            let data = frame.data_ref().map_or(&[][..], |data| data);
            let mut copy = recording.lock();
            if copy.place.is_some() && copy.bytes.len() + data.len() <= copy.limit {
                copy.bytes.extend_from_slice(data);
            } else {
                copy.place = None;
                copy.bytes = Vec::new();
            }
        }))
    }

    pub fn finish(&self, response: &Response<Body>) {
        let rejection = response.extensions().get::<Rejection>();
        let senders_fault = rejection.filter(|rejection| rejection.status().is_client_error());
        self.lock().code = senders_fault.map(Rejection::code);
    }

    fn lock(&self) -> MutexGuard<'_, Copy> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Copy {
    fn drop(&mut self) {
        if let Some((code, place)) = self.code.zip(self.place.take()) {
            let bytes = std::mem::take(&mut self.bytes);
            let _ = self.writer.send(Rejected {
                code,
                bytes,
                _place: place,
            });
        }
    }
}

/// A folder that exists keeps its permissions, since it may be used for other things.
fn create_folder(folder: &Path) -> io::Result<()> {
    let mut builder = DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(folder)
}

/// Lists the files that earlier runs saved, oldest first. Other files in the folder are left alone.
fn saved_files(folder: &Path) -> io::Result<VecDeque<PathBuf>> {
    let mut names = Vec::new();
    for entry in fs::read_dir(folder)? {
        let name = entry?.file_name().into_string().unwrap_or_default();
        let time = name
            .strip_prefix(PREFIX)
            .and_then(|rest| rest.split('-').next());
        if time.is_some_and(|time| time.len() == 16 && time.parse::<u64>().is_ok())
            && name.ends_with(SUFFIX)
        {
            names.push(name);
        }
    }
    names.sort();
    Ok(names.into_iter().map(|name| folder.join(name)).collect())
}

fn file_name(code: &str) -> String {
    let now = SystemTime::now()
        .duration_since(UNIX_EPOCH)
        .unwrap_or_default();
    format!("{PREFIX}{}-{code}{SUFFIX}", now.as_micros())
}

/// Only the owner may read it, since a request contains personal data.
fn write(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let mut options = File::options();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    let mut file = options.write(true).create_new(true).open(path)?;
    file.write_all(bytes).inspect_err(|_| {
        // `verify` would report a wrong cause for a part of a request.
        let _ = fs::remove_file(path);
    })
}
