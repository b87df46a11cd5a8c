//! Searching files, within bounds of time and memory.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::ops::ControlFlow;
use std::path::Path;
use std::time::{Duration, Instant};

use globset::{Glob, GlobSet};
use regex::bytes::{Regex, RegexBuilder};
use rustix::fs::{FileType, OFlags};

use super::FileErrorKind::Invalid;
use super::walk::{Found, Next, walk};
use super::{Access, FileError, Workspace, at, device, open_folder, place, read};
use crate::text;

const TIME_LIMIT: Duration = Duration::from_secs(10);
const MAX_GLOB_BYTES: usize = 256;
const MAX_REGEX_MEMORY: usize = 4 << 20;
/// A longer line is searched piece by piece.
const PIECE_BYTES: u64 = 256 << 10;
const SHOWN_BYTES: usize = 500;

#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Matches {
    pub matches: Vec<Match>,
    /// There were more matches than asked for, or the search ran out of time.
    pub truncated: bool,
}

#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Match {
    pub file: String,
    pub line: u64,
    pub content: String,
}

impl Workspace {
    /// Lines that match a regular expression, in a file or in the files of a tree that the glob `include`
    /// matches. A walk passes over symlinks, binary files, `.git` and whatever may not be read.
    pub fn grep(
        &self,
        pattern: &str,
        path: &str,
        include: Option<&str>,
        max: usize,
    ) -> Result<Matches, FileError> {
        let regex = RegexBuilder::new(pattern).size_limit(MAX_REGEX_MEMORY).build();
        let regex = regex.map_err(|error| Invalid.because(format!("invalid pattern: {error}")))?;
        let include = include.filter(|glob| !glob.is_empty()).map(compile_glob).transpose()?;
        let mut search =
            Search { regex, max, deadline: Instant::now() + TIME_LIMIT, found: Matches::default() };
        if device(path).is_some() {
            return Ok(search.found);
        }
        let target = self.admit(path, Access::Read)?;
        match open_folder(&target) {
            Ok(folder) => {
                let mut visit = |found: Found| self.visit(&found, &target, include.as_ref(), &mut search);
                search.found.truncated = walk(&folder, &target, 0, &mut visit) != ControlFlow::Continue(true);
            }
            Err(_) => search.file(self.open_file(path)?.0, &self.display(&target)).map_err(at(path))?,
        }
        Ok(search.found)
    }

    fn visit(&self, found: &Found, start: &Path, include: Option<&GlobSet>, search: &mut Search) -> Next {
        let is_included = |globs: &GlobSet| {
            let mut spellings =
                [start, &self.root].into_iter().flat_map(|base| found.path.strip_prefix(base));
            globs.is_match(found.name) || spellings.any(|relative| globs.is_match(relative))
        };
        // Each file is judged by itself, since a filter may allow one within a folder that it refuses.
        if FileType::from_raw_mode(found.stat.st_mode) == FileType::RegularFile
            && include.is_none_or(is_included)
            && self.refusal(found.path, Access::Read).is_none()
            && let Ok(file) = place::open_file(found.folder, found.name, OFlags::RDONLY)
        {
            // One unreadable file does not spoil the search.
            _ = search.file(file, &self.display(found.path));
        }
        if search.is_over() {
            Next::Stop
        } else if found.name == ".git" || found.path == Path::new("/proc") {
            Next::Skip
        } else {
            Next::Enter
        }
    }
}

fn compile_glob(glob: &str) -> Result<GlobSet, FileError> {
    if glob.len() > MAX_GLOB_BYTES {
        return Err(Invalid.because(format!("include is over {MAX_GLOB_BYTES} bytes")));
    }
    Glob::new(glob)
        .and_then(|glob| GlobSet::builder().add(glob).build())
        .map_err(|error| Invalid.because(format!("invalid include: {error}")))
}

struct Search {
    regex: Regex,
    max: usize,
    deadline: Instant,
    found: Matches,
}

impl Search {
    fn is_over(&mut self) -> bool {
        self.found.truncated |= Instant::now() > self.deadline;
        self.found.truncated
    }

    fn file(&mut self, file: File, name: &str) -> io::Result<()> {
        let mut reader = BufReader::new(file);
        if read::is_binary(reader.fill_buf()?) {
            return Ok(());
        }
        let (mut piece, mut line, mut reported) = (Vec::new(), 1, 0);
        while !self.is_over() && (&mut reader).take(PIECE_BYTES).read_until(b'\n', &mut piece)? > 0 {
            let content = piece.strip_suffix(b"\n").unwrap_or(&piece);
            let content = content.strip_suffix(b"\r").unwrap_or(content);
            if let Some(hit) = self.regex.find(content).filter(|_| reported != line) {
                reported = line;
                self.record(Match { file: name.into(), line, content: excerpt(content, hit.start()) });
            }
            line += u64::from(piece.ends_with(b"\n"));
            piece.clear();
        }
        Ok(())
    }

    fn record(&mut self, found: Match) {
        if self.found.matches.len() < self.max {
            self.found.matches.push(found);
        } else {
            self.found.truncated = true;
        }
    }
}

/// The line, or of a long one the part around the match.
fn excerpt(line: &[u8], hit: usize) -> String {
    let from = if line.len() <= SHOWN_BYTES { 0 } else { hit.saturating_sub(SHOWN_BYTES / 5) };
    let (shown, cut) = text::capped(&line[from..], SHOWN_BYTES);
    let shown = if from > 0 { format!("…{}", shown.trim_start_matches('\u{fffd}')) } else { shown };
    if cut { shown + "…" } else { shown }
}
