//! Saved file contents, each stored once.

use std::collections::{HashMap, HashSet};
use std::fs::{self, File};
use std::io::{self, BufWriter, Read, Seek, SeekFrom, Write};

use serde::{Deserialize, Serialize};

use crate::entry::{Content, Hash};
use crate::folder::{FileId, Folder, PACK};
use crate::tree::MAX_FILE_BYTES;

/// A larger file gets a pack of its own, which can be a reflink.
const SMALL_FILE_BYTES: u64 = 1 << 20;
const PACK_BYTES: u32 = 16 << 20;
/// Roughly what one more content adds to the catalog and the index.
const LISTING_BYTES: u64 = 128;
/// New contents wait in a hash table until there are this many, because a sorted list is smaller.
const UNSORTED: usize = 14_000;

/// One item of the catalog.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Location {
    hash: Hash,
    pub(crate) pack: FileId,
    offset: u32,
    pub(crate) size: u32,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Limits {
    pub(crate) max_bytes: u64,
    pub(crate) keep_free_bytes: u64,
}

impl Limits {
    /// How large the folder may be, given its size now.
    pub(crate) fn allowed(&self, folder: &Folder, used: u64) -> io::Result<u64> {
        Ok(self.max_bytes.min(used.saturating_add(folder.free_bytes()?).saturating_sub(self.keep_free_bytes)))
    }
}

/// The catalog is loaded on first use, so a scan that finds no new content does not pay for it.
pub(crate) struct Contents<'a> {
    folder: &'a Folder,
    limits: Limits,
    catalog: Option<FileId>,
    loaded: bool,
    modified: bool,
    sorted: Vec<Location>,
    unsorted: HashMap<Hash, Location>,
    /// The bytes that may still be added.
    room: Option<u64>,
    pack: Option<OpenPack>,
    buffer: Vec<u8>,
}

struct OpenPack {
    id: FileId,
    file: BufWriter<File>,
    size: u32,
}

impl<'a> Contents<'a> {
    pub(crate) fn new(folder: &'a Folder, catalog: Option<FileId>, limits: Limits) -> Self {
        let (sorted, unsorted, buffer) = Default::default();
        Self {
            folder,
            limits,
            catalog,
            loaded: false,
            modified: false,
            sorted,
            unsorted,
            room: None,
            pack: None,
            buffer,
        }
    }

    fn load(&mut self) -> io::Result<()> {
        if !self.loaded {
            self.sorted.clear();
            let mut catalog = self.folder.reader(self.catalog)?;
            while let Some(location) = catalog.pop()? {
                self.sorted.push(location);
            }
            self.loaded = true;
        }
        Ok(())
    }

    fn locate(&mut self, hash: &Hash) -> io::Result<Option<Location>> {
        self.load()?;
        Ok(position(&self.sorted, hash)
            .map(|at| self.sorted[at])
            .or_else(|| self.unsorted.get(hash).copied()))
    }

    pub(crate) fn has(&mut self, content: Content) -> io::Result<bool> {
        Ok(content.size == 0 || self.locate(&content.hash)?.is_some())
    }

    pub(crate) fn has_room_for(&mut self, size: u64) -> io::Result<bool> {
        if self.room.is_none() {
            let used = self.folder.used_bytes()?;
            self.room = Some(for_contents(self.limits.allowed(self.folder, used)?).saturating_sub(used));
        }
        Ok(Some(cost(size)) <= self.room)
    }

    /// Saves a file if there is room. `known` is what it held when it was last saved.
    /// Returns `None` if the file cannot be read.
    pub(crate) fn save(
        &mut self,
        file: &mut File,
        size: u64,
        known: Option<Content>,
    ) -> io::Result<Option<Content>> {
        if size > SMALL_FILE_BYTES {
            return self.save_large(file, size, known);
        }
        let mut bytes = std::mem::take(&mut self.buffer);
        bytes.clear();
        bytes.reserve(size as usize);
        // A file that grows meanwhile has a new stamp, so the next scan reads it again.
        if Read::take(&mut *file, size).read_to_end(&mut bytes).is_err() {
            return Ok(None);
        }
        let content = Content { hash: shorten(blake3::hash(&bytes)), size: bytes.len() as u64 };
        if known != Some(content) && !self.has(content)? && self.has_room_for(content.size)? {
            let location = self.append(content.hash, &bytes)?;
            self.add(location);
        }
        self.buffer = bytes;
        Ok(Some(content))
    }

    fn save_large(
        &mut self,
        file: &mut File,
        size: u64,
        known: Option<Content>,
    ) -> io::Result<Option<Content>> {
        if known.is_some_and(|known| known.size == size) && identify(file).ok() == known {
            return Ok(known);
        }
        if self.has_room_for(size)? {
            let (pack, mut copy) = self.folder.create(PACK)?;
            // The copy is hashed, because the original can change at any moment.
            let copied = clone_file(file, &mut copy, size).and_then(|()| identify(&mut copy)).ok();
            match copied {
                Some(content) if !self.has(content)? => {
                    copy.sync_data()?;
                    self.add(Location { hash: content.hash, pack, offset: 0, size: content.size as u32 });
                }
                _ => fs::remove_file(self.folder.path(pack, PACK))?,
            }
            if copied.is_some() {
                return Ok(copied);
            }
        }
        Ok(identify(file).ok())
    }

    fn append(&mut self, hash: Hash, bytes: &[u8]) -> io::Result<Location> {
        if self.pack.as_ref().is_some_and(|pack| pack.size >= PACK_BYTES) {
            self.close_pack()?;
        }
        let pack = match &mut self.pack {
            Some(pack) => pack,
            None => {
                let (id, file) = self.folder.create(PACK)?;
                self.pack.insert(OpenPack { id, file: BufWriter::with_capacity(1 << 18, file), size: 0 })
            }
        };
        pack.file.write_all(bytes)?;
        let location = Location { hash, pack: pack.id, offset: pack.size, size: bytes.len() as u32 };
        pack.size += location.size;
        Ok(location)
    }

    fn close_pack(&mut self) -> io::Result<()> {
        self.pack.take().map_or(Ok(()), |pack| pack.file.into_inner()?.sync_data())
    }

    fn add(&mut self, location: Location) {
        self.room = self.room.map(|room| room.saturating_sub(cost(location.size.into())));
        self.modified = true;
        self.unsorted.insert(location.hash, location);
        if self.unsorted.len() >= UNSORTED {
            self.sort();
        }
    }

    fn sort(&mut self) {
        let mut added: Vec<_> = self.unsorted.drain().map(|(_, location)| location).collect();
        added.sort_unstable_by_key(|location| key(&location.hash));
        // Merging from the back needs no second copy of the catalog.
        let mut old = self.sorted.len();
        self.sorted.extend(&added);
        while let Some(location) = added.pop() {
            let from = self.sorted[..old].partition_point(|other| key(&other.hash) < key(&location.hash));
            self.sorted.copy_within(from..old, from + added.len() + 1);
            self.sorted[from + added.len()] = location;
            old = from;
        }
    }

    /// Writes a saved content to `target`, and fails if it is not what was saved.
    pub(crate) fn restore(&mut self, content: Content, target: &mut File) -> io::Result<()> {
        if content.size > 0 {
            let mut pack = self.open(content)?;
            if content.size > SMALL_FILE_BYTES {
                clone_file(&mut pack, target, content.size)?;
            } else {
                io::copy(&mut pack.take(content.size), target)?;
            }
        }
        if identify(target)? == content { Ok(()) } else { Err(damaged()) }
    }

    pub(crate) fn read(&mut self, content: Content) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        if content.size > 0 {
            self.open(content)?.take(content.size).read_to_end(&mut bytes)?;
        }
        Ok(bytes)
    }

    fn open(&mut self, content: Content) -> io::Result<File> {
        let location = self.locate(&content.hash)?.ok_or_else(damaged)?;
        let mut pack = File::open(self.folder.path(location.pack, PACK))?;
        pack.seek(SeekFrom::Start(location.offset.into()))?;
        Ok(pack)
    }

    /// The whole catalog, sorted by hash.
    pub(crate) fn locations(&mut self) -> io::Result<&[Location]> {
        self.load()?;
        self.sort();
        Ok(&self.sorted)
    }

    /// Forgets the contents at the positions in [`Self::locations`] that are not marked.
    pub(crate) fn retain(&mut self, marks: &[bool]) {
        let mut marks = marks.iter();
        self.sorted.retain(|_| marks.next() != Some(&false));
        self.modified = true;
    }

    /// Moves the contents of some packs to new ones.
    pub(crate) fn repack(&mut self, packs: &HashSet<FileId>) -> io::Result<()> {
        for at in 0..self.sorted.len() {
            let Location { hash, pack, size, .. } = self.sorted[at];
            if packs.contains(&pack) {
                let bytes = self.read(Content { hash, size: size.into() }).unwrap_or_default();
                self.sorted[at] = self.append(hash, &bytes)?;
                self.modified = true;
            }
        }
        Ok(())
    }

    /// Makes everything durable, and returns the catalog for the history to refer to.
    pub(crate) fn flush(&mut self) -> io::Result<Option<FileId>> {
        if self.modified {
            self.close_pack()?;
            self.sort();
            let mut catalog = self.folder.writer();
            self.sorted.iter().try_for_each(|location| catalog.push(location))?;
            self.catalog = catalog.finish()?;
            self.modified = false;
        }
        Ok(self.catalog)
    }

    /// Call it only once the history refers to the flushed catalog.
    pub(crate) fn remove_unused_packs(&mut self) -> io::Result<()> {
        self.room = None;
        if !self.loaded {
            return Ok(());
        }
        let mut used = HashSet::new();
        for location in &self.sorted {
            used.insert(location.pack);
        }
        self.folder.remove_except(PACK, &used)
    }
}

/// The part of an allowed size that contents may fill. The rest is for the lists of the next turns.
pub(crate) fn for_contents(allowed: u64) -> u64 {
    allowed - allowed / 16
}

/// The room that saving a content of this size takes.
pub(crate) fn cost(size: u64) -> u64 {
    size + LISTING_BYTES
}

pub(crate) fn position(catalog: &[Location], hash: &Hash) -> Option<usize> {
    catalog.binary_search_by_key(&key(hash), |location| key(&location.hash)).ok()
}

fn key(hash: &Hash) -> u128 {
    u128::from_be_bytes(*hash)
}

pub(crate) fn identify(file: &mut File) -> io::Result<Content> {
    file.rewind()?;
    let mut hasher = blake3::Hasher::new();
    hasher.update_reader(file.take(MAX_FILE_BYTES + 1))?;
    Ok(Content { hash: shorten(hasher.finalize()), size: hasher.count() })
}

fn shorten(hash: blake3::Hash) -> Hash {
    std::array::from_fn(|at| hash.as_bytes()[at])
}

fn clone_file(source: &mut File, target: &mut File, size: u64) -> io::Result<()> {
    #[cfg(target_os = "linux")]
    if rustix::fs::ioctl_ficlone(&*target, &*source).is_ok() {
        return target.set_len(size);
    }
    source.rewind()?;
    io::copy(&mut source.take(size), target).map(drop)
}

fn damaged() -> io::Error {
    io::Error::other("its saved copy is damaged")
}
