//! Writing HDF5 files with the HDF5 library itself.

// Each test program uses its own part of this.
#![allow(dead_code)]

use std::ffi::CString;
use std::path::Path;
use std::ptr::null;

use hdf5_sys::h5i::{H5Idec_ref, hid_t};
use hdf5_sys::h5p::*;
use hdf5_sys::h5t::*;
use hdf5_sys::{h5, h5a, h5d, h5f, h5l, h5r, h5s};

/// Written by h5py with `compression="lzf", shuffle=True`. Both `x`, in two chunks, and `y`, with a
/// checksum, hold `1 + arange(600.).reshape(20, 30) % 7`.
pub const LZF: &[u8] = include_bytes!("lzf.h5");

/// A file that is being written. It holds the library's lock, and is closed when dropped.
pub struct Writer {
    file: hid_t,
    _lock: Box<dyn std::any::Any>,
}

/// How a dataset is stored.
#[derive(Clone, Copy)]
pub enum Storage<'a> {
    Contiguous,
    Chunks(&'a [u64]),
    Deflated(&'a [u64]),
    /// In chunks, with no limit on the first dimension.
    Growing(&'a [u64]),
}

fn c(text: &str) -> CString {
    CString::new(text).unwrap()
}

#[track_caller]
fn ok<T: Into<i64> + Copy>(result: T) -> T {
    assert!(result.into() >= 0, "the HDF5 library failed");
    result
}

// SAFETY, for all of this: the lock is held, names are C strings, and each buffer has the size that
// the call is given, which `dataset` checks.
impl Writer {
    pub fn create(path: &Path) -> Self {
        let lock = Box::new(hdf5_sys::LOCK.lock());
        let name = c(path.to_str().unwrap());
        let file = unsafe {
            // Its tidying at exit is not safe once it has met a damaged file.
            h5::H5dont_atexit();
            h5::H5open();
            ok(h5f::H5Fcreate(name.as_ptr(), h5f::H5F_ACC_TRUNC, H5P_DEFAULT, H5P_DEFAULT))
        };
        Self { file, _lock: lock }
    }

    /// `bytes` are the records as `datatype` lays them out. Groups are made as needed.
    pub fn dataset(
        &self,
        name: &str,
        datatype: hid_t,
        shape: &[u64],
        storage: Storage,
        bytes: &[u8],
    ) {
        unsafe {
            assert_eq!(bytes.len(), H5Tget_size(datatype) * shape.iter().product::<u64>() as usize);
            let mut limits = shape.to_vec();
            if let Storage::Growing(_) = storage {
                limits[0] = h5s::H5S_UNLIMITED;
            }
            let space =
                ok(h5s::H5Screate_simple(shape.len() as _, shape.as_ptr(), limits.as_ptr()));
            let (links, creation) =
                (H5Pcreate(*H5P_CLS_LINK_CREATE), H5Pcreate(*H5P_CLS_DATASET_CREATE));
            ok(H5Pset_create_intermediate_group(links, 1));
            if let Storage::Chunks(chunk) | Storage::Deflated(chunk) | Storage::Growing(chunk) =
                storage
            {
                ok(H5Pset_chunk(creation, chunk.len() as _, chunk.as_ptr()));
            }
            if let Storage::Deflated(_) = storage {
                ok(H5Pset_deflate(creation, 1));
            }
            let name = c(name);
            let dataset = ok(h5d::H5Dcreate2(
                self.file,
                name.as_ptr(),
                datatype,
                space,
                links,
                creation,
                H5P_DEFAULT,
            ));
            ok(h5d::H5Dwrite(
                dataset,
                datatype,
                h5s::H5S_ALL,
                h5s::H5S_ALL,
                H5P_DEFAULT,
                bytes.as_ptr().cast(),
            ));
            for id in [dataset, creation, links, space] {
                H5Idec_ref(id);
            }
        }
    }

    pub fn list<T: bytemuck::Pod>(&self, name: &str, datatype: hid_t, values: &[T]) {
        let bytes: &[u8] = bytemuck::cast_slice(values);
        let len = bytes.len() / unsafe { H5Tget_size(datatype) };
        self.dataset(name, datatype, &[len as u64], Storage::Contiguous, bytes);
    }

    pub fn doubles(&self, name: &str, shape: &[u64], storage: Storage, values: &[f64]) {
        self.dataset(name, *H5T_NATIVE_DOUBLE, shape, storage, bytemuck::cast_slice(values));
    }

    pub fn named_type(&self, name: &str) {
        unsafe {
            let datatype = ok(H5Tcopy(*H5T_NATIVE_DOUBLE));
            ok(H5Tcommit2(self.file, c(name).as_ptr(), datatype, 0, 0, 0));
            H5Idec_ref(datatype);
        }
    }

    pub fn attribute(&self, object: &str, name: &str, values: &[f64]) {
        self.attribute_as(*H5T_NATIVE_DOUBLE, object, name, values);
    }

    pub fn integer_attribute(&self, object: &str, name: &str, value: i32) {
        self.attribute_as(*H5T_NATIVE_INT, object, name, &[value.into()]);
    }

    fn attribute_as(&self, stored: hid_t, object: &str, name: &str, values: &[f64]) {
        let (object, name, double) = (c(object), c(name), *H5T_NATIVE_DOUBLE);
        unsafe {
            let space = ok(h5s::H5Screate_simple(1, &(values.len() as _), null()));
            let attribute = ok(h5a::H5Acreate_by_name(
                self.file,
                object.as_ptr(),
                name.as_ptr(),
                stored,
                space,
                0,
                0,
                0,
            ));
            ok(h5a::H5Awrite(attribute, double, values.as_ptr().cast()));
            for id in [attribute, space] {
                H5Idec_ref(id);
            }
        }
    }

    pub fn strings(&self, name: &str, texts: &[&str]) {
        let texts: Vec<_> = texts.iter().map(|text| c(text)).collect();
        let pointers: Vec<_> = texts.iter().map(|text| text.as_ptr().expose_provenance()).collect();
        self.list(name, self.text(H5T_VARIABLE), &pointers);
    }

    pub fn ragged(&self, name: &str, lists: &[&[i32]]) {
        let records: Vec<_> =
            lists.iter().map(|list| [list.len(), list.as_ptr().expose_provenance()]).collect();
        self.list(name, unsafe { ok(H5Tvlen_create(*H5T_NATIVE_INT)) }, &records);
    }

    pub fn reference(&self, name: &str, target: &str) {
        let mut address = 0u64;
        unsafe {
            // The name of this kind differs between versions of the library.
            let object = std::mem::transmute::<i32, h5r::H5R_type_t>(0);
            ok(h5r::H5Rcreate(
                (&raw mut address).cast(),
                self.file,
                c(target).as_ptr(),
                object,
                -1,
            ));
        }
        self.list(name, *H5T_STD_REF_OBJ, &[address]);
    }

    pub fn soft_link(&self, name: &str, target: &str) {
        unsafe { ok(h5l::H5Lcreate_soft(c(target).as_ptr(), self.file, c(name).as_ptr(), 0, 0)) };
    }

    pub fn external_link(&self, name: &str, file: &str, target: &str) {
        let [name, file, target] = [name, file, target].map(c);
        unsafe {
            ok(h5l::H5Lcreate_external(
                file.as_ptr(),
                target.as_ptr(),
                self.file,
                name.as_ptr(),
                0,
                0,
            ))
        };
    }

    pub fn compound(&self, size: usize, members: &[(&str, usize, hid_t)]) -> hid_t {
        let compound = unsafe { ok(H5Tcreate(H5T_COMPOUND, size)) };
        for &(name, offset, datatype) in members {
            unsafe { ok(H5Tinsert(compound, c(name).as_ptr(), offset, datatype)) };
        }
        compound
    }

    pub fn array(&self, base: hid_t, shape: &[u64]) -> hid_t {
        unsafe { ok(H5Tarray_create2(base, shape.len() as _, shape.as_ptr())) }
    }

    pub fn text(&self, size: usize) -> hid_t {
        unsafe {
            let text = H5Tcopy(*H5T_C_S1);
            ok(H5Tset_size(text, size));
            text
        }
    }

    pub fn opaque(&self, size: usize) -> hid_t {
        unsafe { ok(H5Tcreate(H5T_OPAQUE, size)) }
    }

    /// As h5py writes them.
    pub fn boolean(&self) -> hid_t {
        let boolean = unsafe { ok(H5Tenum_create(*H5T_NATIVE_INT8)) };
        for (name, value) in [(c"FALSE", 0i8), (c"TRUE", 1)] {
            unsafe { ok(H5Tenum_insert(boolean, name.as_ptr(), (&raw const value).cast())) };
        }
        boolean
    }

    pub fn half(&self) -> hid_t {
        unsafe {
            let half = H5Tcopy(*H5T_IEEE_F32LE);
            ok(H5Tset_fields(half, 15, 10, 5, 0, 10));
            ok(H5Tset_size(half, 2));
            ok(H5Tset_ebias(half, 15));
            half
        }
    }

    /// The host's long doubles, as the library converts them.
    pub fn long_doubles(&self, values: &[f64]) -> Vec<u128> {
        let mut wide = vec![0u128; values.len()];
        bytemuck::cast_slice_mut(&mut wide)[..values.len()].copy_from_slice(values);
        unsafe {
            assert_eq!(H5Tget_size(*H5T_NATIVE_LDOUBLE), 16);
            let (from, to) = (*H5T_NATIVE_DOUBLE, *H5T_NATIVE_LDOUBLE);
            ok(H5Tconvert(
                from,
                to,
                values.len(),
                wide.as_mut_ptr().cast(),
                std::ptr::null_mut(),
                0,
            ));
        }
        wide
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        // SAFETY: the lock is still held.
        unsafe { h5f::H5Fclose(self.file) };
    }
}

/// A dataset of each kind. `filler` goes into all padding, and moves every address.
pub fn menagerie(path: &Path, filler: u8) {
    let file = Writer::create(path);
    let (double, pad) = (*H5T_NATIVE_DOUBLE, [filler; 3]);
    if filler > 0 {
        file.doubles("rho", &[2, 3], Storage::Deflated(&[1, 2]), &[1.0, 2.0, 3.0, 4.0, 5.0, 6.0]);
    }
    file.list(
        "psi",
        file.compound(16, &[("r", 0, double), ("i", 8, double)]),
        &[1.0, -1.0, 2.0, -2.0],
    );
    let tag = file.compound(4, &[("id", 0, *H5T_STD_I16BE)]);
    let members =
        [("x", 1, *H5T_IEEE_F32BE), ("tags", 8, file.array(tag, &[2])), ("name", 16, file.text(4))];
    let particle = |x: f32, id: u8| {
        let tags = [0, id, filler, filler, 0xff, 0xff, filler, filler];
        [&pad[..1], &x.to_be_bytes(), &pad, &tags, b"H\0", &pad[..2]].concat()
    };
    let particles = [particle(0.5, 7), particle(1.5, 8), particle(2.5, 9)].concat();
    file.dataset(
        "group/particles",
        file.compound(20, &members),
        &[3],
        Storage::Deflated(&[2]),
        &particles,
    );
    file.list("stress", file.array(double, &[2, 3]), &Vec::from_iter((0..12).map(f64::from)));
    file.list("wet", file.boolean(), &[1i8, 0, 1]);
    file.list("half", file.half(), &[0x3c00u16, 0xc100]);
    file.list("long", *H5T_NATIVE_LDOUBLE, &file.long_doubles(&[0.1, -3e200]));
    file.strings("names", &["ozone", "", "dust"]);
    file.ragged("lists", &[&[1], &[], &[2, 3]]);
    file.list("blob", file.opaque(3), b"abcdef");
    file.reference("pointer", "stress");
    file.soft_link("alias", "/wet");
    file.soft_link("dangling", "/nowhere");
    file.soft_link("group/up", "/");
    file.external_link("elsewhere", "absent.h5", "/x");
    if filler == 0 {
        file.doubles("rho", &[2, 3], Storage::Contiguous, &[1.0, 2.0, 3.0, 4.0, 5.0, 6.0]);
    }
}
