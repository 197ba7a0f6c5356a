//! A look at the footer before the `parquet` crate has it. The crate recurses over the schema and
//! allocates for it with no limit, and either could end the process.

use super::MAX_PART_BYTES;
use super::thrift::{count, each_field, list, size, skip};
use crate::record::{MAX_DEPTH, json};

/// The number of the footer's `schema`, and of the `name` and `num_children` of its elements.
const SCHEMA: i64 = 2;
const NAME: i64 = 4;
const CHILDREN: i64 = 5;
/// The memory that a name takes besides its text.
const NAME_BYTES: usize = 32;

/// Says why the crate must not read `footer`.
pub(super) fn check(mut footer: &[u8]) -> Result<(), String> {
    // For each group that is open, how many of its children have not started, and its path's size.
    let mut open = Vec::<(usize, usize)>::new();
    let mut deepest = 0;
    let mut paths = 0_usize;
    let read = each_field(&mut footer, |data, number, kind| {
        if number != SCHEMA {
            return skip(data, kind, 0);
        }
        let (elements, _) = list(data)?;
        for _ in 0..elements {
            while open.pop_if(|(left, _)| *left == 0).is_some() {}
            open.last_mut().into_iter().for_each(|(left, _)| *left -= 1);
            let mut children = 0;
            let mut path = open.last().map_or(0, |it| it.1) + NAME_BYTES;
            each_field(data, |data, number, kind| match number {
                NAME => size(data).and_then(|len| data.split_off(..len)).map(|it| path += it.len()),
                CHILDREN => count(data).filter(|it| *it < elements).map(|it| children = it),
                _ => skip(data, kind, 0),
            })?;
            if children > 0 {
                open.push((children, path));
            }
            deepest = deepest.max(open.len());
            paths = paths.saturating_add(path);
        }
        Some(())
    });
    match read {
        None => Err("its footer is damaged".into()),
        // A list takes two groups for one level, and the record itself takes one.
        _ if deepest > 2 * MAX_DEPTH + 1 => Err(json::too_deep()),
        // Each column gets a copy of the names of all the groups around it.
        _ if paths > MAX_PART_BYTES => {
            Err(format!("the names of its columns take more than {} MiB", MAX_PART_BYTES >> 20))
        }
        _ => Ok(()),
    }
}
