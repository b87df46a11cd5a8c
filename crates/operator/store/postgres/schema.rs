//! Making and migrating the tables.

use anyhow::{Result, anyhow, ensure};

use super::Postgres;
use crate::config::Database;
use crate::store::format;
use crate::store::holder::Holder;
use crate::store::sql::{Db, params};

pub(in crate::store) fn open(database: &Database, holder: Holder) -> Result<Db> {
    let connect = || anyhow::Ok(Db::Postgres(Postgres::new(database, holder)?.into()));
    let db = connect()?;
    if format_of(&db)? >= format::CURRENT {
        return Ok(db);
    }
    create_tables(&db)?;
    db.batch(&["COMMIT"])?;
    // That connection has no time limits now.
    connect()
}

/// Brings the tables up to date, in a write transaction that it leaves open.
pub(in crate::store) fn create_tables(db: &Db) -> Result<()> {
    if let Db::Postgres(server) = db {
        server.begin_long(true)?;
    }
    // Another gateway may have got here first.
    let pending = format::POSTGRES_MIGRATIONS.get(format_of(db)? as usize..).unwrap_or_default();
    if !pending.is_empty() {
        ensure_may_create(db)?;
        db.batch(pending).map_err(|error| anyhow!("its tables cannot be made: {}", error.cause))?;
        let sql = "UPDATE store_format SET format = ?, oldest_compatible = ?";
        db.run(sql, params![format::CURRENT, format::OLDEST_COMPATIBLE])?;
    }
    Ok(())
}

/// The store's format, if this release can use it. It is 0 for a database that holds no store.
pub(in crate::store) fn format_of(db: &Db) -> Result<u32> {
    let exists = "SELECT EXISTS (SELECT 1 FROM pg_tables
                  WHERE tablename = 'store_format' AND schemaname = ANY (current_schemas(false)))";
    if !db.scalar::<bool>(exists, params![]).map_err(|error| anyhow!(error.cause))? {
        return Ok(0);
    }
    // Otherwise a missing right would show only when a message needs that table.
    let lacking = "SELECT CAST(min(tablename) AS TEXT) FROM pg_tables, unnest(ARRAY['SELECT', 'INSERT', 'UPDATE', 'DELETE']) AS needed
                   WHERE tablename IN ('store_format', 'commits', 'members', 'conversations', 'turns', 'outbox', 'audit')
                   AND schemaname = ANY (current_schemas(false))
                   AND NOT has_table_privilege(quote_ident(schemaname) || '.' || quote_ident(tablename), needed)";
    if let Some(table) = db.scalar::<Option<String>>(lacking, params![])? {
        anyhow::bail!("its user lacks the permission to use the table {table}; connect as the tables' owner");
    }
    format::ensure_usable(db.scalar("SELECT oldest_compatible FROM store_format", params![])?)?;
    Ok(db.scalar("SELECT format FROM store_format", params![])?)
}

pub(in crate::store) fn ensure_may_create(db: &Db) -> Result<()> {
    let sql = "SELECT coalesce(has_schema_privilege(current_schema(), 'CREATE'), false)";
    ensure!(
        db.scalar::<bool>(sql, params![])?,
        "its user lacks the permission to create tables; make that user the database's owner, or grant it CREATE \
         on the schema"
    );
    Ok(())
}
