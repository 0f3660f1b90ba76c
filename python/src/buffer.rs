//! Python's buffers as the library's arrays, with no copy.

use std::collections::BTreeMap;

use probe::ndarray::{ArrayViewD, Axis, IxDyn, ShapeBuilder};
use probe::{Array, Element, Noise, Perturbation};
use pyo3::buffer::PyUntypedBuffer;
use pyo3::prelude::*;
use pyo3::types::PyByteArray;

use crate::raise;
use crate::threads::detached;

/// The memory of a Python object, which cannot move or shrink until this is dropped.
struct Buffer(PyUntypedBuffer);

impl FromPyObject<'_, '_> for Buffer {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        let buffer = PyUntypedBuffer::get(&object)?;
        match buffer.suboffsets() {
            None => Ok(Self(buffer)),
            Some(_) => Err(raise("cannot read a buffer that is made of pointers; copy it")),
        }
    }
}

impl Buffer {
    /// Each axis with its length and its stride in bytes. A scalar comes as an array of one value.
    fn axes(&self, is_scalar: bool) -> Vec<(usize, isize)> {
        let axes = self.0.shape().iter().copied().zip(self.0.strides().iter().copied());
        if is_scalar && self.0.item_count() == 1 { Vec::new() } else { axes.collect() }
    }

    /// `None` unless each value is a `T` at an aligned address.
    fn values<T: Element>(&self, is_scalar: bool) -> Option<ArrayViewD<'_, T>> {
        let (axes, size) = (self.axes(is_scalar), size_of::<T>());
        let is_aligned = self.0.buf_ptr().cast::<T>().is_aligned()
            && axes.iter().all(|(_, stride)| stride.unsigned_abs() % size == 0);
        // SAFETY: these are the buffer's own axes, and each value is an aligned `T`.
        (is_aligned && self.0.item_size() == size).then(|| unsafe { self.view(&axes) })
    }

    /// With one more axis, over the bytes of a value from its little end.
    fn bytes(&self, is_scalar: bool, is_big_endian: bool) -> ArrayViewD<'_, u8> {
        let mut axes = self.axes(is_scalar);
        axes.push((self.0.item_size(), 1));
        // SAFETY: the buffer's own axes lead to a value, and the last one stays inside it.
        let mut bytes = unsafe { self.view(&axes) };
        if is_big_endian {
            bytes.invert_axis(Axis(axes.len() - 1));
        }
        bytes
    }

    /// # Safety
    ///
    /// Every index along `axes` must lead to an aligned `T` inside the buffer.
    unsafe fn view<T: Element>(&self, axes: &[(usize, isize)]) -> ArrayViewD<'_, T> {
        let shape = Vec::from_iter(axes.iter().map(|(len, _)| *len));
        if let Ok(empty) = ArrayViewD::from_shape(&*shape, &[]) {
            return empty;
        }
        // ndarray starts at the lowest address, and takes no negative stride.
        let lowest = axes.iter().map(|&(len, stride)| (len as isize - 1) * stride.min(0)).sum();
        let start = self.0.buf_ptr().cast::<T>().wrapping_byte_offset(lowest);
        let strides = axes.iter().map(|(_, stride)| stride.unsigned_abs() / size_of::<T>());
        let layout = IxDyn(&shape).strides(IxDyn(&Vec::from_iter(strides)));
        // SAFETY: the caller's promise, and the view borrows the buffer. Cells may overlap in a
        // view that only reads. As with numpy, no other thread may write to them meanwhile.
        let mut view = unsafe { ArrayViewD::from_shape_ptr(layout, start) };
        for (d, _) in axes.iter().enumerate().filter(|(_, (_, stride))| *stride < 0) {
            view.invert_axis(Axis(d));
        }
        view
    }
}

/// The package's `Field`.
#[derive(FromPyObject)]
pub struct Field {
    name: String,
    dims: Vec<String>,
    values: Buffer,
    /// As numpy writes it: `<f8`.
    dtype: String,
    mask: Option<Buffer>,
    attrs: BTreeMap<String, String>,
}

impl Field {
    fn array(&self) -> PyResult<Array<'_>> {
        let mut array = match self.dtype.get(1..).unwrap_or_default() {
            "f8" => self.array_of::<f64>(),
            "f4" => self.array_of::<f32>(),
            "i8" => self.array_of::<i64>(),
            "i4" => self.array_of::<i32>(),
            "i2" => self.array_of::<i16>(),
            "i1" => self.array_of::<i8>(),
            "u8" => self.array_of::<u64>(),
            "u4" => self.array_of::<u32>(),
            "u2" => self.array_of::<u16>(),
            "u1" | "b1" => self.array_of::<u8>(),
            other => {
                Err(raise(format!("{} has the type {other}; convert it to float64", self.name)))
            }
        }?;
        for (name, value) in &self.attrs {
            array = array.attribute(name, value);
        }
        let Some(mask) = &self.mask else { return Ok(array) };
        let mask =
            mask.values(self.dims.is_empty()).ok_or_else(|| raise("a mask holds booleans"))?;
        array.mask(mask).map_err(raise)
    }

    fn array_of<T: Element>(&self) -> PyResult<Array<'_>> {
        let dims = Vec::from_iter(self.dims.iter().map(String::as_str));
        let (is_scalar, is_big_endian) = (dims.is_empty(), self.dtype.starts_with('>'));
        match self.values.values::<T>(is_scalar).filter(|_| !is_big_endian) {
            Some(values) => Ok(Array::new(&self.name, &dims, values)),
            None => {
                let bytes = self.values.bytes(is_scalar, is_big_endian);
                Array::from_bytes::<T>(&self.name, &dims, bytes).map_err(raise)
            }
        }
    }
}

pub fn arrays(fields: &[Field]) -> PyResult<Vec<Array<'_>>> {
    fields.iter().map(Field::array).collect()
}

/// The relative size of the noise, and the bytes of each field's copy in row-major order.
#[pyfunction]
pub fn perturb<'py>(
    py: Python<'py>,
    fields: Vec<Field>,
    seed: u64,
    amplitude: Option<f64>,
    noise: &str,
    missing: Vec<f64>,
) -> PyResult<(f64, Vec<Bound<'py, PyByteArray>>)> {
    let noise: Noise =
        serde_json::from_value(noise.into()).map_err(|error| raise(format!("noise: {error}")))?;
    let mut perturbation = Perturbation::new(seed).noise(noise);
    perturbation = amplitude.into_iter().fold(perturbation, Perturbation::amplitude);
    perturbation = missing.into_iter().fold(perturbation, Perturbation::missing);
    let arrays = arrays(&fields)?;
    let mut perturbed = detached(py, || perturbation.apply(&arrays))?;
    let copies = fields.iter().map(|field| match field.dtype.ends_with("f4") {
        true => bytes_of::<f32>(py, &mut perturbed, &field.name),
        false => bytes_of::<f64>(py, &mut perturbed, &field.name),
    });
    let copies = copies.collect::<PyResult<_>>()?;
    Ok((perturbed.amplitude(), copies))
}

fn bytes_of<'py, T: Element>(
    py: Python<'py>,
    perturbed: &mut probe::Perturbed,
    name: &str,
) -> PyResult<Bound<'py, PyByteArray>> {
    let (values, _) = perturbed.take::<T, IxDyn>(name).map_err(raise)?.into_raw_vec_and_offset();
    Ok(PyByteArray::new(py, bytemuck::cast_slice(&values)))
}
