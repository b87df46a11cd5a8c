//! The parameters of a statement.

use std::borrow::Cow;
use std::error::Error;

use bytes::BytesMut;
use rusqlite::types::{Assign, FromSql, FromSqlError, FromSqlResult, ValueRef};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio_postgres::types::{IsNull, Type, to_sql_checked};

macro_rules! params {
    ($($value:expr),* $(,)?) => { &[$($crate::store::sql::ToParam::to_param(Some(&$value))),*] };
}
pub(in crate::store) use params;

/// Even NULL has a type, since PostgreSQL cannot always infer one.
#[derive(Debug)]
pub(in crate::store) enum Param<'a> {
    Integer(Option<i64>),
    Real(Option<f64>),
    Text(Option<Cow<'a, str>>),
    Blob(Option<&'a [u8]>),
}

pub(in crate::store) trait ToParam {
    fn to_param(value: Option<&Self>) -> Param<'_>;
}

macro_rules! to_param {
    ($($type:ty => $variant:ident($convert:expr),)+) => {$(
        impl ToParam for $type {
            fn to_param(value: Option<&Self>) -> Param<'_> {
                Param::$variant(value.map($convert))
            }
        }
    )+};
}

to_param! {
    i64 => Integer(|number| *number),
    u32 => Integer(|number| i64::from(*number)),
    bool => Integer(|flag| i64::from(*flag)),
    f64 => Real(|number| *number),
    str => Text(Cow::from),
    String => Text(Cow::from),
    [u8] => Blob(std::convert::identity),
}

impl<T: ToParam + ?Sized> ToParam for &T {
    fn to_param(value: Option<&Self>) -> Param<'_> {
        T::to_param(value.copied())
    }
}

impl<T: ToParam> ToParam for Option<T> {
    fn to_param(value: Option<&Self>) -> Param<'_> {
        T::to_param(value.and_then(Option::as_ref))
    }
}

/// A JSON column.
pub(in crate::store) struct Json<T>(pub(in crate::store) T);

impl<T: Serialize> ToParam for Json<T> {
    fn to_param(value: Option<&Self>) -> Param<'_> {
        let text = |json: &Self| serde_json::to_string(&json.0).expect("stored types have only string keys");
        Param::Text(value.map(|json| text(json).into()))
    }
}

impl<T: DeserializeOwned> FromSql for Json<T> {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        serde_json::from_str(value.as_str()?).map(Json).map_err(|error| FromSqlError::Other(error.into()))
    }
}

impl rusqlite::ToSql for Param<'_> {
    fn to_sql(&self, column: Assign) -> rusqlite::Result<()> {
        match self {
            Self::Integer(value) => rusqlite::ToSql::to_sql(value, column),
            Self::Real(value) => rusqlite::ToSql::to_sql(value, column),
            Self::Text(value) => rusqlite::ToSql::to_sql(&value.as_deref(), column),
            Self::Blob(value) => rusqlite::ToSql::to_sql(value, column),
        }
    }
}

impl Param<'_> {
    pub(in crate::store) fn postgres_type(&self) -> Type {
        match self {
            Self::Integer(_) => Type::INT8,
            Self::Real(_) => Type::FLOAT8,
            Self::Text(_) => Type::TEXT,
            Self::Blob(_) => Type::BYTEA,
        }
    }
}

impl tokio_postgres::types::ToSql for Param<'_> {
    fn to_sql(&self, kind: &Type, out: &mut BytesMut) -> Result<IsNull, Box<dyn Error + Sync + Send>> {
        match self {
            Self::Integer(value) => value.to_sql_checked(kind, out),
            Self::Real(value) => value.to_sql_checked(kind, out),
            // PostgreSQL's text cannot hold NUL. In a JSON column it is escaped, and so is kept.
            Self::Text(Some(text)) if text.contains('\0') => {
                text.replace('\0', "\u{fffd}").to_sql_checked(kind, out)
            }
            Self::Text(value) => value.as_deref().to_sql_checked(kind, out),
            Self::Blob(value) => value.to_sql_checked(kind, out),
        }
    }

    fn accepts(_: &Type) -> bool {
        true
    }

    to_sql_checked!();
}
