//! The two working precisions, and arithmetic on both layers at once.

use std::ops::{Add, Div, Mul, Sub};

/// `f32` or `f64`.
pub trait Real:
    Copy
    + Default
    + PartialOrd
    + Send
    + Sync
    + Into<f64>
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Div<Output = Self>
    + 'static
{
    /// The nearest value.
    fn of(value: f64) -> Self;
    /// `self × factor + term`, rounded once.
    fn fused(self, factor: Self, term: Self) -> Self;
    fn exp(self) -> Self;
    fn exp2(self) -> Self;

    /// What is left of the value after a stay in a single-precision variable.
    #[inline(always)]
    fn through_single(self) -> Self {
        Self::of(f64::from(self.into() as f32))
    }
}

macro_rules! real {
    ($type:ty) => {
        impl Real for $type {
            #[inline(always)]
            fn of(value: f64) -> Self {
                value as Self
            }
            #[inline(always)]
            fn fused(self, factor: Self, term: Self) -> Self {
                self.mul_add(factor, term)
            }
            #[inline(always)]
            fn exp(self) -> Self {
                libm::Libm::<Self>::exp(self)
            }
            #[inline(always)]
            fn exp2(self) -> Self {
                libm::Libm::<Self>::exp2(self)
            }
        }
    };
}
real!(f32);
real!(f64);

/// One quantity in both layers.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Layers<T> {
    pub lower: T,
    pub upper: T,
}

impl<T: Real> Layers<T> {
    #[inline(always)]
    pub fn both(value: T) -> Self {
        Self { lower: value, upper: value }
    }

    #[inline(always)]
    pub fn map(self, change: impl Fn(T) -> T) -> Self {
        Self { lower: change(self.lower), upper: change(self.upper) }
    }
}

macro_rules! layerwise {
    ($($trait:ident $method:ident $operator:tt),*) => {$(
        impl<T: Real> $trait for Layers<T> {
            type Output = Self;
            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                Self { lower: self.lower $operator other.lower, upper: self.upper $operator other.upper }
            }
        }
        impl<T: Real> $trait<T> for Layers<T> {
            type Output = Self;
            #[inline(always)]
            fn $method(self, other: T) -> Self {
                self $operator Self::both(other)
            }
        }
    )*};
}
layerwise!(Add add +, Sub sub -, Mul mul *, Div div /);
