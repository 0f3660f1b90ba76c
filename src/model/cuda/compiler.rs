//! From `kernels.cu` to something that the driver loads.

use std::ffi::{CString, c_char};

use anyhow::{Context, Result, ensure};
use cudarc::nvrtc::result::{self, NvrtcError};
use cudarc::nvrtc::sys;

use crate::model::{Bug, Precision};

const SOURCE: &str = include_str!("kernels.cu");

/// The kernels, as NVRTC has compiled them.
pub struct Compiled {
    /// Machine code, or PTX with a final NUL for a card that NVRTC does not know.
    pub image: Vec<u8>,
    /// The compiler's warnings, and the registers and stack that each kernel uses.
    pub log: String,
}

pub(super) fn ensure_present() -> Result<()> {
    // SAFETY: this only loads the library. Without it, any other call would panic.
    let is_present = unsafe { sys::is_culib_present() };
    ensure!(
        is_present,
        "NVRTC (libnvrtc.so) was not found; load a CUDA module, or install the Python package \
         nvidia-cuda-nvrtc-cu12, and put the library's folder in LD_LIBRARY_PATH"
    );
    Ok(())
}

/// Compiles the kernels for a card of this compute capability, such as 90. Needs no GPU.
///
/// Machine code is preferred, since a driver refuses PTX from an NVRTC that is newer than itself.
pub fn compile(precision: Precision, bug: Bug, capability: i32) -> Result<Compiled> {
    ensure_present()?;
    let nearest = (architectures()?.into_iter().filter(|&known| known <= capability).max())
        .with_context(|| format!("this NVRTC is too new for sm_{capability}; use an older one"))?;
    let native = nearest == capability;
    let real = match precision {
        Precision::Double => "double",
        Precision::Single => "float",
    };
    let mut options = vec![
        format!("--gpu-architecture={}_{nearest}", if native { "sm" } else { "compute" }),
        "--ptxas-options=-v".to_owned(),
        format!("-DREAL={real}"),
    ];
    options.extend((bug == Bug::SingleIntrinsic).then(|| "-DSINGLE_INTRINSIC".to_owned()));

    let source = CString::new(SOURCE)?;
    let program = Program(result::create_program(&source, Some(c"kernels.cu"))?);
    // SAFETY: the program was just created, and is dropped before its source.
    let outcome = unsafe { result::compile_program(program.0, &options) };
    let log = program.fetch(sys::nvrtcGetProgramLogSize, sys::nvrtcGetProgramLog)?;
    let log = String::from_utf8_lossy(&log).trim_end_matches('\0').to_owned();
    outcome.with_context(|| format!("NVRTC cannot compile the kernels:\n{log}"))?;
    let image = if native {
        program.fetch(sys::nvrtcGetCUBINSize, sys::nvrtcGetCUBIN)?
    } else {
        program.fetch(sys::nvrtcGetPTXSize, sys::nvrtcGetPTX)?
    };
    Ok(Compiled { image, log })
}

/// The compute capabilities that NVRTC can compile for.
fn architectures() -> Result<Vec<i32>> {
    let mut count = 0;
    // SAFETY: the first call writes one integer, and the second as many as the first said.
    unsafe {
        sys::nvrtcGetNumSupportedArchs(&mut count).result()?;
        let mut known = vec![0; usize::try_from(count)?];
        sys::nvrtcGetSupportedArchs(known.as_mut_ptr()).result()?;
        Ok(known)
    }
}

struct Program(sys::nvrtcProgram);

impl Program {
    /// One of the program's products, by NVRTC's pair of functions for it.
    fn fetch(
        &self,
        size: unsafe fn(sys::nvrtcProgram, *mut usize) -> sys::nvrtcResult,
        copy: unsafe fn(sys::nvrtcProgram, *mut c_char) -> sys::nvrtcResult,
    ) -> Result<Vec<u8>, NvrtcError> {
        let mut len = 0;
        // SAFETY: the program is alive, and `copy` writes as many bytes as `size` said.
        unsafe {
            size(self.0, &mut len).result()?;
            let mut bytes = vec![0_u8; len];
            copy(self.0, bytes.as_mut_ptr().cast()).result()?;
            Ok(bytes)
        }
    }
}

impl Drop for Program {
    fn drop(&mut self) {
        // SAFETY: nothing else holds the program. A failure would only leak it.
        let _ = unsafe { result::destroy_program(self.0) };
    }
}
