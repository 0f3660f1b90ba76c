//! What the binary, the tests and the benchmark need from inside. It may change in any release.
//!
//! Export items here one by one, never a module, so that the compiler still finds dead code.

pub use crate::check::judge;
pub use crate::cli::{Allocator, main};
pub use crate::ect::{GivenParameters, Mean, MemberMeans, RunMeans};
pub use crate::experiment::{
    EnsembleSettings, Experiment, Fingerprint, MOST_MEMBERS, Resolver, Variant, find_program, quote,
};
pub use crate::formats::grib::{open as open_grib, recognise as is_grib};
pub use crate::formats::namelist::Namelist;
pub use crate::formats::text::{
    open as open_text, recognise as is_text, recognise_file as is_text_file,
};
pub use crate::formats::unformatted::{
    open as open_unformatted, open_as as open_unformatted_as, recognise as is_unformatted,
};
pub use crate::formats::yuprtest::{open as open_yuprtest, recognise as is_yuprtest};
pub use crate::formats::{
    Buffer, Dataset, Encoding, Number, Region, Scalar, Variable, open as open_dataset, unravel,
};
pub use crate::model::cuda::{Compiled, card as cuda_card, compile as compile_cuda};
pub use crate::model::{Bug, Precision};
pub use crate::probtest::tables::ProbtestRule;
pub use crate::probtest::tables::cosmo::read as read_cosmo_tolerance;
pub use crate::probtest::tables::csv::{
    TableKind, parse as parse_probtest_table, render as render_probtest_table,
};
pub use crate::probtest::tables::number::{parse as parse_number, text as number_text};
pub use crate::report::history::{by_run as history_by_run, overview as history_overview};
pub use crate::report::html::check_page;
pub use crate::stats::{Table, Timing, align};
pub use crate::store::baseline::read as read_baseline;
pub use crate::store::history::files_in as history_files;
pub use crate::store::table::{
    checksum as table_checksum, read as read_table, write as write_table,
};
pub use crate::store::{is_table, load as load_table};
pub use crate::tolerance::{MeasuredEnsemble, Member, Provenance};
pub use crate::workflow::suite::history::read as read_history;
