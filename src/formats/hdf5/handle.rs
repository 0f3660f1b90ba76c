//! The HDF5 library's lock, identifiers and errors.

use std::ffi::{CStr, c_uint, c_void};
use std::ptr;
use std::sync::Once;

use anyhow::{Result, anyhow, ensure};
use hdf5_sys::h5e::{H5E_DEFAULT, H5E_WALK_UPWARD, H5E_error2_t, H5Eset_auto2, H5Ewalk2};
use hdf5_sys::h5i::{H5Idec_ref, hid_t};
use hdf5_sys::{h5, h5g, h5s};

/// Takes the lock that HDF5 shares with libnetcdf. Call it before either library, on any thread:
/// HDF5 prints a stack trace for each optional object that is not there, unless that thread has
/// turned its messages off.
pub fn prepare() -> impl Drop {
    static START: Once = Once::new();
    let lock = hdf5_sys::LOCK.lock();
    // SAFETY: the lock is held. The first call stops HDF5 from tidying up at exit, where it can
    // loop or crash after a damaged file; the second sets libnetcdf's path for filter plugins.
    START.call_once(|| unsafe {
        h5::H5dont_atexit();
        netcdf_sys::nc_initialize();
        h5::H5open();
        super::lzf::register();
    });
    // SAFETY: the lock is held, and no handler means "off".
    unsafe { H5Eset_auto2(H5E_DEFAULT, None, ptr::null_mut()) };
    lock
}

/// Calls the library under its lock, and turns a negative result into its error message.
///
/// # Safety
///
/// Each pointer among the arguments must be valid for what the function does with it. Identifiers
/// need no care, since the library checks them.
macro_rules! call {
    ($function:ident($($argument:expr),* $(,)?)) => {{
        let _lock = hdf5_sys::LOCK.lock();
        let result = $function($($argument),*);
        if (result as i64) < 0 { Err(super::handle::last_error()) } else { Ok(result) }
    }};
}
pub(super) use call;

/// [`call`] for a function that takes nothing but identifiers and numbers, and so is safe.
macro_rules! ask {
    ($function:ident($($argument:expr),*)) => {
        // SAFETY: no pointer is passed, and the library checks identifiers.
        unsafe { super::handle::call!($function($($argument),*)) }
    };
}
pub(super) use ask;

/// The deepest cause of the call that has just failed.
pub(super) fn last_error() -> anyhow::Error {
    unsafe extern "C" fn note(_: c_uint, error: *const H5E_error2_t, causes: *mut c_void) -> i32 {
        // SAFETY: the library passes a valid record, and `causes` is the list below.
        unsafe {
            if !(*error).desc.is_null() {
                let cause = CStr::from_ptr((*error).desc).to_string_lossy().into_owned();
                (*causes.cast::<Vec<String>>()).push(cause);
            }
        }
        0
    }
    let mut causes: Vec<String> = Vec::new();
    // SAFETY: `call` holds the lock, and `causes` outlives the walk.
    unsafe { H5Ewalk2(H5E_DEFAULT, H5E_WALK_UPWARD, Some(note), (&raw mut causes).cast()) };
    let hdf5_sys::Version { major, minor, micro } = hdf5_sys::HDF5_VERSION;
    anyhow!(
        "HDF5 {major}.{minor}.{micro} says \"{}\". If the file is cut short or corrupt, write it \
         again. Otherwise it needs a newer HDF5, or a filter plugin in HDF5_PLUGIN_PATH",
        causes.first().map_or("error", String::as_str)
    )
}

/// An open file, group, dataset, type, space or list of properties.
pub(super) struct Id(pub hid_t);

impl Drop for Id {
    fn drop(&mut self) {
        let _ = ask!(H5Idec_ref(self.0));
    }
}

/// What tells one object from another, whatever link leads to it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Identity {
    pub file: u64,
    pub address: u64,
}

impl Id {
    // Its successors differ between versions of the library, and libnetcdf uses this one too.
    #[allow(deprecated)]
    pub fn identity(&self) -> Result<Identity> {
        use h5g::{H5G_stat_t, H5Gget_objinfo};
        let mut about = std::mem::MaybeUninit::<H5G_stat_t>::zeroed();
        // SAFETY: `about` has room for the answer. Its private fields start with two numbers for
        // the file and two for the object.
        let [file, _, address, _] = unsafe {
            call!(H5Gget_objinfo(self.0, c".".as_ptr(), 1, about.as_mut_ptr()))?;
            about.as_ptr().cast::<[libc::c_ulong; 4]>().read()
        };
        Ok(Identity { file, address })
    }

    /// Of a space: the length of each dimension, and whether it is unlimited.
    pub fn extent(&self) -> Result<(Vec<usize>, Vec<bool>)> {
        use h5s::{H5S_UNLIMITED, H5Sget_simple_extent_dims, H5Sget_simple_extent_ndims};
        let rank = ask!(H5Sget_simple_extent_ndims(self.0))? as usize;
        let (mut lens, mut limits) = (vec![0; rank], vec![0; rank]);
        // SAFETY: both lists have a place for each dimension.
        unsafe {
            call!(H5Sget_simple_extent_dims(self.0, lens.as_mut_ptr(), limits.as_mut_ptr()))?
        };
        let cells = lens.iter().try_fold(1u64, |cells, &len| cells.checked_mul(len.max(1)));
        ensure!(
            cells.is_some() && lens.iter().zip(&limits).all(|(len, limit)| len <= limit),
            "the shape {lens:?} is corrupt; write the file again"
        );
        Ok((
            lens.iter().map(|&len| len as usize).collect(),
            limits.iter().map(|&limit| limit == H5S_UNLIMITED).collect(),
        ))
    }

    /// A space of that shape.
    pub fn space(shape: &[usize]) -> Result<Self> {
        use h5s::H5Screate_simple;
        let lens = wide(shape);
        // SAFETY: `lens` has the given length, and the limits are optional.
        unsafe { call!(H5Screate_simple(lens.len() as _, lens.as_ptr(), ptr::null())).map(Self) }
    }

    /// Selects a box of this space, which has the box's rank.
    pub fn select(self, start: &[usize], count: &[usize]) -> Result<Self> {
        use h5s::{H5S_SELECT_SET, H5Sget_simple_extent_ndims, H5Sselect_hyperslab};
        let rank = ask!(H5Sget_simple_extent_ndims(self.0))? as usize;
        ensure!(start.len() == rank && count.len() == rank, "the file changed while it was read");
        if rank > 0 {
            let (start, count, none) = (wide(start), wide(count), ptr::null());
            let (start, count) = (start.as_ptr(), count.as_ptr());
            // SAFETY: both lists have the space's rank, and strides and blocks are optional.
            unsafe {
                call!(H5Sselect_hyperslab(self.0, H5S_SELECT_SET, start, none, count, none))?
            };
        }
        Ok(self)
    }
}

fn wide(values: &[usize]) -> Vec<h5::hsize_t> {
    values.iter().map(|&value| value as _).collect()
}

/// A name as text. Bytes that are not UTF-8 are escaped, so that two names never become one.
pub(super) fn text_of(name: &CStr) -> String {
    name.to_str().map_or_else(|_| name.to_bytes().escape_ascii().to_string(), str::to_owned)
}
