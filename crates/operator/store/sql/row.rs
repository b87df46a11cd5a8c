//! Reading the columns of a row.

use std::error::Error;

use rusqlite::types::{FromSql, ValueRef};
use serde::de::DeserializeOwned;
use tokio_postgres::types::Type;

use super::Json;
use crate::store::error::{Result, StoreError};

pub(in crate::store) enum Row<'a> {
    Sqlite(&'a rusqlite::Row<'a>),
    Postgres(&'a tokio_postgres::Row),
}

/// A column's name or position.
pub(in crate::store) trait Column:
    rusqlite::RowIndex + tokio_postgres::row::RowIndex + std::fmt::Display + Copy
{
}

impl Column for usize {}
impl Column for &str {}

impl Row<'_> {
    /// Both databases' values are decoded as SQLite's, so that a type needs one decoder.
    pub(in crate::store) fn value(&self, column: impl Column) -> Result<ValueRef<'_>> {
        match self {
            Self::Sqlite(row) => Ok(row.get_ref(column)?),
            Self::Postgres(row) => Ok(row.try_get::<_, FromPostgres<'_>>(column)?.0),
        }
    }

    pub(in crate::store) fn get<T: FromSql>(&self, column: impl Column) -> Result<T> {
        T::column_result(self.value(column)?)
            .map_err(|error| StoreError::new(format!("the column {column} cannot be read: {error}")))
    }

    pub(in crate::store) fn json<T: DeserializeOwned>(&self, column: impl Column) -> Result<T> {
        self.get::<Json<T>>(column).map(|json| json.0)
    }

    /// Empty for NULL. It also takes text that is damaged, so that one row does not hide the others.
    pub(in crate::store) fn lossy_text(&self, column: impl Column) -> Result<String> {
        Ok(String::from_utf8_lossy(self.value(column)?.as_bytes().unwrap_or_default()).into_owned())
    }

    pub(in crate::store) fn column_names(&self) -> Vec<&str> {
        match self {
            Self::Sqlite(row) => row.as_ref().column_names().collect(),
            Self::Postgres(row) => row.columns().iter().map(tokio_postgres::Column::name).collect(),
        }
    }
}

struct FromPostgres<'a>(ValueRef<'a>);

type Decoded<T> = std::result::Result<T, Box<dyn Error + Sync + Send>>;

impl<'a> tokio_postgres::types::FromSql<'a> for FromPostgres<'a> {
    fn from_sql(kind: &Type, raw: &'a [u8]) -> Decoded<Self> {
        Ok(Self(match *kind {
            Type::INT8 => ValueRef::Integer(i64::from_sql(kind, raw)?),
            Type::INT4 => ValueRef::Integer(i32::from_sql(kind, raw)?.into()),
            Type::BOOL => ValueRef::Integer(bool::from_sql(kind, raw)?.into()),
            Type::FLOAT8 => ValueRef::Real(f64::from_sql(kind, raw)?),
            Type::TEXT => ValueRef::Text(raw),
            Type::BYTEA => ValueRef::Blob(raw),
            _ => return Err(format!("the type {kind} is not used in the store").into()),
        }))
    }

    fn from_sql_null(_: &Type) -> Decoded<Self> {
        Ok(Self(ValueRef::Null))
    }

    fn accepts(_: &Type) -> bool {
        true
    }
}
