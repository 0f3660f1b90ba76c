//! How a field's values are packed (section 5 in edition 2), and simple packing itself.
//!
//! Values are decoded in float64. In float32, one step of a 24-bit field can round away.

use anyhow::{Result, bail, ensure};

use super::bits::{Bits, Octets};
use super::ccsds::Ccsds;
use super::complex::Complex;
use super::images;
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
    Constant {
        /// The distance to the next reference value that could be written.
        step: f64,
    },
    Simple,
    Complex(Complex),
    Ccsds(Ccsds),
    Jpeg2000,
    Png,
}

impl Packing {
    pub fn parse(section: Octets) -> Result<Self> {
        let method = match section.unsigned(10, 2)? {
            0 => Method::Simple,
            template @ (2 | 3) => Method::Complex(Complex::parse(section, template == 3)?),
            40 | 40000 => Method::Jpeg2000,
            41 | 40010 => Method::Png,
            42 => Method::Ccsds(Ccsds::parse(section)?),
            template => {
                bail!(unsupported(&format!("{} packing (template 5.{template})", name(template))))
            }
        };
        let reference = f32::from_bits(section.unsigned(12, 4)? as u32).into();
        let scaling = Scaling::new(reference, section.signed(16, 2)?, section.signed(18, 2)?);
        let step = reference.abs() * f64::from(f32::EPSILON);
        Self::new(section.unsigned(6, 4)?, section.byte(20)?.into(), scaling, method, step)
    }

    /// `step` is the precision of the reference value.
    pub fn new(
        count: usize,
        width: u32,
        scaling: Scaling,
        method: Method,
        step: f64,
    ) -> Result<Self> {
        ensure!(width <= 32, "values of {width} bits are not supported; write at most 32");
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
        let method = if constant { Method::Constant { step } } else { method };
        Ok(Self { count, width, scaling, method })
    }

    /// The distance between neighbouring values.
    pub fn resolution(&self) -> f64 {
        match self.method {
            Method::Constant { step } => step,
            _ => self.scaling.binary * self.scaling.decimal,
        }
    }

    /// Whether a value can be found without decoding those before it.
    pub fn is_direct(&self) -> bool {
        matches!(self.method, Method::Constant { .. } | Method::Simple)
    }

    /// `data` holds all values or, if [`Self::is_direct`], those from the bit `skip` on.
    pub fn unpack(&self, data: &[u8], skip: usize, out: &mut [f64]) -> Result<()> {
        let Self { width, scaling, .. } = *self;
        match &self.method {
            Method::Constant { .. } => out.fill(scaling.reference),
            Method::Simple => {
                ensure!(skip + out.len() * width as usize <= 8 * data.len(), TOO_FEW);
                simple(data, skip, width, scaling, out);
            }
            Method::Complex(complex) => complex.unpack(data, width, scaling, out)?,
            Method::Ccsds(ccsds) => ccsds.unpack(data, width, scaling, out)?,
            // With every cell masked there is no image.
            Method::Jpeg2000 | Method::Png if out.is_empty() => {}
            Method::Jpeg2000 => images::jpeg2000(data, scaling, out)?,
            Method::Png => images::png(data, scaling, out)?,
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

pub fn unsupported(packing: &str) -> String {
    format!("{packing} is not supported; have the model write simple packing, or ignore this file")
}

fn name(template: usize) -> &'static str {
    match template {
        1 => "matrix",
        4 => "IEEE floating-point",
        50 | 51 | 53 => "spectral",
        61 => "logarithmic",
        200 => "run-length",
        50001 | 50002 => "second-order",
        _ => "this",
    }
}
