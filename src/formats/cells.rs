//! What a stored value means: missing, non-finite, or a physical value.

use super::{Attribute, Number, Variable};

/// Values that models write for "no data" without declaring them. Either sign counts, in either
/// float width.
const UNDECLARED_MARKERS: [f64; 6] = [1e20, 1e30, 9e33, 1e34, 1e35, 1e36];

/// The stored values of one variable that mark a missing cell.
#[derive(Clone, Debug)]
pub struct Missing<T> {
    /// Every marker but NaN.
    pub markers: Vec<T>,
    /// Whether NaN is the variable's fill, and so missing instead of non-finite.
    pub nan: bool,
}

impl<T: Number> Missing<T> {
    /// `declared` are the user's own markers, as stored values.
    pub fn of(variable: &Variable, declared: &[f64]) -> Self {
        // A marker such as -999.5 must not turn into the valid integer next to it.
        let stored = |&value: &f64| {
            let narrow = T::narrow(value);
            (T::FLOAT || narrow.widen() == value).then_some(narrow)
        };
        // Nor may -999 on bytes wrap round to 25. A negative one can be `_Unsigned`'s.
        let bits = 8 * size_of::<T>();
        let fits = |value: &&i128| {
            let is_unsigned = T::wrap(-1).widen() > 0.0;
            T::FLOAT
                || (-(1 << (bits - 1))..1 << (bits - usize::from(!is_unsigned))).contains(*value)
        };
        let mut markers: Vec<T> = declared.iter().filter_map(stored).collect();
        for name in ["_FillValue", "missing_value"] {
            match variable.attribute(name) {
                Some(Attribute::Integers(values)) => {
                    markers.extend(values.iter().filter(fits).map(|&v| T::wrap(v)))
                }
                Some(Attribute::Floats(values)) => markers.extend(values.iter().filter_map(stored)),
                Some(Attribute::Text(_)) => {
                    markers.extend(variable.number(name).as_ref().and_then(stored))
                }
                None => {}
            }
        }
        // Packed integers with a fill of their own may use the default one as a value.
        if T::FLOAT || variable.attribute("_FillValue").is_none() {
            markers.push(T::DEFAULT_FILL);
        }
        if T::FLOAT {
            let widths = UNDECLARED_MARKERS.iter().flat_map(|&m| [m, f64::from(m as f32)]);
            markers.extend(widths.flat_map(|m| [T::narrow(m), T::narrow(-m)]));
        }
        let nan = markers.iter().any(|marker| marker.widen().is_nan());
        markers.retain(|marker| !marker.widen().is_nan());
        markers.sort_by(|a, b| a.widen().total_cmp(&b.widen()));
        markers.dedup();
        Self { markers, nan }
    }

    /// False if all values lie between the two markers around the first. That is far quicker to
    /// tell than whether each is one of two dozen markers.
    fn may_be_in(&self, values: &[T]) -> bool {
        let Some(&first) = values.first() else { return false };
        let above = self.markers.partition_point(|marker| *marker < first);
        let low = self.markers[..above].last().copied().unwrap_or(T::narrow(f64::NEG_INFINITY));
        let high = self.markers.get(above).copied().unwrap_or(T::narrow(f64::INFINITY));
        !values.iter().fold(true, |all, &value| all & (value > low) & (value < high))
    }

    pub fn contains(&self, value: T) -> bool {
        self.markers.contains(&value) || (self.nan && value.widen().is_nan())
    }
}

/// `physical = stored × scale + offset`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Packing {
    pub scale: f64,
    pub offset: f64,
}

impl Packing {
    /// `None` where the stored values are the physical ones.
    pub fn of(variable: &Variable) -> Option<Self> {
        let scale = variable.number("scale_factor").unwrap_or(1.0);
        let offset = variable.number("add_offset").unwrap_or(0.0);
        (scale != 1.0 || offset != 0.0).then_some(Self { scale, offset })
    }

    #[inline(always)]
    pub fn unpack(self, stored: f64) -> f64 {
        stored * self.scale + self.offset
    }
}

impl Variable {
    /// The physical values in aligned `bytes`, with NaN in missing cells. `declared` are the user's
    /// own markers.
    pub fn physical(&self, bytes: &[u8], declared: &[f64]) -> Vec<f64> {
        let packing = Packing::of(self).unwrap_or(Packing { scale: 1.0, offset: 0.0 });
        crate::with_scalar!(self.scalar, T => {
            let missing = Missing::<T>::of(self, declared);
            let stored = bytemuck::cast_slice::<u8, T>(bytes);
            let mut values = Vec::with_capacity(stored.len());
            for block in stored.chunks(1024) {
                let first = values.len();
                values.extend(block.iter().map(|own| packing.unpack(own.widen())));
                if missing.may_be_in(block) {
                    let cells = values[first..].iter_mut().zip(block);
                    cells.filter(|(_, own)| missing.contains(**own)).for_each(|(cell, _)| *cell = f64::NAN);
                }
            }
            values
        })
    }

    /// The distance between the values that netCDF4-python keeps for `least_significant_digit`:
    /// the largest power of two that is no coarser than that decimal place.
    pub fn decimal_quantization(&self) -> Option<f64> {
        let places = self.number("least_significant_digit")?;
        Some(libm::exp2(-(places * std::f64::consts::LOG2_10).ceil()))
    }

    /// The distance between the values that NetCDF's quantization keeps, as a fraction of the values.
    /// libnetcdf names the method in the attribute; CF names only what is kept.
    pub fn quantization(&self) -> Option<f64> {
        let kept = |name: &str| self.number(name).filter(|kept| *kept >= 1.0);
        let bits = ["_QuantizeBitRoundNumberOfSignificantBits", "quantization_nsb"];
        let digits = [
            "_QuantizeBitGroomNumberOfSignificantDigits",
            "_QuantizeGranularBitRoundNumberOfSignificantDigits",
            "quantization_nsd",
        ];
        let by_bits = bits.into_iter().find_map(kept).map(|bits| libm::exp2(-bits));
        by_bits
            .or_else(|| digits.into_iter().find_map(kept).map(|digits| libm::exp10(1.0 - digits)))
    }
}
