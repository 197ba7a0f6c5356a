//! Upserts a record that lacks fields which a new row needs.
//!
//! A database checks the row that it would insert before it looks for the key. So it rejects such a
//! record, even if the existing row has all the missing values.

use crate::connectors::database::cells::Cell;
use crate::connectors::database::connection::{Connection, DbError};
use crate::connectors::database::dialect::joined;
use crate::connectors::database::statement::Statement;
use crate::connectors::database::table::WriteTarget;
use crate::processor::{Error, Result};

/// Updates the row with the key of `row`, and writes `row` as usual if there is none.
pub(super) fn update_or_write(
    connection: &mut dyn Connection,
    target: &WriteTarget,
    row: &[Cell],
) -> Result<(), DbError> {
    match update(connection, target, row) {
        Ok(true) => Ok(()),
        Ok(false) => connection.write(target, &[row]),
        Err(Error::BadData(why)) => Err(DbError::Data(why)),
        Err(Error::Denied(why)) => Err(DbError::Denied(why)),
        Err(other) => Err(DbError::Transient(other.to_string())),
    }
}

/// Returns whether the row exists.
fn update(connection: &mut dyn Connection, target: &WriteTarget, row: &[Cell]) -> Result<bool> {
    let table = target.table;
    let columns = || target.columns.iter().copied().zip(0..);
    let is_equal =
        |(column, at)| format!("{} = {}", table.quote(column), table.placeholder(column, at));
    let key = joined(columns().filter(|it| target.key.contains(&it.0)).map(is_equal), " AND ");
    let assign = |(column, at)| format!("{} = :v{at}", table.quote(column));
    let set = joined(columns().filter(|it| target.updates(it.0)).map(assign), ", ");
    let mut finds = |sql: String| -> Result<bool> {
        let statement = Statement::parse(&sql, table.dialect).map_err(Error::bad_data)?;
        Ok(connection.execute(&statement, &statement.numbered(row))? > 0)
    };
    let name = table.name.sql(table.dialect);
    // MySQL does not count a row that has these values already.
    Ok(!set.is_empty() && finds(format!("UPDATE {name} SET {set} WHERE {key}"))?
        || finds(format!("SELECT 1 FROM {name} WHERE {key}"))?)
}
