//! One variable of a feedback file, as rows along its reports or its observations.

use std::cmp::Ordering;
use std::fmt;

use anyhow::{Context, Result, bail};

use crate::formats::{Buffer, Dataset, Encoding, Region, Scalar};

/// A file is compared in memory, a few variables at a time.
const MOST_VALUES: usize = 1 << 28;

#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub enum FofValue<'a> {
    Number(f64),
    /// A 64-bit integer, which float64 might round.
    Long(i128),
    Text(&'a [u8]),
    /// Last in order, as numpy has NaN.
    Missing,
}

impl From<f64> for FofValue<'_> {
    fn from(number: f64) -> Self {
        if number.is_nan() { Self::Missing } else { Self::Number(number) }
    }
}

impl FofValue<'_> {
    pub fn order(self, other: Self) -> Ordering {
        self.partial_cmp(&other).expect("no number is NaN")
    }

    /// NaN for anything but a number.
    pub fn number(self) -> f64 {
        match self {
            Self::Number(number) => number,
            Self::Long(number) => number as f64,
            Self::Text(_) | Self::Missing => f64::NAN,
        }
    }
}

impl fmt::Display for FofValue<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Number(number) if f64::from(number as f32) == number && number.fract() != 0.0 => {
                write!(f, "{:?}", number as f32)
            }
            Self::Number(number) => f.write_str(format!("{number:?}").trim_end_matches(".0")),
            Self::Long(number) => write!(f, "{number}"),
            Self::Text(text) => write!(f, "'{}'", String::from_utf8_lossy(text).trim_end()),
            Self::Missing => f.write_str("missing"),
        }
    }
}

pub struct FofColumn {
    /// How many values a row has. `veri_data` has one for each model run.
    pub width: usize,
    rows: usize,
    /// How far apart in the file neighbouring rows are, in values.
    stride: usize,
    values: FofValues,
}

enum FofValues {
    /// With the stored values too, if they are 64-bit integers.
    Numbers(Vec<f64>, Vec<i128>),
    /// With the length of each.
    Texts(Vec<u8>, usize),
}

impl FofColumn {
    /// The variable at `position`, whose dimension `along` counts the rows.
    pub fn read(dataset: &Dataset, position: usize, along: usize) -> Result<Self> {
        let variable = &dataset.variables[position];
        let (name, mut shape, mut buffer) = (&variable.name, variable.shape(), Buffer::default());
        let whole = Region::whole(&shape);
        let unreadable = || format!("cannot read {name} from {}", dataset.path.display());
        if let Encoding::Unsupported(kind) = variable.encoding {
            bail!("{}: it has the type {kind}; store it as numbers or text", unreadable());
        } else if whole.cells() > MOST_VALUES {
            bail!("{}: it has more values than the limit of {MOST_VALUES}", unreadable());
        }
        let bytes = buffer.bytes(whole.cells() * variable.scalar.size());
        if !bytes.is_empty() {
            let reader = dataset.open().with_context(unreadable)?;
            reader.read(position, &whole, bytes).with_context(unreadable)?;
        }
        let values = match variable.scalar {
            Scalar::Char => {
                let length = if along + 1 < shape.len() { shape.pop() } else { None };
                FofValues::Texts(bytes.to_vec(), length.unwrap_or(1))
            }
            scalar => FofValues::Numbers(variable.physical(bytes, &[]), longs(scalar, bytes)),
        };
        let stride = shape[along + 1..].iter().product();
        let width = shape[..along].iter().product::<usize>() * stride;
        Ok(Self { width, rows: shape[along], stride, values })
    }

    /// One of the `width` values of a row.
    pub fn get(&self, row: usize, item: usize) -> FofValue<'_> {
        let at = (item / self.stride * self.rows + row) * self.stride + item % self.stride;
        match &self.values {
            FofValues::Numbers(numbers, _) if numbers[at].is_nan() => FofValue::Missing,
            FofValues::Numbers(numbers, longs) => match longs.get(at) {
                Some(&long) if long.unsigned_abs() >> f64::MANTISSA_DIGITS > 0 => {
                    FofValue::Long(long)
                }
                _ => FofValue::Number(numbers[at]),
            },
            FofValues::Texts(bytes, length) => {
                let text = &bytes[at * length..][..*length];
                FofValue::Text(
                    &text[..text.iter().rposition(|&byte| byte != 0).map_or(0, |n| n + 1)],
                )
            }
        }
    }
}

fn longs(scalar: Scalar, bytes: &[u8]) -> Vec<i128> {
    match scalar {
        Scalar::I64 => bytemuck::cast_slice::<u8, i64>(bytes).iter().map(|&n| n.into()).collect(),
        Scalar::U64 => bytemuck::cast_slice::<u8, u64>(bytes).iter().map(|&n| n.into()).collect(),
        _ => Vec::new(),
    }
}
