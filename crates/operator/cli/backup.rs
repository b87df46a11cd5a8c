//! `operator backup` and `operator restore`.

use std::path::Path;

use super::output;
use crate::config::StoreLocation;
use crate::store;

pub(super) fn back_up(location: &StoreLocation, file: &Path) -> anyhow::Result<()> {
    store::back_up(&location.state_dir, location.database.as_ref(), file)?;
    output::note(&format!("Wrote the backup {}.", file.display()));
    Ok(())
}

pub(super) fn restore(location: &StoreLocation, file: &Path) -> anyhow::Result<()> {
    let restored = store::restore(&location.state_dir, location.database.as_ref(), file)?;
    let mut report = format!("Restored {}.", file.display());
    if let Some(replaced) = restored.replaced {
        report += &format!(" The store that it replaced is kept as {}.", replaced.display());
    }
    report += &match restored.interrupted_turns {
        0 => String::new(),
        1 => " 1 turn was under way at the backup; it ends as interrupted, and its chat is told.".into(),
        count => format!(
            " {count} turns were under way at the backup; they end as interrupted, and their chats are told."
        ),
    };
    if restored.skips_backlog {
        report += " Discord and QQ messages from between the backup and the next start may get no answer, since nothing shows \
                   which of them have had one.";
    }
    output::note(&report);
    Ok(())
}
