//! Searching files, within bounds of time and memory.

use std::fs::File;
use std::io::{self, BufRead, Read};
use std::path::Path;

use globset::{Glob, GlobSet};
use rustix::fs::{FileType, OFlags};

use super::FileErrorKind::Invalid;
use super::deadline::Deadline;
use super::encoding::TextReader;
use super::ignored::Ignored;
use super::pattern::Pattern;
use super::walk::{Found, Next, Walk};
use super::{Access, FileError, Workspace, at, device, open_folder, place};
use crate::text;

const MAX_GLOB_BYTES: usize = 256;
/// One character on each side of a window, for `^`, `$` and `\b` to look at.
const CONTEXT_BYTES: usize = 4;
const MAX_NOTES: usize = 5;
const SHOWN_BYTES: usize = 500;
const SKIPPED: &str = "what .gitignore ignores, virtual environments and node_modules were skipped; \
    to search one of them, give it as path";

#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Matches {
    pub matches: Vec<Match>,
    /// There were more matches than asked for, or the search ran out of time.
    pub truncated: bool,
    /// Why matches may be garbled or missing, for the first few files of which that is so.
    pub notes: Vec<String>,
}

#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Match {
    pub file: String,
    pub line: u64,
    pub content: String,
}

#[derive(Clone, Copy)]
enum Scope {
    Everything,
    Project,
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
        self.search(pattern, path, include, max, Scope::Everything)
    }

    /// Like [`Self::grep`], but also passes over what `.gitignore` ignores, virtual environments and `node_modules`,
    /// unless `path` points into them.
    pub fn grep_project(
        &self,
        pattern: &str,
        path: &str,
        include: Option<&str>,
        max: usize,
    ) -> Result<Matches, FileError> {
        self.search(pattern, path, include, max, Scope::Project)
    }

    fn search(
        &self,
        pattern: &str,
        path: &str,
        include: Option<&str>,
        max: usize,
        scope: Scope,
    ) -> Result<Matches, FileError> {
        let deadline = Deadline::start(self);
        let pattern =
            Pattern::new(pattern).map_err(|why| Invalid.because(format!("invalid pattern: {why}")))?;
        let include = include.filter(|glob| !glob.is_empty()).map(compile_glob).transpose()?;
        let mut search = Search { pattern, max, deadline, found: Matches::default() };
        if device(path).is_some() {
            return Ok(search.found);
        }
        let target = self.admit(path, Access::Read)?;
        match open_folder(&target) {
            Ok(folder) => {
                let mut ignored = match scope {
                    Scope::Everything => None,
                    Scope::Project => Ignored::below(&target, self, deadline),
                };
                let mut has_skipped = false;
                let mut visit = |found: Found| {
                    if ignored.as_mut().is_some_and(|ignored| ignored.excludes(&found)) {
                        has_skipped = true;
                        return Next::Skip;
                    }
                    self.visit(&found, &target, include.as_ref(), &mut search)
                };
                let is_complete = Walk { deadline, visit: &mut visit }.run(&folder, &target);
                search.found.truncated |= !is_complete;
                if has_skipped && search.found.matches.is_empty() {
                    search.note(SKIPPED.into());
                }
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

struct Search<'a> {
    pattern: Pattern,
    max: usize,
    deadline: Deadline<'a>,
    found: Matches,
}

impl Search<'_> {
    fn is_over(&mut self) -> bool {
        self.found.truncated |= self.deadline.has_passed();
        self.found.truncated
    }

    fn file(&mut self, file: File, name: &str) -> io::Result<()> {
        let mut reader = TextReader::new(file, self.deadline);
        match self.text(&mut reader, name) {
            Err(_) if self.is_over() => Ok(()),
            result => result,
        }
    }

    fn text(&mut self, reader: &mut TextReader<File>, name: &str) -> io::Result<()> {
        if reader.is_binary()? {
            return Ok(());
        }
        let (mut buffer, mut line) = (Vec::new(), 0);
        while !reader.fill_buf()?.is_empty() && !self.found.truncated {
            line += 1;
            if let Some(content) = self.line(reader, &mut buffer, name)? {
                self.record(Match { file: name.into(), line, content });
            }
        }
        if let Some(encoding) = reader.invalid_in() {
            self.note(format!("{name} has bytes that are not valid {encoding}; they were read as \u{fffd}"));
        }
        Ok(())
    }

    /// Reads one line, a long one in windows that overlap. Returns what to show of it, if it matches.
    fn line(
        &mut self,
        reader: &mut impl BufRead,
        buffer: &mut Vec<u8>,
        name: &str,
    ) -> io::Result<Option<String>> {
        let full = self.pattern.window + 2 * CONTEXT_BYTES;
        let mut start = 0;
        buffer.clear();
        loop {
            self.deadline.check()?;
            reader.take((full - buffer.len()) as u64).read_until(b'\n', buffer)?;
            let is_last = buffer.len() < full || buffer.ends_with(b"\n");
            let content = buffer.strip_suffix(b"\n").unwrap_or(buffer);
            let content = content.strip_suffix(b"\r").unwrap_or(content);
            let end = if is_last { content.len() } else { full - CONTEXT_BYTES };
            if let Some(hit) = self.pattern.find(content, start..end) {
                if !is_last {
                    reader.skip_until(b'\n')?;
                }
                return Ok(Some(excerpt(content, hit)));
            } else if is_last {
                break;
            }
            buffer.drain(..end - self.pattern.overlap() - CONTEXT_BYTES);
            start = CONTEXT_BYTES;
        }
        if start > 0 && self.pattern.can_span_windows() {
            let longest = self.pattern.overlap();
            self.note(format!(
                "{name} has a very long line, in which a match of over {longest} bytes may be missed"
            ));
        }
        Ok(None)
    }

    fn note(&mut self, note: String) {
        if self.found.notes.len() < MAX_NOTES && !self.found.notes.contains(&note) {
            self.found.notes.push(note);
        }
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
