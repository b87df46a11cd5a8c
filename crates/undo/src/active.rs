//! The turns that have begun and not ended, and which of them the workspace's changes belong to.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::FileExt;

use serde::{Deserialize, Serialize};

use crate::entry::Author;
use crate::folder::FileId;
use crate::{Turn, crash_point};

/// It lives in the lock file and is never synced, so that a turn which changes nothing costs no fsync.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Active {
    pub(crate) turns: Vec<ActiveTurn>,
    /// A scan that should have separated the writers has failed.
    pub(crate) uncertain: bool,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct ActiveTurn {
    pub(crate) turn: Turn,
    /// The file that the turn's process keeps locked while it lives.
    pub(crate) owner: FileId,
    /// The time of its latest call, in Unix seconds.
    pub(crate) time: u64,
    pub(crate) phase: Phase,
    pub(crate) running_calls: u32,
    /// The changes since the latest scan may be this turn's.
    pub(crate) is_writer: bool,
    /// Its first scan is still to come, and what that finds was there before it.
    pub(crate) is_new: bool,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) enum Phase {
    Open,
    Paused,
    /// It stays listed until its last scan has succeeded.
    Ended,
}

impl ActiveTurn {
    pub(crate) fn stop(&mut self, phase: Phase) {
        (self.phase, self.running_calls) = (phase, 0);
    }
}

impl Active {
    pub(crate) fn load(mut file: &File) -> io::Result<Self> {
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes)?;
        Ok(postcard::from_bytes(&bytes).unwrap_or_default())
    }

    pub(crate) fn save(&self, file: &File) -> io::Result<()> {
        crash_point();
        file.write_all_at(&postcard::to_stdvec(self).map_err(io::Error::other)?, 0)
    }

    pub(crate) fn get(&mut self, turn: &Turn) -> Option<&mut ActiveTurn> {
        self.turns.iter_mut().find(|active| active.turn == *turn)
    }

    /// Whether the writers must change, which takes a scan. They are the turns with a running call. Between calls,
    /// the latest writers stay, so one turn alone needs no scan there.
    pub(crate) fn needs_scan(&self) -> bool {
        let any_running = self.turns.iter().any(|active| active.running_calls > 0);
        self.turns.iter().any(|active| match active.phase {
            Phase::Open => any_running && active.is_writer != (active.running_calls > 0),
            Phase::Paused | Phase::Ended => active.is_writer,
        })
    }

    /// Who made the changes since the latest scan, as each turn sees it.
    pub(crate) fn authors(&self) -> impl Iterator<Item = (&Turn, Author)> {
        let is_shared = self.uncertain || self.turns.iter().filter(|active| active.is_writer).count() > 1;
        self.turns.iter().filter_map(move |active| match (active.is_writer, active.phase) {
            (true, _) => Some((&active.turn, if is_shared { Author::Shared } else { Author::Turn })),
            (false, Phase::Ended) => None,
            (false, _) => (!active.is_new).then_some((&active.turn, Author::Other)),
        })
    }

    /// Chooses the writers for the time until the next scan.
    pub(crate) fn scanned(&mut self) {
        let any_running = self.turns.iter().any(|active| active.running_calls > 0);
        for active in &mut self.turns {
            active.is_writer =
                if any_running { active.running_calls > 0 } else { active.phase == Phase::Open };
            active.is_new = false;
        }
        self.uncertain = false;
    }

    /// Keeps the old writers and adds the new, since the next scan cannot tell their changes apart.
    pub(crate) fn scan_failed(&mut self) {
        for active in &mut self.turns {
            active.is_writer |= active.running_calls > 0;
        }
        self.uncertain = true;
    }
}
