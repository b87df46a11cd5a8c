//! The folder of undo's own files, and the lists in it.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, BufReader, BufWriter, Read, Write};
use std::marker::PhantomData;
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::crash_point;
use crate::entry::HasPath;
use crate::path::RelPath;

/// The random number in a file's name.
pub(crate) type FileId = u32;

pub(crate) const LIST: &str = "list";
pub(crate) const PACK: &str = "pack";
pub(crate) const OWNER: &str = "owner";

/// The bytes before each item of a list, which hold its length.
pub(crate) const ITEM_HEADER: u64 = 4;
const END_OF_LIST: [u8; 4] = [0; 4];
const MAX_ITEM_BYTES: u32 = 1 << 16;

#[derive(Debug)]
pub(crate) struct Folder(pub(crate) PathBuf);

impl Folder {
    pub(crate) fn path(&self, id: FileId, kind: &str) -> PathBuf {
        self.0.join(format!("{id:08x}.{kind}"))
    }

    pub(crate) fn create(&self, kind: &str) -> io::Result<(FileId, File)> {
        crash_point();
        loop {
            let id = fastrand::u32(..);
            match File::options()
                .read(true)
                .write(true)
                .create_new(true)
                .mode(0o600)
                .open(self.path(id, kind))
            {
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
                file => return Ok((id, file?)),
            }
        }
    }

    pub(crate) fn files(&self, kind: &str) -> io::Result<Vec<FileId>> {
        let mut ids = Vec::new();
        for entry in fs::read_dir(&self.0)? {
            let name = entry?.file_name();
            let stem = name.to_str().and_then(|name| name.strip_suffix(kind)?.strip_suffix('.'));
            ids.extend(stem.and_then(|stem| FileId::from_str_radix(stem, 16).ok()));
        }
        Ok(ids)
    }

    pub(crate) fn remove_except(&self, kind: &str, used: &HashSet<FileId>) -> io::Result<()> {
        for id in self.files(kind)?.into_iter().filter(|id| !used.contains(id)) {
            crash_point();
            fs::remove_file(self.path(id, kind))?;
        }
        Ok(())
    }

    pub(crate) fn size(&self, id: FileId, kind: &str) -> u64 {
        fs::metadata(self.path(id, kind)).map_or(0, |metadata| metadata.len())
    }

    pub(crate) fn used_bytes(&self) -> io::Result<u64> {
        let bytes_in =
            |kind| self.files(kind).map(|ids| ids.iter().map(|&id| self.size(id, kind)).sum::<u64>());
        Ok(bytes_in(PACK)? + bytes_in(LIST)?)
    }

    pub(crate) fn free_bytes(&self) -> io::Result<u64> {
        let disk = rustix::fs::statvfs(&self.0)?;
        // Some file systems report no size at all.
        Ok(if disk.f_blocks == 0 { u64::MAX } else { disk.f_bavail.saturating_mul(disk.f_frsize) })
    }

    pub(crate) fn sync(&self) -> io::Result<()> {
        File::open(&self.0)?.sync_all()
    }

    /// Creates a list with no items, for a record that needs a file.
    pub(crate) fn empty_list(&self) -> io::Result<FileId> {
        let (id, mut file) = self.create(LIST)?;
        file.write_all(&END_OF_LIST)?;
        file.sync_data().map(|()| id)
    }

    pub(crate) fn writer<T>(&self) -> Writer<'_, T> {
        Writer { folder: self, file: None, buffer: Vec::new(), items: PhantomData }
    }

    /// `None` is the empty list.
    pub(crate) fn reader<T: DeserializeOwned>(&self, list: Option<FileId>) -> io::Result<Reader<T>> {
        let mut reader = Reader { file: None, head: None, offset: 0, next_offset: 0, buffer: Vec::new() };
        if let Some(id) = list {
            let file = File::open(self.path(id, LIST)).map_err(|error| Damaged::if_missing(id, error))?;
            reader.file = Some((id, BufReader::with_capacity(1 << 16, file)));
            reader.pop()?;
        }
        Ok(reader)
    }
}

/// The error for a list that is missing or cannot be parsed.
#[derive(Debug)]
pub(crate) struct Damaged(pub(crate) FileId);

impl Damaged {
    fn if_missing(id: FileId, error: io::Error) -> io::Error {
        let missing = matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::UnexpectedEof);
        if missing { io::Error::other(Self(id)) } else { error }
    }
}

impl std::fmt::Display for Damaged {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "undo's file {:08x}.{LIST} is damaged, so what it recorded is lost", self.0)
    }
}

impl std::error::Error for Damaged {}

/// Writes a list. An empty list costs no file.
pub(crate) struct Writer<'a, T> {
    folder: &'a Folder,
    file: Option<(FileId, BufWriter<File>)>,
    buffer: Vec<u8>,
    items: PhantomData<T>,
}

impl<T: Serialize> Writer<'_, T> {
    pub(crate) fn push(&mut self, item: &T) -> io::Result<()> {
        let (_, file) = match &mut self.file {
            Some(open) => open,
            None => {
                let (id, file) = self.folder.create(LIST)?;
                self.file.insert((id, BufWriter::with_capacity(1 << 16, file)))
            }
        };
        self.buffer.clear();
        postcard::to_io(item, &mut self.buffer).map_err(io::Error::other)?;
        file.write_all(&(self.buffer.len() as u32).to_le_bytes())?;
        file.write_all(&self.buffer)
    }

    /// Ends a list that the history will refer to.
    pub(crate) fn finish(mut self) -> io::Result<Option<FileId>> {
        let id = self.finish_temporary()?;
        self.file.map(|(_, file)| file.get_ref().sync_data()).transpose()?;
        Ok(id)
    }

    pub(crate) fn finish_temporary(&mut self) -> io::Result<Option<FileId>> {
        let Some((id, file)) = &mut self.file else { return Ok(None) };
        file.write_all(&END_OF_LIST)?;
        file.flush()?;
        Ok(Some(*id))
    }
}

/// Reads a list one item ahead, so that sorted lists can be merged in constant memory.
pub(crate) struct Reader<T> {
    file: Option<(FileId, BufReader<File>)>,
    head: Option<T>,
    offset: u64,
    next_offset: u64,
    buffer: Vec<u8>,
}

impl<T: DeserializeOwned> Reader<T> {
    pub(crate) fn peek(&self) -> Option<&T> {
        self.head.as_ref()
    }

    /// Where the next item starts in the file.
    pub(crate) fn offset(&self) -> u64 {
        self.offset
    }

    pub(crate) fn pop(&mut self) -> io::Result<Option<T>> {
        let parse = |id, bytes| postcard::from_bytes(bytes).map_err(|_| io::Error::other(Damaged(id)));
        let next = self.read_item()?.map(|id| parse(id, &self.buffer)).transpose()?;
        Ok(std::mem::replace(&mut self.head, next))
    }

    /// Passes over items without parsing them.
    pub(crate) fn skip(&mut self, count: usize) -> io::Result<()> {
        if count > 0 {
            (1..count).try_for_each(|_| self.read_item().map(drop))?;
            self.pop()?;
        }
        Ok(())
    }

    /// Reads an item's bytes into the buffer. Returns the list's id, or `None` at its end.
    fn read_item(&mut self) -> io::Result<Option<FileId>> {
        let Some((id, file)) = &mut self.file else { return Ok(None) };
        let id = *id;
        let mut header = [0; ITEM_HEADER as usize];
        file.read_exact(&mut header).map_err(|error| Damaged::if_missing(id, error))?;
        let length = u32::from_le_bytes(header);
        self.offset = self.next_offset;
        self.next_offset += ITEM_HEADER + u64::from(length);
        if header == END_OF_LIST {
            self.file = None;
            return Ok(None);
        }
        self.buffer.resize(length.min(MAX_ITEM_BYTES) as usize, 0);
        file.read_exact(&mut self.buffer).map_err(|error| Damaged::if_missing(id, error))?;
        Ok(Some(id))
    }
}

impl<T: DeserializeOwned + HasPath> Reader<T> {
    pub(crate) fn next_path(&self) -> Option<&RelPath> {
        self.peek().map(T::path)
    }

    /// Takes the next item if it has this path.
    pub(crate) fn take(&mut self, path: &RelPath) -> io::Result<Option<T>> {
        if self.next_path() == Some(path) { self.pop() } else { Ok(None) }
    }
}

/// The path that comes next in a merge of lists.
pub(crate) fn first<const N: usize>(paths: [Option<&RelPath>; N]) -> Option<RelPath> {
    paths.into_iter().flatten().min().cloned()
}
