//! Results of statements that take values but cannot be wrapped in a `SELECT`, such as `CALL`.
//!
//! These come in binary, which only the server can read for every type. So each row goes back to
//! it, to be turned into text.

use std::error::Error;

use bytes::BytesMut;
use futures_util::TryStreamExt;
use tokio_postgres::types::{FromSql, IsNull, ToSql, Type, to_sql_checked};
use tokio_postgres::{Row, Statement};

use super::text::Bound;
use super::{Postgres, as_text};
use crate::connectors::database::cells::Cell;
use crate::connectors::database::connection::DbError;
use crate::connectors::database::dialect::joined;

pub(super) type Coded<T> = Result<T, Box<dyn Error + Sync + Send>>;

/// A value of any type, as the server sent it.
#[derive(Debug)]
struct Binary<'a>(&'a [u8]);

impl Postgres {
    pub(super) fn rows_by_way_of_binary(
        &self,
        prepared: &Statement,
        values: &[Cell],
    ) -> Result<Vec<Row>, DbError> {
        let types = || prepared.columns().iter().map(|it| it.type_().clone());
        let texts = (1..=prepared.columns().len()).map(|number| as_text(format!("${number}")));
        let sql = format!("SELECT {}", joined(texts, ", "));
        self.wait(async {
            let rows = self.client.query_raw(prepared, values.iter().map(Bound)).await?;
            let mut converted = Vec::new();
            for row in rows.try_collect::<Vec<_>>().await? {
                let cells = (0..row.len()).map(|at| row.try_get::<_, Option<Binary>>(at));
                let cells = cells.collect::<Result<Vec<_>, _>>()?.into_iter().zip(types());
                let text = self.client.query_typed_raw(&sql, cells).await?;
                converted.extend(text.try_collect::<Vec<_>>().await?);
            }
            Ok(converted)
        })
    }
}

impl<'a> FromSql<'a> for Binary<'a> {
    fn from_sql(_: &Type, bytes: &'a [u8]) -> Coded<Self> {
        Ok(Self(bytes))
    }

    fn accepts(_: &Type) -> bool {
        true
    }
}

impl ToSql for Binary<'_> {
    fn to_sql(&self, _: &Type, out: &mut BytesMut) -> Coded<IsNull> {
        out.extend_from_slice(self.0);
        Ok(IsNull::No)
    }

    fn accepts(_: &Type) -> bool {
        true
    }

    to_sql_checked!();
}
