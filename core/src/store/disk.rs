//! The file operations that the store needs, so that tests can put a failing disk under it.

use super::OpenError;
use std::fs::{self, OpenOptions, TryLockError};
use std::io;
use std::os::unix::fs::{DirBuilderExt, FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

/// One flat directory. Changes to names are safe only after `sync`, and to contents only after [`File::sync`].
pub(crate) trait Disk: Send + Sync {
    /// Names and sizes.
    fn list(&self) -> io::Result<Vec<(String, u64)>>;
    /// Empties the file if it exists.
    fn create(&self, name: &str) -> io::Result<Box<dyn File>>;
    fn open(&self, name: &str) -> io::Result<Box<dyn File>>;
    fn rename(&self, from: &str, to: &str) -> io::Result<()>;
    fn link(&self, from: &str, to: &str) -> io::Result<()>;
    fn remove(&self, name: &str) -> io::Result<()>;
    fn sync(&self) -> io::Result<()>;
    fn space(&self) -> io::Result<Space>;
}

#[derive(Clone, Copy)]
pub(crate) struct Space {
    pub free: u64,
    pub total: u64,
}

pub(crate) trait File: Send + Sync {
    /// Fills `buffer` unless the file ends first.
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize>;
    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<()>;
    fn allocate(&self, size: u64) -> io::Result<()>;
    fn sync(&self) -> io::Result<()>;
}

const UNFINISHED: &str = "unfinished.tmp";

impl dyn Disk {
    /// Gives `name` new contents, whole or not at all. One caller at a time.
    pub fn replace(&self, name: &str, write: impl FnOnce(&dyn File) -> io::Result<()>) -> io::Result<()> {
        let file = self.create(UNFINISHED)?;
        if let Err(error) = write(&*file).and_then(|()| file.sync()) {
            self.remove(UNFINISHED)?;
            return Err(error);
        }
        self.rename(UNFINISHED, name)?;
        self.sync()
    }
}

/// A real directory, locked against other brokers for as long as this lives.
pub(crate) struct Directory {
    path: PathBuf,
    handle: fs::File,
}

impl Directory {
    pub fn lock(path: &Path) -> Result<Directory, OpenError> {
        let missing = path.ancestors().take_while(|folder| !folder.exists()).count();
        fs::DirBuilder::new().recursive(true).mode(0o700).create(path)?;
        let path = path.canonicalize()?;
        for parent in path.ancestors().skip(1).take(missing) {
            fs::File::open(parent)?.sync_all()?;
        }
        let handle = fs::File::open(&path)?;
        match handle.try_lock() {
            Ok(()) => Ok(Directory { path, handle }),
            Err(TryLockError::WouldBlock) => Err(OpenError::InUse),
            Err(TryLockError::Error(error)) => Err(error.into()),
        }
    }
}

impl Disk for Directory {
    fn list(&self) -> io::Result<Vec<(String, u64)>> {
        let describe = |entry: fs::DirEntry| Ok((entry.file_name().to_string_lossy().into(), entry.metadata()?.len()));
        fs::read_dir(&self.path)?.map(|entry| describe(entry?)).collect()
    }

    fn create(&self, name: &str) -> io::Result<Box<dyn File>> {
        let file = OpenOptions::new().write(true).create(true).truncate(true).mode(0o600).open(self.path.join(name))?;
        Ok(Box::new(file))
    }

    fn open(&self, name: &str) -> io::Result<Box<dyn File>> {
        Ok(Box::new(fs::File::open(self.path.join(name))?))
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        fs::rename(self.path.join(from), self.path.join(to))
    }

    fn link(&self, from: &str, to: &str) -> io::Result<()> {
        fs::hard_link(self.path.join(from), self.path.join(to))
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        fs::remove_file(self.path.join(name))
    }

    fn sync(&self) -> io::Result<()> {
        self.handle.sync_all()
    }

    fn space(&self) -> io::Result<Space> {
        let stats = fs4::statvfs(&self.path)?;
        Ok(Space { free: stats.available_space(), total: stats.total_space() })
    }
}

impl File for fs::File {
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        let mut filled = 0;
        while filled < buffer.len() {
            match FileExt::read_at(self, &mut buffer[filled..], offset + filled as u64)? {
                0 => break,
                count => filled += count,
            }
        }
        Ok(filled)
    }

    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        self.write_all_at(bytes, offset)
    }

    fn allocate(&self, size: u64) -> io::Result<()> {
        fs4::fs_std::FileExt::allocate(self, size)
    }

    fn sync(&self) -> io::Result<()> {
        self.sync_data()
    }
}
