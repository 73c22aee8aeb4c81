//! Writes all of a project's files into a folder, or none of them.

use std::fs::{self, OpenOptions};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use crate::error::Error;

pub struct ProjectFile {
    /// It is relative to the project's folder, and has `/` between its parts.
    pub path: String,
    content: Vec<u8>,
    is_secret: bool,
}

impl ProjectFile {
    pub fn new(path: impl Into<String>, content: impl Into<Vec<u8>>) -> Self {
        Self {
            path: path.into(),
            content: content.into(),
            is_secret: false,
        }
    }

    /// Only its owner can read it.
    pub fn secret(path: &str, secret: &str) -> Self {
        Self {
            is_secret: true,
            ..Self::new(path, format!("{secret}\n"))
        }
    }

    /// Askama drops the line break at the end of a template.
    pub fn rendered(path: &str, template: &impl askama::Template) -> Result<Self, Error> {
        Ok(Self::new(path, template.render()? + "\n"))
    }
}

pub fn write(folder: &Path, files: &[ProjectFile]) -> Result<(), Error> {
    if let Some(clash) = files.iter().find_map(|file| clash(folder, &file.path)) {
        return Err(
            format!("{clash}, so nothing was written; move it, or choose another folder").into(),
        );
    }
    let mut created = Vec::new();
    for file in files {
        let path = folder.join(&file.path);
        if let Err(error) = create(&path, file, &mut created) {
            // `remove_dir` leaves a folder in which another program has put something meanwhile.
            for path in created.iter().rev() {
                let _ = fs::remove_file(path).or_else(|_| fs::remove_dir(path));
            }
            let path = path.display();
            return Err(format!("cannot write {path}, so nothing was written: {error}").into());
        }
    }
    Ok(())
}

/// Says what is in the way of a new file. The folder itself may be a link, since the user has named
/// it. A link inside it would put files, and perhaps secrets, where the user does not expect them.
fn clash(folder: &Path, file: &str) -> Option<String> {
    if folder.symlink_metadata().is_ok() && !folder.is_dir() {
        return Some(format!("{} is not a folder", folder.display()));
    }
    let (mut path, target) = (folder.to_owned(), folder.join(file));
    for part in file.split('/') {
        path.push(part);
        let kind = path.symlink_metadata().ok()?.file_type();
        let fault = match kind {
            _ if kind.is_symlink() => "is a symbolic link",
            _ if path == target => "already exists",
            _ if !kind.is_dir() => "is not a folder",
            _ => continue,
        };
        return Some(format!("{} {fault}", path.display()));
    }
    None
}

/// Adds each file and each folder that it makes to `created`.
fn create(path: &Path, file: &ProjectFile, created: &mut Vec<PathBuf>) -> io::Result<()> {
    let parents = path.ancestors().skip(1);
    let missing = parents.take_while(|it| !it.as_os_str().is_empty() && !it.is_dir());
    for folder in Vec::from_iter(missing).into_iter().rev() {
        match fs::create_dir(folder) {
            // In a path such as `new/../shop`, the second part exists as soon as the first does.
            Err(error) if error.kind() == ErrorKind::AlreadyExists && folder.is_dir() => continue,
            result => result?,
        }
        created.push(folder.to_owned());
    }
    // `create_new` also refuses a file or a link that has appeared since the check.
    let mut options = OpenOptions::new();
    options.write(true).create_new(true);
    if file.is_secret {
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    }
    let mut opened = options.open(path)?;
    created.push(path.to_owned());
    opened.write_all(&file.content)
}
