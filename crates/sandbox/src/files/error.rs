//! Why a file operation failed, in words that a model can act on.

use std::{fmt, io};

#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct FileError {
    pub kind: FileErrorKind,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum FileErrorKind {
    Forbidden,
    NotFound,
    TooLarge,
    Invalid,
    Io,
}

impl FileErrorKind {
    pub(super) fn because(self, message: impl Into<String>) -> FileError {
        FileError { kind: self, message: message.into() }
    }
}

impl fmt::Display for FileError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.message)
    }
}

impl std::error::Error for FileError {}

/// Names the path, as the caller spelled it, in an error from the system.
pub(super) fn at(path: &str) -> impl Fn(io::Error) -> FileError {
    use FileErrorKind::{Invalid, Io, NotFound};
    move |error| match error.kind() {
        io::ErrorKind::NotFound => NotFound.because(format!("{path}: not found; list_dir shows what exists")),
        io::ErrorKind::IsADirectory if path.is_empty() => Invalid.because("the path is empty"),
        io::ErrorKind::IsADirectory => Invalid.because(format!("{path} is a directory (folder), not a file")),
        io::ErrorKind::NotADirectory => {
            Invalid.because(format!("{path}: not a directory; a file stands where a folder is needed"))
        }
        io::ErrorKind::InvalidInput | io::ErrorKind::InvalidFilename => {
            Invalid.because(format!("{path}: {error}"))
        }
        _ => Io.because(format!("{path}: {error}")),
    }
}
