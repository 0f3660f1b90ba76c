//! h5py's own compression, which the HDF5 library lacks.

use std::ffi::{c_uint, c_void};
use std::slice;

use hdf5_sys::h5::{H5allocate_memory, H5free_memory};
use hdf5_sys::h5z::{H5Z_CLASS_T_VERS, H5Z_FLAG_REVERSE, H5Z_class2_t, H5Zregister};

const ID: i32 = 32000;
/// Three bytes stand for at most 264.
const BEST_RATIO: usize = 88;

/// The caller holds the library's lock. If this fails, so does the reading of such a dataset.
pub(super) fn register() {
    let class = H5Z_class2_t {
        version: H5Z_CLASS_T_VERS as _,
        id: ID,
        encoder_present: 1,
        decoder_present: 1,
        name: c"lzf".as_ptr(),
        filter: Some(filter),
        ..Default::default()
    };
    // SAFETY: the library copies the record, and the name is static.
    unsafe { H5Zregister((&raw const class).cast()) };
}

/// `None` for a damaged chunk, and for one that does not shrink, which the library stores as it is.
fn convert(flags: c_uint, settings: &[c_uint], input: &[u8]) -> Option<Vec<u8>> {
    if flags & H5Z_FLAG_REVERSE == 0 {
        return lzf::compress(input).ok();
    }
    // The third setting is the chunk's size, without what an earlier filter has added.
    let expected = settings.get(2).map(|&size| size as usize);
    let most = input.len() * BEST_RATIO;
    let first = expected.and_then(|size| lzf::decompress(input, size.min(most)).ok());
    // The library does not check the length, and would read past a short chunk.
    first.or_else(|| lzf::decompress(input, most).ok()).filter(|all| Some(all.len()) >= expected)
}

unsafe extern "C" fn filter(
    flags: c_uint,
    count: usize,
    settings: *const c_uint,
    len: usize,
    room: *mut usize,
    chunk: *mut *mut c_void,
) -> usize {
    // SAFETY: the library passes `count` settings, and `len` bytes in memory of its own. A filter
    // replaces that memory and notes its size, or returns 0.
    unsafe {
        let settings = if count == 0 { &[] } else { slice::from_raw_parts(settings, count) };
        let input = slice::from_raw_parts((*chunk).cast(), len);
        let Some(output) = convert(flags, settings, input) else { return 0 };
        let memory = H5allocate_memory(output.len(), 0);
        if memory.is_null() {
            return 0;
        }
        memory.copy_from_nonoverlapping(output.as_ptr().cast(), output.len());
        H5free_memory(chunk.replace(memory));
        *room = output.len();
        output.len()
    }
}
