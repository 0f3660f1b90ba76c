//! Tidy tables as Parquet, with a row group for each batch.
//!
//! Floats are stored plain: their digits are close to random, so compression would only cost time.

use std::fs::File;
use std::io::BufWriter;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use bytes::{Buf, Bytes};
use parquet::basic::{LogicalType, Repetition, Type as Physical};
use parquet::column::reader::ColumnReaderImpl;
use parquet::column::writer::{
    ColumnCloseResult, ColumnWriter, get_column_writer, get_typed_column_writer_mut,
};
use parquet::data_type::{ByteArray, ByteArrayType, DataType, DoubleType, Int64Type};
use parquet::file::metadata::{KeyValue, ParquetMetaDataReader, RowGroupMetaData};
use parquet::file::properties::{
    EnabledStatistics, ReaderProperties, WriterProperties, WriterPropertiesPtr,
};
use parquet::file::reader::{ChunkReader, Length, RowGroupReader};
use parquet::file::serialized_reader::SerializedRowGroupReader;
use parquet::file::writer::{SerializedFileWriter, SerializedPageWriter, TrackedWrite};
use parquet::schema::types::{self, ColumnDescPtr};

use super::{BATCH, Batch, Column, Label, Maker, Schema, Type, batches};
use crate::formats::{LABEL_KEY, catch_library_panic, parallel};

const DAMAGED: &str = "it is cut short or corrupt; restore it or write it again";
/// The most rows in a row group, which bounds memory whatever a damaged footer claims.
const LARGEST_GROUP: usize = 1 << 24;

pub fn write(
    out: &mut BufWriter<File>,
    schema: &Schema,
    label: &str,
    rows: usize,
    make: Maker,
) -> Result<()> {
    // No version in `created_by`: the same table gives the same bytes after an upgrade.
    let mut properties = WriterProperties::builder()
        .set_created_by("probe".into())
        .set_statistics_enabled(EnabledStatistics::None)
        .set_offset_index_disabled(true)
        .set_key_value_metadata(Some(vec![KeyValue::new(LABEL_KEY.into(), label.to_owned())]));
    let mut fields = Vec::new();
    for &(name, kind) in schema.columns {
        let (physical, logical) = match kind {
            Type::Text => (Physical::BYTE_ARRAY, Some(LogicalType::String)),
            Type::Integer => (Physical::INT64, None),
            Type::Float => (Physical::DOUBLE, None),
        };
        properties = properties.set_column_dictionary_enabled(name.into(), kind != Type::Float);
        let field = types::Type::primitive_type_builder(name, physical)
            .with_repetition(Repetition::REQUIRED);
        fields.push(Arc::new(field.with_logical_type(logical).build()?));
    }
    let root = types::Type::group_type_builder(schema.kind).with_fields(fields).build()?;
    let mut writer = SerializedFileWriter::new(out, Arc::new(root), Arc::new(properties.build()))?;
    let (columns, properties) =
        (writer.schema_descr().columns().to_vec(), writer.properties().clone());
    let encode_all = |rows: &Range<usize>| {
        let described = make(rows.clone()).into_iter().zip(&columns);
        described
            .map(|(column, about)| encode(column, about, &properties))
            .collect::<Result<Vec<_>>>()
    };
    for chunks in parallel::in_groups(&batches(rows, BATCH), encode_all) {
        let mut group = writer.next_row_group()?;
        for (bytes, summary) in chunks? {
            group.append_column(&bytes, summary)?;
        }
        group.close()?;
    }
    writer.close()?;
    Ok(())
}

/// One column of a row group, ready to be put into the file.
fn encode(
    column: Column,
    about: &ColumnDescPtr,
    properties: &WriterPropertiesPtr,
) -> Result<(Bytes, ColumnCloseResult)> {
    let mut sink = TrackedWrite::new(Vec::new());
    let pages = Box::new(SerializedPageWriter::new(&mut sink));
    let mut writer = get_column_writer(about.clone(), properties.clone(), pages);
    match column {
        Column::Integer(values) => put::<Int64Type>(&mut writer, &values),
        Column::Float(values) => put::<DoubleType>(&mut writer, &values),
        Column::Text(runs) => put_texts(&mut writer, runs),
    }?;
    let summary = writer.close()?;
    Ok((sink.into_inner()?.into(), summary))
}

/// The library wants a value for each row. A long run gives it the same few again and again.
fn put_texts(writer: &mut ColumnWriter, runs: Vec<(String, usize)>) -> Result<()> {
    const FEW: usize = 128;
    let mut values = Vec::new();
    for (text, count) in runs {
        // An empty string has no address, which makes glibc's comparison of it very slow.
        let text = if text.is_empty() { Bytes::from_static(&b" "[..0]) } else { text.into() };
        let text = ByteArray::from(text);
        if count >= FEW {
            put::<ByteArrayType>(writer, &std::mem::take(&mut values))?;
            let few = vec![text.clone(); FEW];
            (0..count / FEW).try_for_each(|_| put::<ByteArrayType>(writer, &few))?;
        }
        values.resize(values.len() + count % FEW, text);
    }
    put::<ByteArrayType>(writer, &values)
}

fn put<D: DataType>(writer: &mut ColumnWriter, values: &[D::T]) -> Result<()> {
    get_typed_column_writer_mut::<D>(writer).write_batch(values, None, None)?;
    Ok(())
}

pub fn read<T: Send>(
    file: &File,
    schema: &Schema,
    take: &(dyn Fn(&dyn Batch) -> Result<T> + Sync),
    keep: &mut dyn FnMut(T),
) -> Result<Label> {
    let len = file.metadata()?.len();
    let footer = catch_library_panic(|| {
        ParquetMetaDataReader::new().parse_and_finish(file).context(DAMAGED)
    })?;
    let notes = footer.file_metadata().key_value_metadata().into_iter().flatten();
    let label = schema.accept(
        notes.filter(|note| note.key == LABEL_KEY).find_map(|note| note.value.as_deref()),
    )?;
    let properties = Arc::new(ReaderProperties::builder().build());
    let group = |at: usize| {
        let about = footer.row_group(at);
        let rows = usize::try_from(about.num_rows()).ok();
        let rows = rows.filter(|&rows| rows <= label.rows.min(LARGEST_GROUP)).context(DAMAGED)?;
        let (pages, index) = (Pages::read(file, len, about)?, footer.page_index_for_row_group(at));
        let reader =
            SerializedRowGroupReader::new(Arc::new(pages), about, index, properties.clone());
        take(&Group { rows, reader: reader.context(DAMAGED)? })
    };
    let numbers = Vec::from_iter(0..footer.num_row_groups());
    parallel::in_groups(&numbers, |&at| catch_library_panic(|| group(at)))
        .try_for_each(|part| part.map(&mut *keep))?;
    Ok(label)
}

struct Group<'a> {
    rows: usize,
    reader: SerializedRowGroupReader<'a, Pages>,
}

impl Group<'_> {
    fn column<D: DataType>(&self, name: &str) -> Result<ColumnReaderImpl<D>> {
        let columns = self.reader.metadata().columns();
        let at = columns
            .iter()
            .position(|column| column.column_descr().name() == name)
            .with_context(|| format!("it has no column '{name}'"))?;
        D::get_column_reader(self.reader.get_column_reader(at).context(DAMAGED)?).context(DAMAGED)
    }

    fn values<D: DataType>(&self, name: &str) -> Result<Vec<D::T>> {
        let mut values = Vec::with_capacity(self.rows);
        self.column::<D>(name)?
            .read_records(self.rows, Some(&mut Vec::new()), None, &mut values)
            .context(DAMAGED)?;
        ensure!(values.len() == self.rows, DAMAGED);
        Ok(values)
    }
}

impl Batch for Group<'_> {
    fn rows(&self) -> usize {
        self.rows
    }

    fn floats(&self, column: &str) -> Result<Vec<f64>> {
        self.values::<DoubleType>(column)
    }

    fn integers(&self, column: &str) -> Result<Vec<i64>> {
        self.values::<Int64Type>(column)
    }

    fn texts(&self, column: &str, rows: &[usize]) -> Result<Vec<String>> {
        let mut reader = self.column::<ByteArrayType>(column)?;
        let (mut values, mut next) = (Vec::with_capacity(rows.len()), 0);
        for run in rows.chunk_by(|a, b| a + 1 == *b) {
            reader.skip_records(run[0] - next).context(DAMAGED)?;
            reader
                .read_records(run.len(), Some(&mut Vec::new()), None, &mut values)
                .context(DAMAGED)?;
            next = run[0] + run.len();
        }
        ensure!(values.len() == rows.len(), DAMAGED);
        values.iter().map(|value| Ok(value.as_utf8().context(DAMAGED)?.to_owned())).collect()
    }
}

/// All pages of a row group, read in one call. The library would make two for each page.
struct Pages {
    start: u64,
    bytes: Bytes,
}

impl Pages {
    fn read(file: &File, file_len: u64, group: &RowGroupMetaData) -> Result<Self> {
        let (mut start, mut end) = (file_len, 0);
        for column in group.columns() {
            let first = column.dictionary_page_offset().unwrap_or(column.data_page_offset());
            ensure!(
                first.min(column.data_page_offset()).min(column.compressed_size()) >= 0,
                DAMAGED
            );
            start = start.min(first as u64);
            end = end.max(first as u64 + column.compressed_size() as u64);
        }
        ensure!(start <= end && end <= file_len, DAMAGED);
        let mut bytes = vec![0; (end - start) as usize];
        file.read_exact_at(&mut bytes, start)?;
        Ok(Self { start, bytes: bytes.into() })
    }

    /// The `len` bytes at this place in the file, or else all from there on.
    fn slice(&self, at: u64, len: Option<usize>) -> parquet::errors::Result<Bytes> {
        let skipped = at.checked_sub(self.start).map(|skipped| skipped as usize);
        let rest = skipped.and_then(|skipped| self.bytes.get(skipped..));
        let part = rest.and_then(|rest| rest.get(..len.unwrap_or(rest.len())));
        let part = part.ok_or(std::io::Error::from(std::io::ErrorKind::UnexpectedEof))?;
        Ok(self.bytes.slice_ref(part))
    }
}

impl Length for Pages {
    fn len(&self) -> u64 {
        self.start + self.bytes.len() as u64
    }
}

impl ChunkReader for Pages {
    type T = bytes::buf::Reader<Bytes>;

    fn get_read(&self, at: u64) -> parquet::errors::Result<Self::T> {
        self.slice(at, None).map(Buf::reader)
    }

    fn get_bytes(&self, at: u64, len: usize) -> parquet::errors::Result<Bytes> {
        self.slice(at, Some(len))
    }
}
