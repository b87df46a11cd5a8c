//! Every effect on a workspace: commands under a kernel sandbox, and the file tools.
//!
//! A [`Command`] becomes a plan, which the daemon hands to a launcher: the same executable, started
//! again. The launcher confines the command, watches over it, and ends all that it started when it
//! finishes or when the daemon lets go. The daemon itself is never confined.

mod capture;
mod command;
mod files;
mod firewall;
mod heap;
mod hosts;
mod launched;
mod launcher;
mod plan;
mod probe;
mod process;
mod profile;
mod spare;
mod started;
mod system;
mod temp;
mod text;
mod toolchain;
mod unit;

pub use command::Command;
pub use files::{Entry, FileError, FileErrorKind, Listing, Match, Matches, Workspace, safe_file_name};
pub use heap::{release_free_memory, release_large_blocks_at_once};
pub use hosts::{AllowedHosts, HostProxy, is_private_name, is_public_address};
pub use launched::Standby;
pub use launcher::run_launcher_if_asked;
pub use probe::Backend;
pub use process::{Output, Process, Sandbox};
pub use profile::Profile;
pub use started::Started;
pub use system::{system_folder_holding, system_paths};
pub use temp::TempFolder;
pub use toolchain::toolchain_folders;
