//! Saves the latest rejected requests in a folder, in the form that `verify` reads.
//!
//! The layer refuses many requests before it has their body, and reads the rest in the background.
//! So a request is saved only after its answer is ready and its body has been dropped.

use std::collections::VecDeque;
use std::fs::{self, DirBuilder, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, mpsc};
use std::time::{SystemTime, UNIX_EPOCH};
use std::{mem, thread};

use http::{Request, Response, Uri};
use http_body_util::BodyExt;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tower_webhook::server::Config;
use tower_webhook::{Body, Rejection, Scheme};

use super::config::Size;
use crate::capture::write_head;
use crate::error::Error;

/// The maximum number of requests being copied or written at once. Any more are not saved.
const MAX_COPIES: usize = 64;
const PREFIX: &str = "rejected-";
const SUFFIX: &str = ".http";

#[derive(Clone)]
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
    /// Returns `None` if the settings name no folder, or if they are only to be checked.
    pub fn open(config: &Config, only_checks: bool) -> Result<Option<Self>, Error> {
        const FOLDER: &str = "save_rejected.folder";
        let max_files: usize = config.require("save_rejected.max_files")?;
        let Size(body_limit) = config.require("save_rejected.body_limit")?;
        let folder = config.get::<String>(FOLDER)?.map(PathBuf::from);
        for limit in ["save_rejected.max_files", "save_rejected.body_limit"] {
            if folder.is_none() && config.is_given(limit) {
                return Err(config
                    .error(limit, "the table also needs a `folder`")
                    .into());
            }
        }
        let Some(folder) = folder.filter(|_| !only_checks) else {
            return Ok(None);
        };
        let earlier = create_folder(&folder).and_then(|()| saved_files(&folder));
        let mut saved = earlier.map_err(|error| {
            config.error(
                FOLDER,
                format_args!("cannot use {}: {error}", folder.display()),
            )
        })?;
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
        Ok(Some(Self {
            body_limit,
            places: Arc::new(Semaphore::new(MAX_COPIES)),
            writer,
        }))
    }

    /// Copies `request` as it is read, without its credentials. Call the result with the response.
    pub fn record(
        &self,
        request: &mut Request<Body>,
        scheme: &Scheme,
    ) -> Option<impl FnOnce(&Response<Body>) + use<>> {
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
        let recording = Recording(Arc::new(Mutex::new(RequestCopy {
            limit: bytes.len() + self.body_limit,
            bytes,
            code: None,
            place: Some(place),
            writer: self.writer.clone(),
        })));
        *request.body_mut() = recording.copy(mem::take(request.body_mut()));
        Some(move |response: &Response<Body>| recording.finish(response))
    }
}

#[derive(Clone)]
struct Recording(Arc<Mutex<RequestCopy>>);

struct RequestCopy {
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
    fn copy(&self, body: Body) -> Body {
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

    fn finish(&self, response: &Response<Body>) {
        let rejection = response.extensions().get::<Rejection>();
        let senders_fault = rejection.filter(|rejection| rejection.status().is_client_error());
        self.lock().code = senders_fault.map(Rejection::code);
    }

    fn lock(&self) -> MutexGuard<'_, RequestCopy> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for RequestCopy {
    fn drop(&mut self) {
        if let Some((code, place)) = self.code.zip(self.place.take()) {
            let bytes = mem::take(&mut self.bytes);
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
