//! Putting a backup in place of the store, in such a way that nothing which happened since happens again.

use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use super::location::{Location, on_own_thread};
use super::sql::{Db, params};
use super::{backup, locks, members, now, postgres, sqlite, tables};
use crate::config::Database;

pub(crate) struct Restored {
    /// The copy of the store that was replaced, if there was one.
    pub(crate) replaced: Option<PathBuf>,
    pub(crate) interrupted_turns: usize,
    /// Some chats will not be read back for the messages that came since the backup.
    pub(crate) skips_backlog: bool,
}

/// A failure leaves the store as it was.
pub(crate) fn restore(state_dir: &Path, database: Option<&Database>, backup: &Path) -> Result<Restored> {
    on_own_thread(|| {
        let location = Location::new(state_dir, database);
        let _alone = locks::lock_all(state_dir)?;
        let staging = tempfile::Builder::new().prefix("restore").tempdir_in(state_dir)?;
        let staged_path = sqlite::path(staging.path());
        let staged =
            stage(backup, &staged_path).with_context(|| format!("cannot use {}", backup.display()))?;
        let stamp = jiff::Timestamp::now().strftime("%Y%m%dT%H%M%S%.3fZ");
        let kept = state_dir.join(format!("replaced-{stamp}.db"));

        let has_store = keep_current(&location, &kept)?;
        let restored = prevent_repeats(&staged, has_store.then_some(kept))?;
        if database.is_some() {
            fill_postgres(&location, &staged).with_context(|| format!("cannot fill the store {location}"))?;
        } else {
            drop(staged);
            replace_file(state_dir, &staged_path)?;
        }
        Ok(restored)
    })
}

/// Makes a checked copy in today's format, so that the backup itself never changes.
fn stage(backup: &Path, staged: &Path) -> Result<Db> {
    ensure!(File::open(backup)?.metadata()?.is_file(), "it is not a file");
    let source = sqlite::open_file(&std::path::absolute(backup)?)?;
    ensure!(sqlite::format_of(&source)? > 0, "it holds no store; `operator backup` writes one");
    sqlite::ensure_sound(&source)?;
    backup::write_copy(&source, staged)?;
    let db = sqlite::open_file(staged)?;
    sqlite::migrate(&db)?;
    Ok(db)
}

/// Copies the present store to `kept`. Returns whether there was one.
fn keep_current(location: &Location, kept: &Path) -> Result<bool> {
    if location.database.is_some() {
        let Some(db) = location.connect_if_created()? else { return Ok(false) };
        ensure_unused(&db)?;
        return backup::write_copy(&db, kept).map(|()| true);
    }
    // The files are kept as they are, since damage to them is the usual reason for a restore.
    let file = sqlite::path(&location.state_dir);
    if !file.try_exists()? {
        return Ok(false);
    }
    for (from, to) in [(file.clone(), kept.to_owned()), (log_of(&file), log_of(kept))] {
        if from.try_exists()? {
            std::fs::copy(&from, &to).with_context(|| format!("cannot write {}", to.display()))?;
            File::open(&to)?.sync_all()?;
        }
    }
    Ok(true)
}

fn ensure_unused(db: &Db) -> Result<()> {
    match members::all(db)?.iter().find(|member| !member.has_expired()) {
        Some(member) => bail!(
            "{} is running on this database; stop every gateway first, or wait ten seconds if it has just died",
            member.profile.name
        ),
        None => Ok(()),
    }
}

fn prevent_repeats(staged: &Db, replaced: Option<PathBuf>) -> Result<Restored> {
    let knows_later_messages =
        replaced.as_deref().is_some_and(|replaced| carry_over(staged, replaced).is_ok());
    staged.roll_back();
    staged.begin()?;
    // A platform would otherwise read back the messages since the backup, which may have been answered.
    let forget_cursors = "UPDATE conversations SET cursor = NULL WHERE cursor IS NOT NULL";
    let skips_backlog = !knows_later_messages && staged.run(forget_cursors, params![])? > 0;
    staged.run("UPDATE conversations SET lease_holder = NULL", params![])?;
    // These may have been used or signed out since.
    staged.run("DELETE FROM dashboard_secrets", params![])?;
    staged.run("DELETE FROM turns WHERE is_command = 1", params![])?;
    // A call that waits for approval runs only if a person decides so again.
    let sql = "UPDATE turns SET is_restored = 1 WHERE id NOT IN (SELECT turn FROM approvals WHERE decision IS NULL)";
    let interrupted_turns = staged.run(sql, params![])?;
    staged.commit()?;
    Ok(Restored { replaced, interrupted_turns, skips_backlog })
}

/// Takes from the replaced store which messages were admitted, which jobs have fired and which ids were used since.
fn carry_over(staged: &Db, replaced: &Path) -> Result<()> {
    let replaced = std::path::absolute(replaced)?;
    staged.run("ATTACH ? AS later", params![replaced.to_str().context("the path must be UTF-8")?])?;
    staged.begin()?;
    staged.run("INSERT OR IGNORE INTO seen SELECT * FROM later.seen", params![])?;
    let fired = "DELETE FROM jobs WHERE due_at <= ? AND repeat IN ('\"never\"', '\"on_date\"')
                 AND id <= (SELECT seq FROM later.sqlite_sequence WHERE name = 'jobs')
                 AND id NOT IN (SELECT id FROM later.jobs)";
    staged.run(fired, params![now()])?;
    staged.batch(&[
        "UPDATE jobs SET due_at = moved.due_at FROM later.jobs AS moved
         WHERE moved.id = jobs.id AND moved.message = jobs.message AND moved.due_at > jobs.due_at",
        // The records for undo name turns by their ids.
        "INSERT INTO sqlite_sequence SELECT name, 0 FROM later.sqlite_sequence
         WHERE name NOT IN (SELECT name FROM main.sqlite_sequence)",
        "UPDATE sqlite_sequence AS own SET seq = used.seq FROM later.sqlite_sequence AS used
         WHERE used.name = own.name AND used.seq > own.seq",
    ])?;
    staged.commit()?;
    Ok(staged.batch(&["DETACH later"])?)
}

fn fill_postgres(location: &Location, staged: &Db) -> Result<()> {
    let db = location.connect()?;
    postgres::create_tables(&db)?;
    ensure_unused(&db)?;
    if let Db::Postgres(server) = &db {
        tables::to_postgres(staged, &db, server)?;
    }
    Ok(db.batch(&["COMMIT"])?)
}

fn replace_file(state_dir: &Path, staged: &Path) -> Result<()> {
    let file = sqlite::path(state_dir);
    // The old log would be applied to the new file.
    if log_of(&file).try_exists()? {
        std::fs::remove_file(log_of(&file))?;
    }
    std::fs::rename(staged, &file).with_context(|| format!("cannot replace {}", file.display()))?;
    Ok(File::open(state_dir)?.sync_all()?)
}

fn log_of(file: &Path) -> PathBuf {
    file.with_extension("db-wal")
}
