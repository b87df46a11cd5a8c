//! Writing a consistent copy of the store. It is an SQLite file, whichever database holds the store.

use std::fs::File;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use anyhow::{Context, Result};

use super::location::{Location, on_own_thread};
use super::sql::{Db, params};
use super::{postgres, sqlite, tables};
use crate::config::Database;

/// `target` must not exist.
pub(crate) fn back_up(state_dir: &Path, database: Option<&Database>, target: &Path) -> Result<()> {
    let location = Location::new(state_dir, database);
    on_own_thread(|| {
        let db = location.connect_if_created()?;
        let place = || database.map_or(state_dir.display().to_string(), Database::to_string);
        write_copy(&db.with_context(|| format!("there is no store in {}", place()))?, target)
    })
}

/// A failure leaves no file. A connection to PostgreSQL is of no further use afterwards.
pub(super) fn write_copy(db: &Db, target: &Path) -> Result<()> {
    // An absolute path cannot be taken for a URI.
    let target = std::path::absolute(target)?;
    let name = target.to_str().context("the backup's path must be UTF-8")?;
    let file = File::options().write(true).create_new(true).mode(0o600).open(&target);
    let file = file.with_context(|| format!("cannot create {name}"))?;
    let copied = || {
        match db {
            Db::Sqlite(_) => drop(db.run("VACUUM INTO ?", params![name])?),
            Db::Postgres(server) => {
                server.begin_long(false)?;
                // This release would leave out the tables and columns that it does not know.
                anyhow::ensure!(
                    postgres::format_of(db)? == super::format::CURRENT,
                    "the store has the format of another release; use that release's operator"
                );
                let copy = sqlite::open_file(&target)?;
                sqlite::migrate(&copy)?;
                copy.begin()?;
                tables::to_sqlite(db, &copy)?;
                copy.commit()?;
                db.batch(&["COMMIT"])?;
            }
        }
        anyhow::Ok(file.sync_all()?)
    };
    copied()
        .inspect_err(|_| drop(std::fs::remove_file(&target)))
        .with_context(|| format!("cannot write {name}"))
}
