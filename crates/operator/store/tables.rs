//! Copying every table between an SQLite file and PostgreSQL. The file says which tables and columns there are.

use rusqlite::types::ValueRef;

use super::Result;
use super::postgres::Postgres;
use super::sql::{Db, Param, Row, params};

struct Table {
    name: String,
    /// The name of each column, and its type in SQLite.
    columns: Vec<(String, String)>,
}

/// Replaces the contents of `server`, inside its open transaction.
pub(super) fn to_postgres(file: &Db, server: &Db, bulk: &Postgres) -> Result<()> {
    let tables = tables(file)?;
    let names: Vec<_> = tables.iter().map(|table| table.name.as_str()).collect();
    server.batch(&[&format!("TRUNCATE {}, members, bots", names.join(", "))])?;
    for table in &tables {
        let types: Vec<_> =
            table.columns.iter().map(|(_, kind)| param(kind, ValueRef::Null).postgres_type()).collect();
        bulk.copy_in(&format!("{} ({})", table.name, table.column_list()), &types, |add| {
            table.each_row(file, add)
        })?;
        if let Some(sequence) = table.sequence(server)? {
            let sql = format!(
                "SELECT max(id) FROM (SELECT max(id) AS id FROM {} UNION ALL SELECT seq FROM sqlite_sequence WHERE name = ?)",
                table.name
            );
            let last: Option<i64> = file.scalar(&sql, params![table.name])?;
            let sql = format!(
                "SELECT setval('{sequence}', greatest(last_value, ?), is_called OR ? > 0) FROM {sequence}"
            );
            server.scalar::<i64>(&sql, params![last, last.unwrap_or(0)])?;
        }
    }
    server.batch(&[&format!("ANALYZE {}", names.join(", "))])
}

/// Fills `file`, which has just been created, inside the open transactions of both.
pub(super) fn to_sqlite(server: &Db, file: &Db) -> Result<()> {
    for table in tables(file)? {
        let marks = vec!["?"; table.columns.len()].join(", ");
        let insert =
            format!("INSERT OR REPLACE INTO {} ({}) VALUES ({marks})", table.name, table.column_list());
        table.each_row(server, &mut |row| file.run(&insert, row).map(drop))?;
        // The ids of turns that have ended must not be used again.
        if let Some(sequence) = table.sequence(server)? {
            let sql = format!("SELECT CASE WHEN is_called THEN last_value ELSE 0 END FROM {sequence}");
            let last: i64 = server.scalar(&sql, params![])?;
            file.run("DELETE FROM sqlite_sequence WHERE name = ?", params![table.name])?;
            file.run("INSERT INTO sqlite_sequence VALUES (?, ?)", params![table.name, last])?;
        }
    }
    Ok(())
}

/// A table comes after those that it refers to, since they were created in that order.
fn tables(file: &Db) -> Result<Vec<Table>> {
    let sql =
        "SELECT name FROM sqlite_schema WHERE type = 'table' AND name NOT LIKE 'sqlite%' ORDER BY rowid";
    let describe = |name: String| {
        let sql = "SELECT name, type FROM pragma_table_info(?)";
        let columns =
            file.all(sql, params![name], |row| Ok((quoted(&row.get::<String>(0)?), row.get(1)?)))?;
        Ok(Table { name, columns })
    };
    // A name goes into statements, and a backup may come from anywhere.
    let is_ours = |name: &String| name.bytes().all(|byte| byte.is_ascii_lowercase() || byte == b'_');
    file.all(sql, params![], |row| row.get(0))?.into_iter().filter(is_ours).map(describe).collect()
}

fn quoted(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

impl Table {
    fn column_list(&self) -> String {
        self.columns.iter().map(|(name, _)| name.as_str()).collect::<Vec<_>>().join(", ")
    }

    fn each_row(&self, db: &Db, add: &mut dyn FnMut(&[Param<'_>]) -> Result<()>) -> Result<()> {
        db.each(&format!("SELECT {} FROM {}", self.column_list(), self.name), params![], &mut |row: &Row<
            '_,
        >| {
            let values =
                self.columns.iter().enumerate().map(|(at, (_, kind))| Ok(param(kind, row.value(at)?)));
            add(&values.collect::<Result<Vec<_>>>()?)
        })
    }

    /// The sequence that gives the table's ids in PostgreSQL.
    fn sequence(&self, server: &Db) -> Result<Option<String>> {
        if !self.columns.iter().any(|(name, _)| *name == quoted("id")) {
            return Ok(None);
        }
        server.scalar("SELECT pg_get_serial_sequence(?, 'id')", params![self.name])
    }
}

/// The tables are strict, so a value has its column's type or is NULL.
fn param<'a>(kind: &str, value: ValueRef<'a>) -> Param<'a> {
    match kind {
        "INTEGER" => Param::Integer(value.as_i64().ok()),
        "REAL" => Param::Real(value.as_f64().ok()),
        "BLOB" => Param::Blob(value.as_blob().ok()),
        _ => Param::Text(value.as_bytes().ok().map(String::from_utf8_lossy)),
    }
}
