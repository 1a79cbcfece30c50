//! The whole core over a disk that fails and loses power at any point, with its threads stepped by a seeded choice.

mod life;
mod oracle;

use crate::store::simulated::{Faults, SimulatedDisk};
use fastrand::Rng;
use life::Life;
use oracle::Oracle;

const LIVES: usize = 8;

/// Returns the names of all files that ever outlived a crash, or what went wrong.
fn simulate(seed: u64, skips_sync: bool) -> Result<Vec<String>, String> {
    let mut random = Rng::with_seed(seed);
    let disk = SimulatedDisk::new(seed);
    let mut oracle = Oracle::default();
    let mut files = Vec::new();
    for life in 1..=LIVES {
        let one_in = [0, 0, 15, 80][random.usize(..4)];
        let faults = Faults { one_in, calls_left: Some(1 << random.u32(2..12) | random.u32(..64)), skips_sync };
        let audits = life == LIVES || random.bool();
        disk.set_faults(if audits { Faults { skips_sync, ..Faults::default() } } else { faults });
        match Life::begin(&disk, &mut oracle, random.fork()) {
            Ok(mut life) => {
                if audits {
                    life.audit()?;
                    disk.set_faults(faults);
                }
                life.run_while(|| disk.has_power())?;
            }
            Err(error) if audits => return Err(format!("recovery failed: {error}")),
            Err(_) => {}
        }
        disk.cut_power();
        files.extend(disk.file_names());
    }
    Ok(files)
}

/// `TRIVIUM_SEEDS=5000` makes for a longer run.
fn seeds() -> std::ops::Range<u64> {
    0..std::env::var("TRIVIUM_SEEDS").map_or(40, |count| count.parse().unwrap())
}

#[test]
fn nothing_acknowledged_is_lost_and_nothing_is_invented() {
    let files: Vec<_> =
        seeds().flat_map(|seed| simulate(seed, false).unwrap_or_else(|fault| panic!("seed {seed}: {fault}"))).collect();
    assert!(files.iter().any(|name| name.ends_with(".kept")), "no run came to a compaction");
    assert!(!files.iter().any(|name| name.ends_with(".damaged")), "a torn write was taken for damage");
}

#[test]
fn without_the_sync_a_loss_is_found() {
    assert!(seeds().any(|seed| simulate(seed, true).is_err_and(|fault| fault.contains("lost"))));
}
