//! A disk for tests that fails calls, and at a power cut drops, tears and reorders whatever was not synced.

use super::disk::{Disk, File, Space};
use fastrand::Rng;
use parking_lot::{Mutex, MutexGuard};
use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;

const SECTOR: usize = 512;

#[derive(Clone)]
pub(crate) struct SimulatedDisk(Arc<Mutex<Machine>>);

#[derive(Clone, Copy, Default)]
pub(crate) struct Faults {
    /// One call in this many fails, or none if zero.
    pub one_in: u32,
    /// The power goes after this many calls.
    pub calls_left: Option<u32>,
    /// Syncing a file does nothing. With this, a sound simulation must find a loss.
    pub skips_sync: bool,
}

struct Machine {
    random: Rng,
    faults: Faults,
    inodes: Vec<Inode>,
    names: BTreeMap<String, usize>,
    safe_names: BTreeMap<String, usize>,
    /// Each is atomic: names and the inodes that they get.
    name_changes: Vec<Vec<(String, Option<usize>)>>,
}

#[derive(Default)]
struct Inode {
    cached: Vec<u8>,
    safe: Vec<u8>,
    writes: Vec<Write>,
}

enum Write {
    Truncate,
    Bytes(usize, Vec<u8>),
}

impl Write {
    fn apply(&self, contents: &mut Vec<u8>) {
        match self {
            Write::Truncate => contents.clear(),
            Write::Bytes(offset, bytes) => {
                contents.resize(contents.len().max(offset + bytes.len()), 0);
                contents[*offset..][..bytes.len()].copy_from_slice(bytes);
            }
        }
    }
}

fn rebind(names: &mut BTreeMap<String, usize>, change: &[(String, Option<usize>)]) {
    for (name, inode) in change {
        match inode {
            Some(inode) => names.insert(name.clone(), *inode),
            None => names.remove(name),
        };
    }
}

impl Machine {
    fn call(&mut self) -> io::Result<()> {
        if self.faults.calls_left == Some(0) {
            return Err(io::Error::other("no power"));
        }
        self.faults.calls_left = self.faults.calls_left.map(|left| left - 1);
        let fails = self.faults.one_in > 0 && self.random.u32(..self.faults.one_in) == 0;
        if fails { Err(io::Error::other("simulated failure")) } else { Ok(()) }
    }

    fn inode_of(&self, name: &str) -> io::Result<usize> {
        self.names.get(name).copied().ok_or(io::ErrorKind::NotFound.into())
    }

    fn change_names(&mut self, change: &[(&str, Option<usize>)]) {
        let change: Vec<_> = change.iter().map(|(name, inode)| (name.to_string(), *inode)).collect();
        rebind(&mut self.names, &change);
        self.name_changes.push(change);
    }

    fn write(&mut self, inode: usize, write: Write) {
        write.apply(&mut self.inodes[inode].cached);
        self.inodes[inode].writes.push(write);
    }
}

impl SimulatedDisk {
    pub fn new(seed: u64) -> SimulatedDisk {
        let (faults, inodes, names, safe_names, name_changes) = Default::default();
        let random = Rng::with_seed(seed);
        SimulatedDisk(Arc::new(Mutex::new(Machine { random, faults, inodes, names, safe_names, name_changes })))
    }

    pub fn set_faults(&self, faults: Faults) {
        self.0.lock().faults = faults;
    }

    pub fn has_power(&self) -> bool {
        self.0.lock().faults.calls_left != Some(0)
    }

    pub fn file_names(&self) -> Vec<String> {
        self.0.lock().names.keys().cloned().collect()
    }

    /// Keeps what was synced, and a random part of the rest.
    pub fn cut_power(&self) {
        let Machine { random, inodes, names, safe_names, name_changes, .. } = &mut *self.0.lock();
        name_changes.drain(..).filter(|_| random.bool()).for_each(|change| rebind(safe_names, &change));
        names.clone_from(safe_names);
        for inode in inodes {
            let survival = [0.0, 0.5, 0.95, 1.0][random.usize(..4)];
            inode.writes.drain(..).filter(|_| random.f64() < survival).for_each(|write| write.apply(&mut inode.safe));
            inode.cached.clone_from(&inode.safe);
        }
    }

    fn call(&self) -> io::Result<MutexGuard<'_, Machine>> {
        let mut machine = self.0.lock();
        machine.call().map(|()| machine)
    }
}

impl Disk for SimulatedDisk {
    fn list(&self) -> io::Result<Vec<(String, u64)>> {
        let machine = self.call()?;
        Ok(machine
            .names
            .iter()
            .map(|(name, inode)| (name.clone(), machine.inodes[*inode].cached.len() as u64))
            .collect())
    }

    fn create(&self, name: &str) -> io::Result<Box<dyn File>> {
        let mut machine = self.call()?;
        let inode = machine.inode_of(name).unwrap_or_else(|_| {
            machine.inodes.push(Inode::default());
            let inode = machine.inodes.len() - 1;
            machine.change_names(&[(name, Some(inode))]);
            inode
        });
        machine.write(inode, Write::Truncate);
        Ok(Box::new((self.clone(), inode)))
    }

    fn open(&self, name: &str) -> io::Result<Box<dyn File>> {
        Ok(Box::new((self.clone(), self.call()?.inode_of(name)?)))
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        let mut machine = self.call()?;
        machine.inode_of(from).map(|inode| machine.change_names(&[(from, None), (to, Some(inode))]))
    }

    fn link(&self, from: &str, to: &str) -> io::Result<()> {
        let mut machine = self.call()?;
        machine.inode_of(from).map(|inode| machine.change_names(&[(to, Some(inode))]))
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        let mut machine = self.call()?;
        machine.inode_of(name).map(|_| machine.change_names(&[(name, None)]))
    }

    fn sync(&self) -> io::Result<()> {
        let Machine { names, safe_names, name_changes, .. } = &mut *self.call()?;
        safe_names.clone_from(names);
        name_changes.clear();
        Ok(())
    }

    fn space(&self) -> io::Result<Space> {
        Ok(Space { free: 1 << 40, total: 1 << 40 })
    }
}

impl File for (SimulatedDisk, usize) {
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        let machine = self.0.call()?;
        io::Read::read(&mut machine.inodes[self.1].cached.get(offset as usize..).unwrap_or_default(), buffer)
    }

    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        let mut machine = self.0.0.lock();
        let outcome = machine.call();
        let length = if outcome.is_ok() { bytes.len() } else { machine.random.usize(..=bytes.len()) };
        for (index, sector) in bytes[..length].chunks(SECTOR).enumerate() {
            machine.write(self.1, Write::Bytes(offset as usize + index * SECTOR, sector.to_vec()));
        }
        outcome
    }

    fn allocate(&self, _size: u64) -> io::Result<()> {
        self.0.call().map(drop)
    }

    /// As in Linux, a sync that fails may forget the pages that it could not write, while reads still see them.
    fn sync(&self) -> io::Result<()> {
        let mut machine = self.0.0.lock();
        let outcome = machine.call();
        let Machine { random, inodes, faults, .. } = &mut *machine;
        if !faults.skips_sync {
            let Inode { safe, writes, .. } = &mut inodes[self.1];
            let lands = |write: &Write| outcome.is_ok() || matches!(write, Write::Truncate) || random.bool();
            writes.drain(..).filter(lands).for_each(|write| write.apply(safe));
        }
        outcome
    }
}
