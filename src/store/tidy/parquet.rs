//! Tidy tables as Parquet, with a row group for each batch.
//!
//! Floats are stored plain: their digits are close to random, so compression would only cost time.

use std::fs::File;
use std::io::{BufReader, BufWriter, Read};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use parquet::basic::{LogicalType, Repetition, Type as Physical};
use parquet::column::reader::ColumnReaderImpl;
use parquet::column::writer::{
    ColumnCloseResult, ColumnWriter, get_column_writer, get_typed_column_writer_mut,
};
use parquet::data_type::{ByteArray, ByteArrayType, DataType, DoubleType, Int64Type};
use parquet::file::metadata::KeyValue;
use parquet::file::properties::{EnabledStatistics, WriterProperties, WriterPropertiesPtr};
use parquet::file::reader::{
    ChunkReader, FileReader, Length, RowGroupReader, SerializedFileReader,
};
use parquet::file::writer::{SerializedFileWriter, SerializedPageWriter, TrackedWrite};
use parquet::schema::types::{self, ColumnDescPtr};

use super::{Batch, Column, Label, Maker, Schema, Type};
use crate::formats::{LABEL_KEY, catch_library_panic, parallel};

const DAMAGED: &str = "it is cut short or corrupt; restore it or write it again";
/// The most rows in a row group, which bounds memory whatever a damaged footer claims.
const LARGEST_GROUP: usize = 1 << 24;

pub fn write(
    out: &mut BufWriter<File>,
    schema: &Schema,
    label: &str,
    batches: &[Range<usize>],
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
    for chunks in parallel::in_groups(batches, encode_all) {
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
        Column::Text(runs) => {
            let mut values = Vec::new();
            for (text, count) in runs {
                // An empty string has no address, which makes glibc's comparison of it very slow.
                let text =
                    if text.is_empty() { Bytes::from_static(&b" "[..0]) } else { text.into() };
                values.resize(values.len() + count, ByteArray::from(text));
            }
            put::<ByteArrayType>(&mut writer, &values)
        }
    }?;
    let summary = writer.close()?;
    Ok((sink.into_inner()?.into(), summary))
}

fn put<D: DataType>(writer: &mut ColumnWriter, values: &[D::T]) -> Result<usize> {
    Ok(get_typed_column_writer_mut::<D>(writer).write_batch(values, None, None)?)
}

pub fn read<T: Send>(
    file: File,
    schema: &Schema,
    take: &(dyn Fn(&dyn Batch) -> Result<T> + Sync),
) -> Result<(Label, Vec<T>)> {
    let len = file.metadata()?.len();
    let reader = catch_library_panic(|| {
        SerializedFileReader::new(Positioned { file: Arc::new(file), at: 0, len }).context(DAMAGED)
    })?;
    let notes = reader.metadata().file_metadata().key_value_metadata().into_iter().flatten();
    let label = schema.accept(
        notes.filter(|note| note.key == LABEL_KEY).find_map(|note| note.value.as_deref()),
    )?;
    let group = |at| {
        let group = reader.get_row_group(at).context(DAMAGED)?;
        let rows = usize::try_from(group.metadata().num_rows())
            .ok()
            .filter(|&rows| rows <= label.rows.min(LARGEST_GROUP));
        take(&Group { rows: rows.context(DAMAGED)?, reader: group })
    };
    let parts = parallel::each(0..reader.num_row_groups(), |at| catch_library_panic(|| group(at)))?;
    Ok((label.clone(), parts))
}

struct Group<'a> {
    rows: usize,
    reader: Box<dyn RowGroupReader + 'a>,
}

impl Group<'_> {
    fn column<D: DataType>(&self, name: &str) -> Result<ColumnReaderImpl<D>> {
        let columns = self.reader.metadata().columns();
        let at = columns
            .iter()
            .position(|column| column.column_descr().name() == name)
            .with_context(|| format!("it has no column '{name}'"))?;
        let column = &columns[at];
        ensure!(
            column
                .data_page_offset()
                .min(column.dictionary_page_offset().unwrap_or(0))
                .min(column.compressed_size())
                >= 0,
            DAMAGED
        );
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

/// A file that threads can read at once. The library's own reader shares one file position.
#[derive(Clone)]
struct Positioned {
    file: Arc<File>,
    at: u64,
    len: u64,
}

impl Read for Positioned {
    fn read(&mut self, bytes: &mut [u8]) -> std::io::Result<usize> {
        self.file.read_at(bytes, self.at).inspect(|&count| self.at += count as u64)
    }
}

impl Length for Positioned {
    fn len(&self) -> u64 {
        self.len
    }
}

impl ChunkReader for Positioned {
    type T = BufReader<Self>;

    fn get_read(&self, at: u64) -> parquet::errors::Result<Self::T> {
        // Only page headers are read this way.
        Ok(BufReader::with_capacity(256, Self { at, ..self.clone() }))
    }

    fn get_bytes(&self, at: u64, len: usize) -> parquet::errors::Result<Bytes> {
        if at.saturating_add(len as u64) > self.len {
            return Err(std::io::Error::from(std::io::ErrorKind::UnexpectedEof).into());
        }
        let mut bytes = vec![0; len];
        self.file.read_exact_at(&mut bytes, at)?;
        Ok(bytes.into())
    }
}
