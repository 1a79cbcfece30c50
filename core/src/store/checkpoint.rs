//! The checkpoint's files. There are two with the same contents, so that damage to one loses nothing.

use super::{Disk, OpenError, header};
use std::io;

const NAMES: [&str; 2] = ["checkpoint.1", "checkpoint.2"];

pub(crate) fn write(disk: &(dyn Disk + 'static), contents: &[u8]) -> io::Result<()> {
    let checksum = header::checksum(contents);
    NAMES.into_iter().try_for_each(|name| {
        disk.replace(name, |file| {
            file.write_at(&header::header(), 0)?;
            file.write_at(contents, header::SIZE as u64)?;
            file.write_at(&checksum, (header::SIZE + contents.len()) as u64)
        })
    })
}

/// `None` if no checkpoint was ever written.
pub(crate) fn read(disk: &dyn Disk) -> Result<Option<Vec<u8>>, OpenError> {
    let mut listing = disk.list()?;
    listing.retain(|(name, _)| NAMES.contains(&name.as_str()));
    listing.sort();
    let mut newest = None;
    for (name, size) in &listing {
        let mut bytes = vec![0; *size as usize];
        disk.open(name)?.read_at(&mut bytes, 0)?;
        header::check_version(name, &bytes)?;
        match bytes.get(header::SIZE..).and_then(header::verified) {
            Some(contents) => newest = newest.or_else(|| Some(contents.to_vec())),
            None => tracing::error!(file = name, "a copy of the checkpoint is damaged"),
        }
    }
    match newest {
        None if !listing.is_empty() => Err(OpenError::Unreadable("both copies of the checkpoint are damaged")),
        newest => Ok(newest),
    }
}
