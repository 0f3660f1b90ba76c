//! The types that values are stored in.

use std::fmt;

/// The type of a stored value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Scalar {
    I8,
    U8,
    I16,
    U16,
    I32,
    U32,
    I64,
    U64,
    F32,
    F64,
    /// A byte of text, such as WRF's `Times`. It has no statistics.
    Char,
}

/// Evaluates `$body` with `$t` standing for the Rust type of a [`Scalar`].
#[macro_export]
#[doc(hidden)]
macro_rules! with_scalar {
    ($scalar:expr, $t:ident => $body:expr) => {
        $crate::with_scalar!(@arms $scalar, $t, $body, I8 i8, U8 u8, I16 i16, U16 u16, I32 i32,
            U32 u32, I64 i64, U64 u64, F32 f32, F64 f64, Char u8)
    };
    (@arms $scalar:expr, $t:ident, $body:expr, $($variant:ident $type:ty),*) => {
        match $scalar {
            $($crate::internal::Scalar::$variant => {
                type $t = $type;
                $body
            })*
        }
    };
}

impl Scalar {
    /// The values that aligned `bytes` hold in this type.
    pub fn widen_all(self, bytes: &[u8]) -> Vec<f64> {
        crate::with_scalar!(self, T => {
            bytemuck::cast_slice::<u8, T>(bytes).iter().map(|value| value.widen()).collect()
        })
    }

    pub const NUMERIC: [Self; 10] = {
        use Scalar::*;
        [I8, U8, I16, U16, I32, U32, I64, U64, F32, F64]
    };

    pub fn size(self) -> usize {
        with_scalar!(self, T => size_of::<T>())
    }

    pub fn is_float(self) -> bool {
        matches!(self, Self::F32 | Self::F64)
    }

    /// The relative distance between neighbouring values; 0 for integers.
    pub fn epsilon(self) -> f64 {
        match self {
            Self::F32 => f32::EPSILON.into(),
            Self::F64 => f64::EPSILON,
            _ => 0.0,
        }
    }
}

impl fmt::Display for Scalar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kind = match self {
            Self::Char => return f.write_str("char"),
            Self::F32 | Self::F64 => "float",
            Self::I8 | Self::I16 | Self::I32 | Self::I64 => "int",
            Self::U8 | Self::U16 | Self::U32 | Self::U64 => "uint",
        };
        write!(f, "{kind}{}", 8 * self.size())
    }
}

/// The Rust types behind [`Scalar`].
pub trait Number: bytemuck::Pod + PartialOrd + Send + Sync + fmt::Debug {
    const FLOAT: bool;
    /// What libnetcdf leaves in a cell that was never written.
    const DEFAULT_FILL: Self;
    /// One fixed NaN to stand for all; 0 for integers.
    const NAN: Self;
    fn widen(self) -> f64;
    /// As an `as` cast does it.
    fn narrow(value: f64) -> Self;
    /// As an `as` cast does it, so that -1 as a fill of unsigned bytes is 255.
    fn wrap(value: i128) -> Self;
}

macro_rules! numbers {
    ($($type:ty: $float:expr, $fill:expr, $nan:expr;)*) => {$(
        impl Number for $type {
            const FLOAT: bool = $float;
            const DEFAULT_FILL: Self = $fill;
            const NAN: Self = $nan;
            #[inline(always)]
            fn widen(self) -> f64 {
                self as f64
            }
            #[inline(always)]
            fn narrow(value: f64) -> Self {
                value as Self
            }
            fn wrap(value: i128) -> Self {
                value as Self
            }
        }
    )*};
}

numbers! {
    i8: false, -127, 0;
    u8: false, u8::MAX, 0;
    i16: false, -32767, 0;
    u16: false, u16::MAX, 0;
    i32: false, -2147483647, 0;
    u32: false, u32::MAX, 0;
    i64: false, i64::MIN + 2, 0;
    u64: false, u64::MAX - 1, 0;
    f32: true, 9.969_21e36, f32::from_bits(0x7fc0_0000);
    f64: true, 9.969_209_968_386_869e36, f64::from_bits(0x7ff8 << 48);
}
