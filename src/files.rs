//! Writing a file so that a failure leaves the old one whole.

use std::io::Write;
use std::path::Path;

use crate::{Error, Result};

/// Replaces the file at `path` with `contents` in one step. A link is followed, and permissions are kept.
pub fn write_atomically(path: &Path, contents: &[u8]) -> Result<()> {
    let write = || {
        let target = path.canonicalize().unwrap_or_else(|_| path.to_owned());
        let existing = target.metadata().ok();
        if existing.as_ref().is_some_and(|file| !file.is_file()) {
            // A device or a pipe must be written to, not replaced.
            return std::fs::write(target, contents);
        }
        let folder = target.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
        let mut draft = tempfile::Builder::new().make_in(folder, |path| std::fs::File::create_new(path))?;
        if let Some(existing) = existing {
            draft.as_file().set_permissions(existing.permissions())?;
        }
        draft.write_all(contents)?;
        draft.as_file().sync_data()?;
        draft.persist(target).map(drop).map_err(|failure| failure.error)
    };
    write().map_err(Error::io(path))
}
