//! How a field's values are packed (section 5), and simple packing itself.
//!
//! Values are decoded in float64. In float32, one step of a 24-bit field can round away.

use anyhow::{Result, bail, ensure};

use super::bits::{Bits, Octets};
use super::ccsds::Ccsds;
use super::complex::Complex;
use super::scaling::{Scaling, TOO_FEW};

#[derive(Clone, Debug)]
pub struct Packing {
    /// The values that are stored, which leaves out those that a bitmap masks.
    pub count: usize,
    pub width: u32,
    pub scaling: Scaling,
    pub method: Method,
}

#[derive(Clone, Debug)]
pub enum Method {
    /// Every value is the reference value, which encoders then write unscaled.
    Constant,
    Simple,
    Complex(Complex),
    Ccsds(Ccsds),
}

impl Packing {
    pub fn parse(section: Octets) -> Result<Self> {
        let method = match section.unsigned(10, 2)? {
            0 => Method::Simple,
            template @ (2 | 3) => Method::Complex(Complex::parse(section, template == 3)?),
            42 => Method::Ccsds(Ccsds::parse(section)?),
            template => bail!(
                "{} packing (template 5.{template}) is not supported; convert the file with \
                 `grib_set -r -s packingType=grid_ccsds`, or to NetCDF",
                name(template)
            ),
        };
        let width = section.byte(20)?.into();
        ensure!(width <= 32, "values of {width} bits are not supported; repack with at most 32");
        let scaling = Scaling {
            reference: f32::from_bits(section.unsigned(12, 4)? as u32).into(),
            binary: libm::scalbn(1.0, section.signed(16, 2)? as i32),
            decimal: libm::pow(10.0, -section.signed(18, 2)? as f64),
        };
        let constant = match &method {
            Method::Complex(complex) => complex.groups == 0,
            _ => width == 0,
        };
        // NaN stands for a masked cell here, so a field that blew up must not decode to it.
        ensure!(
            scaling.reference.is_finite()
                && (constant || scaling.value(u32::MAX.into()).is_finite()),
            "its reference value or scale is not finite; the model may have written NaN"
        );
        let method = if constant { Method::Constant } else { method };
        Ok(Self { count: section.unsigned(6, 4)?, width, scaling, method })
    }

    /// The distance between neighbouring values.
    pub fn resolution(&self) -> f64 {
        match self.method {
            Method::Constant => self.scaling.reference.abs() * f64::from(f32::EPSILON),
            _ => self.scaling.binary * self.scaling.decimal,
        }
    }

    /// Whether a value can be found without decoding those before it.
    pub fn is_direct(&self) -> bool {
        matches!(self.method, Method::Constant | Method::Simple)
    }

    /// `data` holds all values or, if [`Self::is_direct`], those from the bit `skip` on.
    pub fn unpack(&self, data: &[u8], skip: usize, out: &mut [f64]) -> Result<()> {
        let Self { width, scaling, .. } = *self;
        match &self.method {
            Method::Constant => out.fill(scaling.reference),
            Method::Simple => {
                ensure!(skip + out.len() * width as usize <= 8 * data.len(), TOO_FEW);
                simple(data, skip, width, scaling, out);
            }
            Method::Complex(complex) => complex.unpack(data, width, scaling, out)?,
            Method::Ccsds(ccsds) => ccsds.unpack(data, width, scaling, out)?,
        }
        Ok(())
    }
}

#[multiversion::multiversion(targets("x86_64+avx2+bmi2"))]
fn simple(data: &[u8], skip: usize, width: u32, scaling: Scaling, out: &mut [f64]) {
    // The usual widths are whole octets, which vectorise.
    match width {
        16 => {
            for (value, &code) in out.iter_mut().zip(data.as_chunks().0) {
                *value = scaling.value(u16::from_be_bytes(code).into());
            }
        }
        24 => {
            for (value, &[a, b, c]) in out.iter_mut().zip(data.as_chunks().0) {
                *value = scaling.value(i32::from_be_bytes([0, a, b, c]).into());
            }
        }
        _ => {
            let mut bits = Bits::new(data);
            bits.skip(skip);
            for value in out {
                *value = scaling.value(bits.take(width).into());
            }
        }
    }
}

fn name(template: usize) -> &'static str {
    match template {
        1 => "matrix",
        4 => "IEEE floating-point",
        40 | 40000 => "JPEG 2000",
        41 | 40010 => "PNG",
        50 | 51 | 53 => "spectral",
        61 => "logarithmic",
        200 => "run-length",
        50001 | 50002 => "second-order",
        _ => "this",
    }
}
