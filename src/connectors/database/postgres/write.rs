//! Writes rows to PostgreSQL: by `COPY` where that does the job, and else as one array for each column.

use std::borrow::Cow;

use bytes::Bytes;
use futures_util::SinkExt;

use super::{Postgres, text};
use crate::connectors::database::cells::Cell;
use crate::connectors::database::connection::{Connection, DbError};
use crate::connectors::database::dialect::joined;
use crate::connectors::database::table::{Mode, WriteTarget};

/// Fewer rows are not worth the round trips of a `COPY`.
const LEAST_COPIED_ROWS: usize = 200;
/// The server starts on a `COPY` as soon as it has this much.
const PIECE_BYTES: usize = 16 << 10;
/// The most batches that an upsert writes with `INSERT` before it tries `COPY` again.
const LONGEST_PAUSE: u32 = 256;

/// `COPY` cannot upsert, but is several times as fast. So an upsert tries `COPY` in case all its keys
/// are new. After each conflict it skips `COPY` for twice as many batches.
#[derive(Default)]
pub(super) struct CopyBackoff {
    pause: u32,
    left: u32,
}

impl Postgres {
    pub(super) fn load(&mut self, target: &WriteTarget, rows: &[&[Cell]]) -> Result<(), DbError> {
        if !target.table.takes_copy || rows.len() < LEAST_COPIED_ROWS {
            return self.insert(target, rows);
        } else if target.mode == Mode::Insert {
            return self.copy(target, rows);
        } else if self.backoff.left > 0 {
            self.backoff.left -= 1;
            return self.insert(target, rows);
        }
        self.script("SAVEPOINT try_copy")?;
        match self.copy(target, rows) {
            Err(DbError::Data(_)) => {
                let pause = (2 * self.backoff.pause).clamp(1, LONGEST_PAUSE);
                self.backoff = CopyBackoff { pause, left: pause };
                self.script("ROLLBACK TO SAVEPOINT try_copy")?;
                self.insert(target, rows)
            }
            other => {
                self.backoff = CopyBackoff::default();
                other
            }
        }
    }

    fn copy(&self, target: &WriteTarget, rows: &[&[Cell]]) -> Result<(), DbError> {
        self.wait(async {
            let sql = format!("COPY {} FROM STDIN", target.head());
            let mut sink = std::pin::pin!(self.client.copy_in::<_, Bytes>(&sql).await?);
            let mut piece = Vec::new();
            for row in rows {
                push_row(row, &mut piece);
                if piece.len() >= PIECE_BYTES {
                    let next = Vec::with_capacity(2 * PIECE_BYTES);
                    sink.feed(std::mem::replace(&mut piece, next).into()).await?;
                }
            }
            sink.feed(piece.into()).await?;
            sink.finish().await.map(drop)
        })
    }

    fn insert(&mut self, target: &WriteTarget, rows: &[&[Cell]]) -> Result<(), DbError> {
        let each = |spell: &dyn Fn(usize) -> String| {
            joined(target.columns.iter().map(|at| spell(*at)), ", ")
        };
        // A cast to a type with a length would cut a value short, where assigning it is an error.
        let cast = |at: usize| format!("c{at}::{}", target.table.columns[at].declared);
        let key = joined(target.key.iter().map(|at| cast(*at)), ", ");
        // One statement cannot change a row twice, so the last of each key stands for all.
        let (distinct, order) = match target.mode {
            Mode::Upsert => (format!("DISTINCT ON ({key})"), format!("ORDER BY {key}, place DESC")),
            Mode::Insert | Mode::InsertIgnore => Default::default(),
        };
        let sql = format!(
            "INSERT INTO {} OVERRIDING SYSTEM VALUE SELECT {distinct} {} \
             FROM unnest({}) WITH ORDINALITY AS batch ({}, place) {order} {}",
            target.head(),
            each(&|at| format!("{} AS v{at}", cast(at))),
            joined((1..=target.columns.len()).map(|number| format!("${number}::text[]")), ", "),
            each(&|at| format!("c{at}")),
            target.on_conflict(),
        );
        let column = |at: usize| rows.iter().map(|row| text::of(&row[at])).collect();
        let arrays: Vec<Vec<Option<Cow<str>>>> = (0..target.columns.len()).map(column).collect();
        let prepared = self.prepare(&sql)?;
        self.wait(self.client.execute_raw(&prepared, &arrays)).map(drop)
    }
}

/// Appends a line of `COPY`'s text format.
#[inline]
fn push_row(row: &[Cell], out: &mut Vec<u8>) {
    for (at, cell) in row.iter().enumerate() {
        match text::of(cell) {
            None => out.extend_from_slice(b"\\N"),
            Some(text) if text.bytes().fold(true, |all, it| all & (it >= b' ') & (it != b'\\')) => {
                out.extend_from_slice(text.as_bytes());
            }
            Some(text) => text.bytes().for_each(|byte| match byte {
                b'\\' => out.extend_from_slice(b"\\\\"),
                b'\t' => out.extend_from_slice(b"\\t"),
                b'\n' => out.extend_from_slice(b"\\n"),
                b'\r' => out.extend_from_slice(b"\\r"),
                _ => out.push(byte),
            }),
        }
        out.push(if at + 1 == row.len() { b'\n' } else { b'\t' });
    }
}
