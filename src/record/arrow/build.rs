//! Copies packed rows into Arrow's arrays.

use arrow_array::{RecordBatch, RecordBatchOptions, make_array};
use arrow_buffer::{BooleanBuffer, Buffer, MutableBuffer, NullBufferBuilder};
use arrow_cast::{CastOptions, cast_with_options};
use arrow_data::ArrayData;
use arrow_schema::{ArrowError, DataType, SchemaRef};

use super::pack::{Length, NULL};
use super::types::plain;

pub(crate) struct BatchBuilder {
    schema: SchemaRef,
    columns: Vec<ArrayBuilder>,
    rows: usize,
    bytes: usize,
}

impl BatchBuilder {
    pub fn new(schema: SchemaRef) -> Self {
        let columns = schema.fields().iter().map(|it| ArrayBuilder::new(&plain(it.data_type())));
        Self { columns: columns.collect(), schema, rows: 0, bytes: 0 }
    }

    /// Adds one of the [`packed_rows`](super::packed_rows) that were packed for the same schema.
    #[inline]
    pub fn push(&mut self, mut row: &[u8]) {
        self.rows += 1;
        for column in &mut self.columns {
            self.bytes += column.push(&mut row);
        }
    }

    pub fn rows(&self) -> usize {
        self.rows
    }

    /// About how much memory the rows take.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Takes out the rows so far.
    pub fn finish(&mut self) -> Result<RecordBatch, ArrowError> {
        let Self { schema, columns, rows, .. } =
            std::mem::replace(self, Self::new(self.schema.clone()));
        let strict = CastOptions { safe: false, ..CastOptions::default() };
        let mut arrays = Vec::new();
        for (column, field) in columns.into_iter().zip(schema.fields()) {
            arrays.push(cast_with_options(
                &make_array(column.finish()?),
                field.data_type(),
                &strict,
            )?);
        }
        let options = RecordBatchOptions::new().with_row_count(Some(rows));
        RecordBatch::try_new_with_options(schema, arrays, &options)
    }
}

/// How the values of a type lie in an array.
#[derive(Clone, Copy)]
enum Storage {
    Fixed(usize),
    Bytes,
    List,
    Object,
    Union,
}

struct ArrayBuilder {
    ty: DataType,
    storage: Storage,
    nulls: NullBufferBuilder,
    /// For a union, the number of each value's branch.
    values: MutableBuffer,
    offsets: Vec<i32>,
    children: Vec<ArrayBuilder>,
}

impl ArrayBuilder {
    fn new(ty: &DataType) -> Self {
        let (storage, children) = match ty {
            DataType::Utf8 | DataType::Binary => (Storage::Bytes, Vec::new()),
            DataType::List(inner) | DataType::Map(inner, _) => (Storage::List, vec![inner]),
            DataType::Struct(members) => (Storage::Object, members.iter().collect()),
            DataType::Union(branches, _) => {
                (Storage::Union, branches.iter().map(|it| it.1).collect())
            }
            DataType::Boolean => (Storage::Fixed(1), Vec::new()),
            DataType::FixedSizeBinary(width) => (Storage::Fixed(*width as usize), Vec::new()),
            other => (Storage::Fixed(other.primitive_width().unwrap_or(0)), Vec::new()),
        };
        Self {
            ty: ty.clone(),
            storage,
            nulls: NullBufferBuilder::new(0),
            values: MutableBuffer::new(0),
            offsets: if matches!(storage, Storage::Union) { Vec::new() } else { vec![0] },
            children: children.iter().map(|it| Self::new(it.data_type())).collect(),
        }
    }

    /// Takes the next value off `packed`, and tells about how much memory it needs.
    #[inline]
    fn push(&mut self, packed: &mut &[u8]) -> usize {
        if take(packed, 1) == [NULL] {
            return self.push_null();
        }
        self.nulls.append_non_null();
        let inner = match self.storage {
            Storage::Fixed(width) => {
                self.values.extend_from_slice(take(packed, width));
                width
            }
            Storage::Bytes => {
                let length = take_length(packed);
                self.values.extend_from_slice(take(packed, length));
                self.offsets.push(self.values.len() as i32);
                length
            }
            Storage::List => {
                let bytes = (0..take_length(packed)).map(|_| self.children[0].push(packed)).sum();
                self.offsets.push(self.children[0].nulls.len() as i32);
                bytes
            }
            Storage::Object => self.children.iter_mut().map(|child| child.push(packed)).sum(),
            Storage::Union => self.branch(take(packed, 1)[0].into()).push(packed),
        };
        inner + size_of::<i32>()
    }

    fn push_null(&mut self) -> usize {
        self.nulls.append_null();
        let inner = match self.storage {
            Storage::Fixed(width) => {
                self.values.extend_zeros(width);
                width
            }
            Storage::Bytes | Storage::List => {
                self.offsets.push(self.offsets[self.offsets.len() - 1]);
                0
            }
            Storage::Object => self.children.iter_mut().map(Self::push_null).sum(),
            Storage::Union => {
                let null = self.children.iter().position(|it| it.ty == DataType::Null);
                self.branch(null.unwrap_or(0)).push_null()
            }
        };
        inner + size_of::<i32>()
    }

    /// Notes that the next value of a union is in this branch.
    fn branch(&mut self, number: usize) -> &mut Self {
        if let DataType::Union(branches, _) = &self.ty {
            self.values.extend(branches.iter().nth(number).map(|(id, _)| id));
        }
        self.offsets.push(self.children[number].nulls.len() as i32);
        &mut self.children[number]
    }

    fn finish(mut self) -> Result<ArrayData, ArrowError> {
        let len = self.nulls.len();
        let has_nulls = !matches!(self.ty, DataType::Null | DataType::Union(..));
        let offsets = Buffer::from_vec(self.offsets);
        let buffers = match (self.storage, &self.ty) {
            (_, DataType::Null) | (Storage::Object, _) => Vec::new(),
            (_, DataType::Boolean) => {
                vec![BooleanBuffer::collect_bool(len, |at| self.values[at] != 0).into_inner()]
            }
            (Storage::Fixed(_), _) => vec![self.values.into()],
            (Storage::Bytes, _) => vec![offsets, self.values.into()],
            (Storage::List, _) => vec![offsets],
            (Storage::Union, _) => vec![self.values.into(), offsets],
        };
        ArrayData::builder(self.ty)
            .len(len)
            .nulls(self.nulls.finish().filter(|_| has_nulls))
            .buffers(buffers)
            .child_data(self.children.into_iter().map(Self::finish).collect::<Result<_, _>>()?)
            .build()
    }
}

#[inline]
fn take<'p>(packed: &mut &'p [u8], length: usize) -> &'p [u8] {
    packed.split_off(..length).expect("the row was packed for this schema")
}

#[inline]
fn take_length(packed: &mut &[u8]) -> usize {
    let bytes = take(packed, size_of::<Length>()).try_into().expect("it has that length");
    Length::from_ne_bytes(bytes) as usize
}
